"""Sizes that are unknown until a run, as they go through a model's shape arithmetic.

A tensor of sizes is a NumPy array of objects, each an int or a Size. The metadata of its dtype
says which integer dtype it stands for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph._program import Variable


class NeedsInputs(NotImplementedError):
    """What could be built if the inputs' shapes were known, and the values of those named."""

    def __init__(self, message: str, values: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.values = values


def needs_sizes(what: str) -> NeedsInputs:
    return NeedsInputs(f"{what} sizes that are unknown until the run (input_shapes can fix them)")


@dataclass(frozen=True)
class Size:
    """A positive constant times some axes of variables."""

    constant: int
    axes: tuple[tuple[Variable, int], ...]

    def __mul__(self, other: "Size | int") -> "Size | int":
        if isinstance(other, Size):
            return Size(self.constant * other.constant, self.axes + other.axes)
        if other < 0:
            raise needs_sizes("negating")
        return Size(self.constant * int(other), self.axes) if other else 0

    def __add__(self, other: "Size | int") -> "Size":
        if isinstance(other, Size) and other.axes == self.axes:
            return Size(self.constant + other.constant, self.axes)
        if other != 0:
            raise needs_sizes("adding to")
        return self

    __rmul__, __radd__ = __mul__, __add__


def divide(dividend: Size | int, divisor: Size | int) -> Size | int:
    """Rounds towards zero; an unknown size must divide exactly."""
    if not isinstance(dividend, Size) and not isinstance(divisor, Size):
        quotient = abs(dividend) // abs(divisor)
        return quotient if (dividend < 0) == (divisor < 0) else -quotient
    top, bottom = (
        size if isinstance(size, Size) else Size(size, ()) for size in (dividend, divisor)
    )
    left = list(top.axes)
    for axis in bottom.axes:
        if axis not in left:
            raise needs_sizes("dividing")
        left.remove(axis)
    if bottom.constant <= 0 or top.constant % bottom.constant:
        raise needs_sizes("dividing")
    constant = top.constant // bottom.constant
    return Size(constant, tuple(left)) if left else constant


def equal(first: Size | int, second: Size | int) -> bool:
    numbers = [size for size in (first, second) if not isinstance(size, Size)]
    if first != second and len(numbers) < 2 and min(numbers, default=0) >= 0:
        raise needs_sizes("comparing")
    return first == second


def sizes_of(value: Variable | NDArray[Any]) -> list[Size | int]:
    if not isinstance(value, Variable):
        return list(value.shape)
    return [
        size if size >= 0 else Size(1, ((value, axis),))
        for axis, size in enumerate(value.shape or ())
    ]


def product(sizes: list[Size | int]) -> Size | int:
    result: Size | int = 1
    for size in sizes:
        result = result * size
    return result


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
    return array.astype(np.int64).astype(dtype)
