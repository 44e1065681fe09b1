"""Building programs."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import numpy as np

from .. import _core
from .._registry._registry import require_text
from . import _description, _drawing
from ._arithmetic import Arithmetic, is_number

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def caller() -> str:
    """The file and line of the innermost caller outside this package."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def sizes_of(shape: object, label: str) -> list[int]:
    if isinstance(shape, np.ndarray):
        shape = shape.tolist()
    if isinstance(shape, list | tuple) and all(
        size is None or (isinstance(size, Integral) and not isinstance(size, bool))
        for size in shape
    ):
        sizes = [-1 if size is None else int(size) for size in shape]
        if all(-1 <= size < 2**63 for size in sizes):
            return sizes
        raise ValueError(f"{label}: shape must have sizes from 0, or None or -1, got {shape!r}")
    raise TypeError(f"{label}: shape must be a list of integers and Nones, got {shape!r}")


class Variable(Arithmetic):
    """A named tensor of a Program. It has a value only during a run, or in a Scope."""

    __slots__ = ("_id", "_program")

    def __init__(self, program: "Program", number: int) -> None:
        self._program, self._id = program, number

    @property
    def name(self) -> str:
        return self._program._core.name(self._id)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The sizes, with -1 for those unknown until a run. None before anything writes it."""
        sizes = self._program._core.shape(self._id, None)
        return None if sizes is None else tuple(sizes)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return self._program._core.dtype(self._id)

    @property
    def persistable(self) -> bool:
        """Whether its value lives in a Scope, from run to run."""
        return self._program._core.is_persistent(self._id)

    @property
    def stop_gradient(self) -> bool:
        """If set, no gradient flows to or through this variable."""
        return self._program._core.stops_gradient(self._id)

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._program._core.set_stop_gradient(self._id, bool(stop))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Variable)
            and self._program is other._program
            and self._id == other._id
        )

    def __hash__(self) -> int:
        return hash((id(self._program), self._id))

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def _apply(self, type: str, inputs: dict[str, Any], **attrs: Any) -> "Variable":
        return program_of(self)._append(type, inputs, {}, attrs)["Out"][0]

    def _compared(self, result: "Variable") -> "Variable":
        return _Comparison(result._program, result._id)


class _Comparison(Variable):
    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(
            "a comparison of Variables has no value until the program runs; choose with ops.where"
        )


VariableLike = Variable | str
_SlotMap = Mapping[str, VariableLike | Sequence[VariableLike] | None]


class Program:
    """A list of ops over named variables. A call that raises leaves it as it was."""

    def __init__(self) -> None:
        self._core = _core.Program()
        self._parameters: dict[str, None] = {}
        self._outputs: list[int] = []
        # A clone has each inherited variable's first owner here, and so can take its Variables.
        self._token, self._ancestors = object(), set[object]()
        self._origins: dict[str, object] = {}
        self._startup: Program | None = None  # The last to initialise a variable of this one.
        self._seeded: list[Program] = []  # The startup programs that follow this one's seed.
        self._has_own_seed = False
        self._name_numbers: dict[str, int] = {}

    def global_block(self) -> "Block":
        """The low-level builder."""
        return Block(self)

    def var(self, name: str) -> Variable:
        return Variable(self, self._core.find(require_text(name, "var: name")))

    @property
    def inputs(self) -> list[Variable]:
        """The variables declared by `data`."""
        return [Variable(self, number) for number in self._core.data_ids()]

    @property
    def outputs(self) -> list[Variable]:
        """The results that a saved program names for its users. It can be set."""
        return [Variable(self, number) for number in self._outputs]

    @outputs.setter
    def outputs(self, variables: Sequence[VariableLike]) -> None:
        self._outputs = [self._number(variable, "outputs") for variable in as_list(variables)]

    def parameters(self) -> list[Variable]:
        """The trainable variables, in the order of their making."""
        return [self.var(name) for name in self._parameters]

    @property
    def random_seed(self) -> int:
        """Seeds the random ops whose own seed is 0. A startup program without one takes this."""
        return self._core.random_seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if not isinstance(seed, Integral) or isinstance(seed, bool):
            raise TypeError(f"random_seed must be an integer, got {seed!r}")
        if not -(2**63) <= seed < 2**63:
            raise ValueError(f"random_seed must fit 64 bits, got {seed}")
        self._core.random_seed, self._has_own_seed = int(seed), True
        for startup in self._seeded:
            self._lend_seed(startup)

    def clone(self, for_test: bool = False) -> "Program":
        """A copy, which shares persistable values by name and takes the Variables made so far.

        With `for_test` it has no gradient or optimizer ops, and uses running statistics.
        """
        description = _description.describe(self)
        return self._derive(_core.without_training(description) if for_test else description)

    def _derive(self, description: _description.Description) -> "Program":
        """A program that takes this one's Variables, where it has their names."""
        clone = Program()
        _description.rebuild(description, clone)
        names = (variable["name"] for variable in description["variables"])
        clone._origins = {name: self._origin(name) for name in names if self._core.has(name)}
        clone._ancestors, clone._startup = self._ancestors | {self._token}, self._startup
        clone._has_own_seed = self._has_own_seed
        return clone

    def __str__(self) -> str:
        return str(self._core)

    def to_dot(self) -> str:
        """The graph in Graphviz's language. A notebook draws it by itself, if `dot` is installed."""
        return _drawing.to_dot(_description.describe(self))

    def _repr_svg_(self) -> str | None:
        return _drawing.to_svg(_description.describe(self))

    def __repr__(self) -> str:
        inputs = [variable.name for variable in self.inputs]
        return f"<Program of {self._core.size()[0]} ops on {inputs}>"

    def __copy__(self) -> "Program":
        return self.clone()

    def __deepcopy__(self, _memo: object) -> "Program":
        return self.clone()

    def _origin(self, name: str) -> object:
        return self._origins.get(name, self._token)

    def _link(self, startup: "Program") -> None:
        self._startup = startup
        if startup not in self._seeded:
            self._seeded.append(startup)
        self._lend_seed(startup)

    def _lend_seed(self, startup: "Program") -> None:
        if self._has_own_seed and not startup._has_own_seed:
            startup._core.random_seed = self.random_seed

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        size, parameters = self._core.size(), len(self._parameters)
        try:
            yield
        except BaseException:
            self._core.truncate(*size)
            while len(self._parameters) > parameters:
                self._parameters.popitem()
            raise

    def _number(self, variable: object, label: str) -> int:
        if isinstance(variable, Variable):
            if variable._program is self:
                return variable._id
            if variable._program._origin(variable.name) is not self._origin(variable.name):
                raise ValueError(
                    f"{label} must belong to this program, got {variable.name!r} of another"
                )
            variable = variable.name
        if isinstance(variable, str):
            try:
                return self._core.find(variable)
            except ValueError as error:
                raise ValueError(f"{label}: {error}") from None
        raise TypeError(f"{label} must be a Variable or a name, got {type(variable).__name__}")

    def _with_constants(self, type: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Numbers take the dtype of the first floating-point Variable, or else of an integer one."""
        given = [each for bound in inputs.values() for each in as_list(bound)]
        dtypes = [
            each.dtype for each in given if isinstance(each, Variable) and each.dtype is not None
        ]
        numeric = sorted((d for d in dtypes if d.kind != "b"), key=lambda d: d.kind in "iu")
        dtype: Any = numeric[0] if numeric else np.dtype("float32")

        def constant(slot: str, value: Any) -> Variable:
            if dtype.kind in "iu" and not (
                float(value).is_integer()
                and abs(value) <= 2**53
                and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
            ):
                raise ValueError(
                    f"{type}: {_core.speak_of(slot)} must be a whole number within {dtype} and "
                    f"2^53, got {value}; cast the Variable with astype"
                )
            attrs = {"shape": [], "value": float(value), "dtype": dtype}
            return self._append("fill_constant", {}, {}, attrs)["Out"][0]

        return {slot: constant(slot, v) if is_number(v) else v for slot, v in inputs.items()}

    def _append(
        self, type: str, inputs: _SlotMap, outputs: _SlotMap, attrs: dict[str, Any], name: str = ""
    ) -> dict[str, list[Variable]]:
        def numbers(slots: _SlotMap) -> dict[str, list[int]]:
            return {
                require_text(slot, f"{type}: a slot's name"): [
                    self._number(variable, f"{type}: {_core.speak_of(slot)}")
                    for variable in as_list(bound)
                ]
                for slot, bound in slots.items()
            }

        source = caller()
        if any(map(is_number, inputs.values())):
            with self._all_or_nothing():
                return self._append(type, self._with_constants(type, inputs), outputs, attrs, name)
        try:
            slots = numbers(inputs), numbers(outputs)
        except (TypeError, ValueError) as error:
            raise error.__class__(f"{error}\n  (the op was added at {source})") from None
        made = self._core.append(type, *slots, attrs, name, source)
        return {slot: [Variable(self, number) for number in bound] for slot, bound in made.items()}


class Block:
    """The ops and variables of a Program, by Paddle's low-level interface."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: object = None,
        persistable: bool = False,
    ) -> Variable:
        """A variable for an op to write. Given a shape and a dtype, it can be fed instead.

        A persistable one needs all three; its value lives in a Scope.
        """
        core = self.program._core
        name = "" if name is None else require_text(name, "create_var: name")
        sizes = None if shape is None else sizes_of(shape, "create_var")
        if not persistable:
            return Variable(self.program, core.add_var(name, sizes, dtype))
        if not name or sizes is None or dtype is None:
            raise ValueError("create_var: a persistable variable needs a name, a shape and a dtype")
        return Variable(self.program, core.add_persistent(name, sizes, dtype))

    def var(self, name: str) -> Variable:
        return self.program.var(name)

    def append_op(
        self,
        type: str,
        inputs: _SlotMap | None = None,
        outputs: _SlotMap | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Checks the attributes, infers the shapes and appends the op. Outputs may be left out."""
        require_text(type, "append_op: type")
        for label, given in (("inputs", inputs), ("outputs", outputs), ("attrs", attrs)):
            if not isinstance(given, Mapping | None):
                raise TypeError(f"{type}: {label} must be a dict, got {given.__class__.__name__}")
        self.program._append(type, inputs or {}, outputs or {}, dict(attrs or {}))


def _state_roles(main: Program, startup: Program) -> tuple[Program, Program]:
    """A program that has once been a startup program stays one."""
    startup._core.role = "startup"
    if main._core.role == "unstated":
        main._core.role = "main"
    return main, startup


_DEFAULT_PROGRAMS = _state_roles(Program(), Program())
_current = ContextVar("paddle_lite_ops programs", default=_DEFAULT_PROGRAMS)


def default_main_program() -> Program:
    """The program that `data` adds to."""
    return _current.get()[0]


def default_startup_program() -> Program:
    """The program for ops that initialise persistable variables."""
    return _current.get()[1]


def startup_of(main: Program) -> Program:
    """The guard's startup program if the guard named both; else the one that `main` last used."""
    guarded, startup = _current.get()
    named = guarded is main and startup is not _DEFAULT_PROGRAMS[1]
    return startup if named or main._startup is None else main._startup


def program_of(variable: Variable) -> Program:
    """Where ops on the variable go: to its own program, unless the default one is a clone of that."""
    default = default_main_program()
    return default if variable._program._token in default._ancestors else variable._program


@contextmanager
def program_guard(main: Program, startup: Program | None = None) -> Iterator[None]:
    """Makes these the default programs, on this thread."""
    if not isinstance(main, Program) or not isinstance(startup, Program | None):
        raise TypeError(f"program_guard: takes Programs, got {main!r} and {startup!r}")
    pair = (main, default_startup_program()) if startup is None else (main, startup)
    token = _current.set(pair if startup in (None, main) else _state_roles(*pair))
    try:
        yield
    finally:
        _current.reset(token)


def data(name: str, shape: Sequence[int | None], dtype: object = "float32") -> Variable:
    """Declares a variable to be fed. A size of None or -1 is unknown until the run."""
    program = default_main_program()
    name, sizes = require_text(name, "data: name"), sizes_of(shape, "data")
    try:
        return Variable(program, program._core.add_data(name, sizes, dtype))
    except (TypeError, ValueError) as error:
        raise type(error)(f"data: {error}") from None


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
) -> list[Any]:
    """Appends the ops that differentiate the sum of the targets with respect to each input.

    Each target is weighted by its entry of `target_gradients`, or by ones. Returns a Variable for
    each input, or None if no target depends on it.
    """
    listed = as_list(targets)
    if not listed or not isinstance(listed[0], Variable):
        raise TypeError(f"gradients: targets must be one or more Variables, got {targets!r}")
    program = program_of(listed[0])
    numbers = program._core.gradients(
        [program._number(target, "gradients: a target") for target in listed],
        [program._number(variable, "gradients: an input") for variable in as_list(inputs)],
        [
            None if weight is None else program._number(weight, "gradients: a target's gradient")
            for weight in as_list(target_gradients)
        ],
        caller(),
    )
    return [None if number is None else Variable(program, number) for number in numbers]
