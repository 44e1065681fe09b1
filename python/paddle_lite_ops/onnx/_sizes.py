"""Sizes that are unknown until a run, as they go through a model's shape arithmetic.

A tensor of sizes is a NumPy array of objects, each a number or a Size. The metadata of its dtype
says which dtype it stands for.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph._program import Variable

SIZE_DTYPES = tuple(map(np.dtype, ("int32", "int64", "bool", "float32", "float64")))
MOST_SIZES = 64  # In one tensor. More become data.


class NeedsInputs(NotImplementedError):
    """What could be built if the inputs' shapes were known, and the values of those named."""

    def __init__(self, message: str, values: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.values = values


def needs_sizes(what: str) -> NeedsInputs:
    return NeedsInputs(f"{what} sizes that are unknown until the run (input_shapes can fix them)")


# Steps are compared by identity: they share their operands, so a walk could take for ever.
@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One of the steps that the op `sized` takes."""

    op: str
    operands: tuple[Any, ...]
    is_float: bool = False
    is_natural: bool = False  # Never negative.


@dataclass(frozen=True, repr=False)
class Size:
    """A positive constant times some axes of variables; or the result of a step."""

    constant: int = 1
    axes: tuple[tuple[Variable, int], ...] = ()
    step: Step | None = None

    def __add__(self, other: Any) -> Any:
        return calculate("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return calculate("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return calculate("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return calculate("mul", self, other)

    def __floordiv__(self, other: Any) -> Any:
        return calculate("div", self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return calculate("div", other, self)

    def __repr__(self) -> str:
        return "?"

    __radd__, __rmul__ = __add__, __mul__


Number = Size | int | float


def is_float(number: Number) -> bool:
    if isinstance(number, Size):
        return number.step is not None and number.step.is_float
    return isinstance(number, float)


def is_natural(number: Number) -> bool:
    if isinstance(number, Size):
        return number.step is None or number.step.is_natural
    return number >= 0


def _same(first: int, second: int) -> int:
    if first != second:
        raise ValueError(f"a size of {first} must equal one of {second}")
    return first


def _in_float64(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda *numbers: float(function(*map(np.float64, numbers)))


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "div": operator.floordiv,
    "min": min,
    "max": max,
    "same": _same,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: _in_float64(getattr(np, name)) for name in ("sqrt", "floor", "ceil", "rint")},
    "div": _in_float64(np.divide),
    "min": _in_float64(np.minimum),
    "max": _in_float64(np.maximum),
    "pow": _in_float64(np.power),
    "to_int": math.trunc,
}
_ON_EITHER: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "less": lambda first, second: int(first < second),
    "equal": lambda first, second: int(first == second),
    "to_float32": lambda number: float(np.float32(number)),
    "to_float64": float,
}


def _on_products(op: str, first: Number, second: Number) -> Number | None:
    """The result if it is a product too. That keeps sizes known where a reshape cancels axes."""
    a, b = (one if isinstance(one, Size) else Size(int(one)) for one in (first, second))
    if a.step or b.step or min(a.constant, b.constant) <= 0:
        return None
    if op == "mul" and len(a.axes + b.axes) <= MOST_SIZES:
        return Size(a.constant * b.constant, a.axes + b.axes)
    if op == "add" and a.axes == b.axes:
        return Size(a.constant + b.constant, a.axes)
    if op != "div" or a.constant % b.constant:
        return None
    left = list(a.axes)
    for axis in b.axes:
        if axis not in left:
            return None
        left.remove(axis)
    return Size(a.constant // b.constant, tuple(left)) if left else a.constant // b.constant


def _on_integers(op: str, first: Number, second: Number) -> Number | None:
    """The result if it needs no step."""
    if first == second and op in ("min", "max", "same", "sub", "less", "equal"):
        return {"sub": 0, "less": 0, "equal": 1}.get(op, first)
    for size, number in ((first, second), (second, first)):
        if isinstance(number, Size):
            continue
        is_right = size is first
        if (op, number) in (("add", 0), ("mul", 1)):
            return size
        if is_right and (op, number) in (("sub", 0), ("div", 1)):
            return size
        if (op, number) == ("mul", 0):
            return 0
        if is_natural(size) and number <= 0 and op in ("min", "max"):
            return number if op == "min" else size
        is_below = number < 0 or (number, op, is_right) == (0, "less", True)
        if is_natural(size) and is_below and op in ("less", "equal"):
            return int(op == "less" and not is_right)
    return _on_products(op, first, second)


def calculate(op: str, *operands: Number) -> Any:
    """A step of `sized`, on integers alone or on floats alone."""
    if op == "select" and not isinstance(operands[0], Size):
        return operands[1 if operands[0] else 2]
    if op == "select" and operands[1] == operands[2]:
        return operands[1]
    on_floats = is_float(operands[-1])
    if not any(isinstance(operand, Size) for operand in operands):
        return (_ON_EITHER | (_ON_FLOATS if on_floats else _ON_INTEGERS))[op](*operands)
    plain = _on_integers(op, *operands) if len(operands) == 2 and not on_floats else None
    if plain is not None:
        return plain
    compares, naturals = op in ("less", "equal"), list(map(is_natural, operands))
    step = Step(
        op,
        operands,
        is_float=op.startswith("to_float") or (on_floats and not compares and op != "to_int"),
        is_natural=compares or (any(naturals) if op == "max" else all(naturals) and op != "sub"),
    )
    return Size(step=step)


def divide(dividend: Number, divisor: Number) -> Any:
    """Integers are rounded towards zero."""
    if is_float(dividend) or (is_natural(dividend) and is_natural(divisor)):
        return calculate("div", dividend, divisor)
    signs = [1 - 2 * calculate("less", number, 0) for number in (dividend, divisor)]
    return (dividend * signs[0]) // (divisor * signs[1]) * signs[0] * signs[1]


def clamp(number: Number, least: Number, most: Number) -> Any:
    return calculate("min", calculate("max", number, least), most)


def sizes_of(value: Variable | NDArray[Any]) -> list[Any]:
    if not isinstance(value, Variable):
        return list(value.shape)
    return [
        size if size >= 0 else Size(1, ((value, axis),))
        for axis, size in enumerate(value.shape or ())
    ]


def product(sizes: Sequence[Size | int]) -> Any:
    return math.prod(sizes)


def dtype_in(value: Variable | NDArray[Any]) -> np.dtype[Any]:
    """The dtype that a value has in the model."""
    dtype: np.dtype[Any] = np.dtype(value.dtype)
    if dtype.kind != "O":
        return dtype
    return np.dtype(dtype.metadata["of"] if dtype.metadata else np.int64)


def settled(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As an array. A tensor of sizes stands for the dtype, and has it once none is unknown."""
    array = np.asarray(value)
    if array.dtype != object:
        return array
    if any(isinstance(size, Size) for size in array.flat):
        return array.astype(np.dtype(object, metadata={"of": dtype}))
    return array.astype(np.float64 if dtype.kind == "f" else np.int64).astype(dtype)


def mapped(
    function: Callable[..., Number], dtype: np.dtype[Any], *arrays: NDArray[Any]
) -> NDArray[Any]:
    """A function of each element of some tensors of sizes, rounded to the dtype."""

    def rounded(*numbers: Number) -> Number:
        result = function(*(int(one) if isinstance(one, bool) else one for one in numbers))
        return calculate("to_float32", result) if dtype == np.float32 else result

    objects = (array.astype(object) for array in arrays)
    return settled(np.asarray(np.frompyfunc(rounded, len(arrays), 1)(*objects), object), dtype)
