"""A program's description with its values, and the questions that passes ask of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from random import Random
from typing import Any

from numpy.typing import NDArray

from .._description import Description, names_in
from .._program import Program

Array = NDArray[Any]
_PROBES = 64


def only(op: Description, slot: str) -> str:
    """The variable in an input slot that holds one."""
    name: str = op["inputs"][slot][0]
    return name


def result_of(op: Description) -> str:
    return names_in(op["outputs"])[0]


def channel_axis(op: Description, rank: int) -> int:
    if op["type"] == "fused_linear":
        return rank - 1
    layout = op["attrs"].get("data_format") or op["attrs"]["data_layout"]
    return rank - 1 if layout.endswith("C") else 1


def ends_with_sums(layer: Description) -> bool:
    """Whether it has neither an activation nor a clip."""
    attrs = layer["attrs"]
    return "min" not in attrs and "max" not in attrs and attrs.get("activation", "none") == "none"


def is_bare(layer: Description) -> bool:
    return ends_with_sums(layer) and "Residual" not in layer["inputs"]


class Graph:
    """Passes keep the name and the shape of every variable that they keep."""

    def __init__(self, program: Program, description: Description) -> None:
        self._program, self._description = program, description
        self.ops: list[Description] = list(description["ops"])
        self.outputs: list[str] = description["outputs"]
        self.variables = {variable["name"]: variable for variable in description["variables"]}
        self.values: dict[str, Array] = {}
        self._changing = {
            name for op in self.ops for name in names_in(op["outputs"]) if self._persists(name)
        }
        self._reads: Counter[str] = Counter()
        self._writers: dict[str, int] = {}
        self._rewritten: list[Description | None] = []

    def describe(self) -> Description:
        """Folded values are no longer a model's parameters, so none counts as one."""
        variables = [
            variable | {"kind": "persistent"} if variable["kind"] == "parameter" else variable
            for variable in self.variables.values()
        ]
        return self._description | {"ops": self.ops, "variables": variables}

    def read_from_scope(self) -> list[str]:
        made, needed = set[str](), []
        for op in self.ops:
            needed += [name for name in names_in(op["inputs"]) if name not in made]
            made.update(names_in(op["outputs"]))
        needed += [name for name in self.outputs if name not in made]
        return [name for name in dict.fromkeys(needed) if self._persists(name)]

    def shape(self, name: str) -> list[int]:
        return list(self.variables[name]["shape"])

    def constant(self, name: str) -> Array | None:
        return None if name in self._changing else self.values.get(name)

    def set_constant(self, name: str, value: Array) -> None:
        self.values[name] = value
        self.variables[name] = {
            "name": name,
            "kind": "persistent",
            "shape": list(value.shape),
            "dtype": value.dtype.name,
            "stop_gradient": False,
            "gradient_of": [],
        }

    def add_constant(self, name: str, value: Array) -> str:
        name = self.add_value(name)
        self.set_constant(name, value)
        return name

    def add_value(self, name: str) -> str:
        """A variable for an op's output, under a name like that."""
        while name in self.variables or self._program._core.has(name):
            name += "_"
        self.variables[name] = {
            "name": name,
            "kind": "value",
            "shape": None,
            "dtype": None,
            "stop_gradient": False,
            "gradient_of": [],
        }
        return name

    def is_read(self, name: str) -> bool:
        return self._reads[name] > 0 or self._persists(name)

    def same_shape(self, first: str, second: str, axes: Sequence[int] | None = None) -> bool:
        """On those axes, or all. Unknown sizes count as equal if they agree at many points."""

        def agree(a: list[int] | None, b: list[int] | None) -> bool:
            if a is None or b is None or len(a) != len(b):
                return False
            return a == b if axes is None else all(a[axis] == b[axis] for axis in axes)

        if not agree(self.shape(first), self.shape(second)):
            return False
        if -1 not in self.shape(first):
            return True
        one, other = map(self._program._core.find, (first, second))
        pairs = [(shapes[one], shapes[other]) for shapes in self._probes]
        # Some sizes are too small for the program.
        sound = [pair for pair in pairs if all(shape and min(shape) > 0 for shape in pair)]
        return len(sound) >= _PROBES // 4 and all(agree(*pair) for pair in sound)

    @cached_property
    def _probes(self) -> list[list[list[int] | None]]:
        """The shapes of all the program's variables, at random sizes, from tiny to large."""
        core, random = self._program._core, Random(0)
        unknowns = [
            f"{name}[{axis}]"
            for name, variable in self.variables.items()
            if core.has(name) and not core.is_written(core.find(name))
            for axis, size in enumerate(variable["shape"] or ())
            if size < 0
        ]
        return [
            core.all_shapes_at(
                {unknown: random.randint(1, 4 << seed % 12) for unknown in unknowns}, seed
            )
            for seed in range(_PROBES)
        ]

    def rewrite(self, rule: Callable[["Graph", Description], Description | None]) -> None:
        """Replaces each op, in order, by what the rule returns; None drops it."""
        self._reads = Counter(self.outputs)
        self._reads.update(name for op in self.ops for name in names_in(op["inputs"]))
        self._writers, self._rewritten = {}, []
        for op in self.ops:
            if (new := rule(self, op)) is not None:
                self._writers.update(dict.fromkeys(names_in(new["outputs"]), len(self._rewritten)))
                self._rewritten.append(new)
        self.ops = [op for op in self._rewritten if op is not None]

    def private_writer(self, name: str) -> Description | None:
        """For a rule: the op that writes the variable, if only the current op reads it."""
        if self._reads[name] != 1 or self._persists(name) or name not in self._writers:
            return None
        op = self._rewritten[self._writers[name]]
        # It is about to move, perhaps past an update.
        return None if op is None or self._changing.intersection(names_in(op["inputs"])) else op

    def absorb(
        self, writer: Description, op: Description, inputs: dict[str, list[str]], **attrs: Any
    ) -> Description:
        """For a rule: one op for both, which is the writer with these inputs and attributes."""
        self.drop(writer)
        return writer | {
            "inputs": writer["inputs"] | inputs,
            "outputs": {next(iter(writer["outputs"])): [result_of(op)]},
            "attrs": writer["attrs"] | attrs,
        }

    def drop(self, writer: Description) -> None:
        self._rewritten[self._writers[result_of(writer)]] = None

    def prune(self) -> None:
        """Keeps what the outputs need, and every input."""
        needed, kept = set(self.outputs), []
        for op in reversed(self.ops):
            if needed.intersection(names_in(op["outputs"])):
                needed.update(names_in(op["inputs"]) + names_in(op["outputs"]))
                kept.append(op)
        self.ops = kept[::-1]
        self.variables = {
            name: variable
            for name, variable in self.variables.items()
            if name in needed or variable["kind"] == "input"
        }
        self.values = {name: value for name, value in self.values.items() if name in needed}

    def _persists(self, name: str) -> bool:
        return self.variables[name]["kind"] in ("parameter", "persistent")
