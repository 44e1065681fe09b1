"""Builders for constants, shapes, and the ops that only move elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._builder import (
    Array,
    Builder,
    Value,
    axes_of,
    axis_set,
    builds,
    rank_of,
    require_one_dtype,
    shape_of,
)
from .._sizes import (
    MOST_SIZES,
    Size,
    calculate,
    dtype_in,
    is_natural,
    needs_sizes,
    product,
    settled,
    sizes_of,
)
from .arithmetic import add, ceil, converted, divide, is_integer, multiply, subtract
from .elementwise import is_constant


def _listed_sizes(b: Builder, shape: Value) -> list[Any]:
    return b.entries(shape, "a shape", sizes=True)


@builds("Identity")
def identity(b: Builder, x: Value) -> Value:
    return x


@builds("Constant")
def constant(
    b: Builder,
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Array:
    given = [one for one in (value, sparse_value) if one is not None]
    given += [np.array(one, np.float32) for one in (value_float, value_floats) if one is not None]
    given += [np.array(one, np.int64) for one in (value_int, value_ints) if one is not None]
    if len(given) != 1:
        raise ValueError(f"it must have one value, got {len(given)}")
    return given[0]


@builds("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Value, *, value: Array | None = None) -> Value:
    if value is not None and value.size != 1:
        raise ValueError(f"value must hold one number, got {value.size}")
    return b.fill(_listed_sizes(b, shape), np.zeros((), np.float32) if value is None else value)


def counting(b: Builder, count: Size | int) -> Any:
    """0, 1, 2 and so on, in int64."""
    if not isinstance(count, Size):
        return np.arange(count, dtype=np.int64)
    return b.op("cumsum", b.fill([count], np.ones((), np.int64)), exclusive=True)


def _constant_range(first: Any, end: Any, step: Any, dtype: np.dtype[Any]) -> Array:
    count = len(range(first, end, step)) if dtype.kind in "iu" else math.ceil((end - first) / step)
    return np.asarray(first + step * np.arange(count), dtype)


# `stash_type` asks for 16-bit numbers to be counted in more bits, as they all are.
@builds("Range")
def arange(b: Builder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Any:
    require_one_dtype(start, limit, delta)
    bounds = [
        b.known(one, "a bound") if b.needs_value_of(one) else one for one in (start, limit, delta)
    ]
    if is_constant(bounds[2]) and not np.asarray(bounds[2]).all():
        raise ValueError("delta must not be 0")
    if is_constant(*bounds):
        first, end, step = (np.asarray(one).item() for one in bounds)
        return _constant_range(first, end, step, dtype_in(start))
    wide = np.dtype("int64" if is_integer(start) else "float64")
    first, end, step = (converted(b, b.reshape(one, []), wide) for one in bounds)
    if is_integer(start):
        count = 0 - b.size(subtract(b, first, end), "a bound") // b.size(step, "delta")
    else:
        steps = ceil(b, divide(b, subtract(b, end, first), step))
        count = b.size(converted(b, steps, np.dtype("int64")), "a bound")
    numbers = converted(b, counting(b, calculate("max", count, 0)), wide)
    return converted(b, add(b, multiply(b, numbers, step), first), dtype_in(start))


@builds("Shape")
def shape(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(sizes_of(x)[start:end], object)


@builds("Size")
def size(b: Builder, x: Value) -> Array:
    return np.array(product(sizes_of(x)), object)


@builds("Reshape")
def reshape(
    b: Builder,
    x: Value,
    given: Value | None = None,
    *,
    allowzero: int = 0,
    shape: Sequence[int] = (),
) -> Value:
    own, sizes = sizes_of(x), list(shape) if given is None else _listed_sizes(b, given)
    if not allowzero and 0 in sizes[len(own) :]:
        raise ValueError(f"a 0 in the shape must stand for one of the input's {len(own)} axes")
    if any(not isinstance(size, Size) and size < -1 for size in sizes):
        raise ValueError("the shape must not have sizes below -1")
    for axis, size in enumerate([] if allowzero else sizes[: len(own)]):
        if size == 0 or (isinstance(size, Size) and size.step):
            sizes[axis] = calculate("select", calculate("equal", size, 0), own[axis], size)
    if not all(map(is_natural, sizes)) and -1 not in sizes:
        # Any of those may turn out to be the -1.
        rest = product(own) // calculate("max", 0 - product(sizes), 1)
        sizes = [calculate("select", calculate("equal", one, -1), rest, one) for one in sizes]
    return b.reshape(x, sizes, zero_keeps=not allowzero)


def flat(b: Builder, x: Value) -> Any:
    return b.reshape(x, [product(sizes_of(x))])


@builds("Flatten")
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    sizes = sizes_of(x)
    if abs(axis) > len(sizes):
        raise ValueError(f"axis must be from {-len(sizes)} to {len(sizes)}, got {axis}")
    return b.reshape(x, [product(sizes[:axis]), product(sizes[axis:])])


@builds("Squeeze")
def squeeze(b: Builder, x: Value, given: Value | None = None, *, axes: Sequence[int] = ()) -> Value:
    shape = shape_of(x)
    chosen = axis_set(b.integers(axes if given is None else given, "axes"), len(shape))
    if not chosen and -1 in shape:
        raise needs_sizes("no axes, on")
    chosen = chosen or [axis for axis, size in enumerate(shape) if size == 1]
    if any(shape[axis] not in (1, -1) for axis in chosen):
        raise ValueError(f"the axes {chosen} must have size 1, got the shape {list(shape)}")
    return b.reshape(x, [size for axis, size in enumerate(sizes_of(x)) if axis not in chosen])


@builds("Unsqueeze")
def unsqueeze(
    b: Builder, x: Value, given: Value | None = None, *, axes: Sequence[int] = ()
) -> Value:
    if isinstance(given, np.ndarray):  # Exporters also give one axis as a scalar.
        given = np.atleast_1d(given)
    sizes, added = sizes_of(x), b.integers(axes if given is None else given, "axes")
    for axis in sorted(axes_of(added, len(sizes) + len(added))):
        sizes.insert(axis, 1)
    return b.reshape(x, sizes)


def _stretched(b: Builder, x: Value, sizes: list[Any]) -> Any:
    if isinstance(x, np.ndarray) and not any(isinstance(size, Size) for size in sizes):
        shape = np.broadcast_shapes(x.shape, sizes)
        if is_constant(x) or math.prod(shape) <= MOST_SIZES:
            return np.broadcast_to(x, shape)
    numbers = b.cast(x, "uint8") if dtype_in(x).kind == "b" else x
    # What x has already needs no ones.
    own = [1] * (len(sizes) - rank_of(x)) + sizes_of(x)
    pairs = zip(own[len(own) - len(sizes) :], sizes, strict=True)
    ones = b.fill(
        [1 if has == size else size for has, size in pairs], np.ones((), dtype_in(numbers))
    )
    return b.cast(b.op("elementwise_mul", numbers, ones), dtype_in(x))


@builds("Expand")
def expand(b: Builder, x: Value, shape: Value) -> Any:
    return _stretched(b, x, _listed_sizes(b, shape))


@builds("Tile")
def tile(b: Builder, x: Value, given: Value, axis: Value | None = None) -> Any:
    if axis is None:
        repeats = b.entries(given, "repeats", sizes=True)
    else:  # Opset 1 had one number for one axis.
        (chosen,) = axes_of([int(b.number(axis, "axis"))], rank_of(x))
        repeats = [int(b.number(given, "tiles")) if at == chosen else 1 for at in range(rank_of(x))]
    if len(repeats) != rank_of(x) or any(not isinstance(one, Size) and one < 0 for one in repeats):
        raise ValueError(f"repeats must have {rank_of(x)} entries from 0, got {repeats}")
    pairs = list(zip(repeats, sizes_of(x), strict=True))
    apart = b.reshape(x, [one for _, size in pairs for one in (1, size)])
    copies = _stretched(b, apart, [one for count, _ in pairs for one in (count, 1)])
    return b.reshape(copies, [count * size for count, size in pairs])


@builds("Transpose")
def transpose(b: Builder, x: Value, *, perm: Sequence[int] | None = None) -> Any:
    axes = list(range(rank_of(x)))[::-1] if perm is None else axes_of(perm, rank_of(x))
    if axes == list(range(rank_of(x))):
        return x
    return x.transpose(axes) if isinstance(x, np.ndarray) else b.op("transpose", x, axis=axes)


def moved_axis(b: Builder, x: Value, source: int, target: int) -> Any:
    axes = list(range(rank_of(x)))
    axes.insert(target % len(axes), axes.pop(source))
    return transpose(b, x, perm=axes)


@builds("Concat")
def concat(b: Builder, *parts: Value, axis: int = 1) -> Any:
    require_one_dtype(*parts)
    (axis,) = axes_of([axis], rank_of(parts[0]))
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return settled(np.concatenate(arrays, axis), dtype_in(parts[0]))
    return parts[0] if len(parts) == 1 else b.op("concat", list(parts), axis=axis)
