"""What the ops share that work element by element, on constants, on sizes or on data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._builder import Array, Builder, Value, rank_of, require_one_dtype
from .._sizes import MOST_SIZES, SIZE_DTYPES, calculate, dtype_in, mapped, sizes_of


def is_constant(*values: Value) -> bool:
    return all(isinstance(value, np.ndarray) and value.dtype != object for value in values)


def as_sizes(*values: Value) -> list[Array] | None:
    """The values, if they are few enough sizes and constants to be kept out of the data."""
    arrays = [one for one in values if isinstance(one, np.ndarray) and dtype_in(one) in SIZE_DTYPES]
    fits = len(arrays) == len(values) and np.broadcast(*arrays).size <= MOST_SIZES
    return arrays if fits else None


def combine(
    b: Builder,
    of_constants: Callable[..., Any],
    of_sizes: Callable[..., Any] | str,
    of_data: Callable[..., Any] | str,
    *operands: Value,
    dtype: object = None,
) -> Any:
    """By a NumPy function, a step or an op. The result has that dtype, or the last operand's."""
    result = dtype_in(operands[-1]) if dtype is None else np.dtype(dtype)  # type: ignore[call-overload]
    if is_constant(*operands):
        return np.asarray(of_constants(*operands), result)
    if (sizes := as_sizes(*operands)) is not None:
        step = partial(calculate, of_sizes) if isinstance(of_sizes, str) else of_sizes
        return mapped(step, result, *sizes)
    return b.op(of_data, *operands) if isinstance(of_data, str) else of_data(*operands)


def number_like(x: Value, number: float) -> Array:
    return np.array(number).astype(dtype_in(x))


def lined_up(b: Builder, x: Value, y: Value, broadcast: int, axis: int | None) -> Value:
    """Before opset 7, y could start at any axis of x."""
    if not broadcast or axis is None:
        return y
    first = axis + rank_of(x) * (axis < 0)
    return b.reshape(y, sizes_of(y) + [1] * (rank_of(x) - first - rank_of(y)))


def of_rank(b: Builder, x: Value, rank: int) -> Value:
    """As broadcasting against one number with that many axes leaves it."""
    return b.reshape(x, [*[1] * (rank - rank_of(x)), *sizes_of(x)])


def binary(function: Callable[..., Any], one_dtype: bool = True) -> Callable[..., Any]:
    def build(
        b: Builder, x: Value, y: Value, *, axis: int | None = None, broadcast: int = 0
    ) -> Any:
        if one_dtype:
            require_one_dtype(x, y)
        return function(b, x, lined_up(b, x, y, broadcast, axis))

    return build
