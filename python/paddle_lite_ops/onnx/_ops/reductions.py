"""Builders that reduce, rank or accumulate along axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._builder import BUILDERS, Builder, Value, axes_of, axis_set, builds, rank_of, shape_of
from .._sizes import Size, calculate, dtype_in, mapped, product, sizes_of
from .arithmetic import (
    absolute,
    add,
    complement,
    converted,
    divide,
    is_integer,
    multiply,
    square_root,
    subtract,
)
from .elementwise import as_sizes, is_constant, number_like
from .logic import equal, where
from .shapes import moved_axis
from .slicing import END, cut, extend

# Each keeps the axes, with size 1.
_Reducer = Callable[[Builder, Value, list[int]], Any]


def _as_words(b: Builder, x: Value) -> Value:
    """The reductions take no bytes."""
    return b.cast(x, "int32") if dtype_in(x).itemsize == 1 else x


def _folded(b: Builder, x: Value, axes: list[int], step: str, of_constants: Any) -> Any:
    """The result for integer constants and for sizes; else None."""
    if is_constant(x) and dtype_in(x).kind in "iub":
        return np.asarray(of_constants(x, tuple(axes), keepdims=True), dtype_in(x))
    if is_constant(x) or as_sizes(x) is None:
        return None
    for axis in axes:
        slices = np.split(np.asarray(x), shape_of(x)[axis], axis)
        x = functools.reduce(
            functools.partial(mapped, functools.partial(calculate, step), dtype_in(x)), slices
        )
    return x


def _by_op(b: Builder, type: str, x: Value, axes: list[int]) -> Any:
    if not axes:
        return x
    return b.cast(b.op(type, _as_words(b, x), dim=axes, keep_dim=True), dtype_in(x))


def sum_over(b: Builder, x: Value, axes: list[int]) -> Any:
    folded = _folded(b, x, axes, "add", np.sum)
    return _by_op(b, "reduce_sum", x, axes) if folded is None else folded


def mean_over(b: Builder, x: Value, axes: list[int]) -> Any:
    if any(shape_of(x)[axis] == 0 for axis in axes):
        raise NotImplementedError("an empty axis")
    if not is_integer(x):
        return _by_op(b, "reduce_mean", x, axes)
    wide, count = converted(b, x, np.dtype("int64")), product([sizes_of(x)[axis] for axis in axes])
    return converted(b, divide(b, sum_over(b, wide, axes), b.tensor_of(count)), dtype_in(x))


def _never_empty(b: Builder, x: Value, axes: list[int], value: float) -> Any:
    """Where an axis has elements, this takes no time."""
    missing = {axis: (0, calculate("max", 1 - sizes_of(x)[axis], 0)) for axis in axes}
    return extend(b, x, dict(missing), value=value)


def max_over(b: Builder, x: Value, axes: list[int]) -> Any:
    dtype = dtype_in(x)
    least = 0 if dtype.kind == "b" else np.iinfo(dtype).min if is_integer(x) else -np.inf
    folded = _folded(b, x, axes, "max", functools.partial(np.max, initial=least))
    if folded is not None:
        return folded
    return _by_op(b, "reduce_max", _never_empty(b, x, axes, least), axes)


def _min_over(b: Builder, x: Value, axes: list[int]) -> Any:
    if is_integer(x):  # No attribute holds the largest int64.
        return complement(b, max_over(b, complement(b, x), axes))
    most = 1 if dtype_in(x).kind == "b" else np.inf
    folded = _folded(b, x, axes, "min", functools.partial(np.min, initial=most))
    if folded is not None:
        return folded
    return _by_op(b, "reduce_min", _never_empty(b, x, axes, most), axes)


def _product_over(b: Builder, x: Value, axes: list[int]) -> Any:
    if (folded := _folded(b, x, axes, "mul", np.prod)) is not None:
        return folded
    wide = _as_words(b, x) if is_integer(x) else b.cast(x, "float64")
    for axis in axes:
        products = b.op("cumprod", _never_empty(b, wide, [axis], 1), axis=axis, reverse=True)
        wide = b.reshape(
            cut(b, products, {axis: slice(0, 1)}),
            [1 if at == axis else size for at, size in enumerate(sizes_of(wide))],
        )
    return b.cast(wide, dtype_in(x))


def _in_floats(reducer: _Reducer) -> _Reducer:
    """For a formula of several ops."""

    def reduce(b: Builder, x: Value, axes: list[int]) -> Any:
        wide = converted(b, x, np.dtype("float64")) if is_integer(x) else b.widen(x)
        return converted(b, reducer(b, wide, axes), dtype_in(x))

    return reduce


def sum_of_squares(b: Builder, x: Value, axes: list[int]) -> Any:
    wide = b.widen(x)
    return converted(b, sum_over(b, multiply(b, wide, wide), axes), dtype_in(x))


def _log_sum_exp(b: Builder, x: Value, axes: list[int]) -> Any:
    largest = max_over(b, x, axes)
    # An infinity less itself would be NaN.
    is_infinite = equal(b, absolute(b, largest), number_like(x, np.inf))
    shift = where(b, is_infinite, number_like(x, 0), largest)
    return add(b, b.op("log", sum_over(b, b.op("exp", subtract(b, x, shift)), axes)), shift)


def without(b: Builder, x: Value, axes: Sequence[int]) -> Any:
    """Drops axes of size 1."""
    return b.reshape(x, [size for axis, size in enumerate(sizes_of(x)) if axis not in axes])


def _reduction(reducer: _Reducer) -> Callable[..., Any]:
    def build(
        b: Builder,
        x: Value,
        given: Value | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Any:
        chosen = axis_set(b.integers(axes if given is None else given, "axes"), rank_of(x))
        if not chosen and not noop_with_empty_axes:
            chosen = list(range(rank_of(x)))
        out = reducer(b, x, chosen)
        return out if keepdims else without(b, out, chosen)

    return build


def l1_norm(b: Builder, x: Value, axes: list[int]) -> Any:
    return sum_over(b, absolute(b, x), axes)


l2_norm = _in_floats(lambda b, x, axes: square_root(b, sum_of_squares(b, x, axes)))

BUILDERS.update(
    ReduceL1=_reduction(l1_norm),
    ReduceL2=_reduction(l2_norm),
    ReduceLogSum=_reduction(_in_floats(lambda b, x, axes: b.op("log", sum_over(b, x, axes)))),
    ReduceLogSumExp=_reduction(_in_floats(_log_sum_exp)),
    ReduceMax=_reduction(max_over),
    ReduceMean=_reduction(mean_over),
    ReduceMin=_reduction(_min_over),
    ReduceProd=_reduction(_product_over),
    ReduceSum=_reduction(sum_over),
    ReduceSumSquare=_reduction(sum_of_squares),
)


@builds("ArgMax")
def arg_max(
    b: Builder, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    if not select_last_index:
        return b.op("arg_max", x, axis=axis, keepdims=bool(keepdims))
    (axis,) = axes_of([axis], rank_of(x))
    from_end = arg_max(b, cut(b, x, {axis: slice(-1, -END, -1)}), axis=axis, keepdims=keepdims)
    return subtract(b, b.tensor_of(sizes_of(x)[axis] - 1), from_end)


@builds("ArgMin")
def arg_min(
    b: Builder, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    turned = complement(b, x)
    return arg_max(b, turned, axis=axis, keepdims=keepdims, select_last_index=select_last_index)


def first_ranks(b: Builder, x: Value, count: Size | int) -> Any:
    """The largest along the last axis, and their positions."""
    if isinstance(count, Size) or count == 0:
        return b.op("top_k", x, b.sized([count]))
    return b.op("top_k", x, k=count)


# Results are always sorted.
@builds("TopK")
def top_k(
    b: Builder,
    x: Value,
    given: Value | None = None,
    *,
    axis: int = -1,
    k: int = 0,
    largest: int = 1,
    sorted: int = 1,
) -> Any:
    (axis,) = axes_of([axis], rank_of(x))
    count = k if given is None else b.size(given, "K")
    keys = _as_words(b, x if largest else complement(b, x))
    values, positions = (
        moved_axis(b, one, -1, axis) for one in first_ranks(b, moved_axis(b, keys, axis, -1), count)
    )
    values = b.cast(values, dtype_in(x))
    return values if largest else complement(b, values), positions


def _scan(type: str) -> Callable[..., Any]:
    def build(b: Builder, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Any:
        along = int(b.number(axis, "axis"))
        return b.op(type, x, axis=along, exclusive=bool(exclusive), reverse=bool(reverse))

    return build


BUILDERS.update(CumProd=_scan("cumprod"), CumSum=_scan("cumsum"))
