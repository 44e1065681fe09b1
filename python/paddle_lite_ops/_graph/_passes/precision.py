"""Puts casts around the ops of a program, as PyTorch's autocast does around calls."""

import contextlib
from typing import Any

from ... import _core
from .._description import Description, names_in
from .._program import Program, Variable

_NARROW = "float16", "bfloat16"


class _Caster:
    """Appends the ops to a program that has all the variables, but no dtype for those they write."""

    def __init__(self, program: Program, lower: str) -> None:
        self._program, self._lower = program, lower
        self._casts: dict[tuple[str, str], Variable] = {}

    def _cast(self, name: str, dtype: str | None) -> Variable:
        variable = self._program.var(name)
        own = str(variable.dtype)
        if dtype in (None, own) or own not in ("float32", *_NARROW):
            return variable
        if (name, dtype) not in self._casts:
            cast = self._program._append("cast", {"X": variable}, {}, {"out_dtype": dtype})
            self._casts[name, str(dtype)] = cast["Out"][0]
        return self._casts[name, str(dtype)]

    def _append_in(self, op: Description, dtype: str | None) -> None:
        core, declared = self._program._core, _core.describe_op(op["type"])
        updated = {slot["in_place_of"] for slot in declared["outputs"]}
        inputs = {
            slot: [self._cast(name, None if slot in updated else dtype)._id for name in names]
            for slot, names in op["inputs"].items()
        }
        outputs = {slot: list(map(core.find, names)) for slot, names in op["outputs"].items()}
        attrs: dict[str, Any] = op["attrs"] | ({"in_dtype": None} if op["type"] == "cast" else {})
        core.append(op["type"], inputs, outputs, attrs, "", op.get("source", ""))
        # A later reader of what was updated needs a new cast.
        for name in names_in(op["outputs"]):
            for each in ("float32", self._lower):
                self._casts.pop((name, each), None)

    def append(self, op: Description) -> None:
        rule = _core.describe_op(op["type"])["autocast"]
        if rule != "as_given":
            return self._append_in(op, self._lower if rule == "lower" else "float32")
        with contextlib.suppress(TypeError):
            return self._append_in(op, None)
        return self._append_in(op, "float32")


def in_mixed_precision(program: Program, description: Description, lower: str) -> Program:
    written = {name for op in description["ops"] for name in names_in(op["outputs"])}
    variables = [
        variable | {"shape": None, "dtype": None}
        if variable["kind"] == "value" and variable["name"] in written
        else variable
        for variable in description["variables"]
    ]
    mixed = program._derive(description | {"variables": variables, "ops": []})
    caster = _Caster(mixed, lower)
    for op in description["ops"]:
        caster.append(op)
    return mixed
