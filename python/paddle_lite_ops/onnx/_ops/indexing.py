"""Builders for the ops whose positions come from the data."""

from typing import Any

import numpy as np

from .._builder import Builder, Value, axes_of, builds, rank_of, require_one_dtype, shape_of
from .._sizes import calculate, dtype_in, product, sizes_of
from .arithmetic import add, converted, divide, is_integer, multiply, remainder, subtract
from .elementwise import is_constant, number_like
from .logic import at_most, differs, equal, less, where
from .reductions import first_ranks, sum_over, without
from .shapes import concat, counting, flat
from .slicing import END, cut

_INT64 = np.dtype("int64")


@builds("Gather")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Any:
    (axis,) = axes_of([axis], rank_of(x))
    if dtype_in(indices).kind != "i":
        raise ValueError(f"indices must be integers, got {dtype_in(indices)}")
    if not is_constant(indices):
        return b.op("gather", x, indices, axis=axis)
    listed, length = np.asarray(indices), shape_of(x)[axis]
    if length >= 0 and (outside := listed[(listed < -length) | (listed >= length)]).size:
        raise ValueError(f"an index must be from {-length} to {length - 1}, got {outside[0]}")
    if isinstance(x, np.ndarray):
        return np.asarray(np.take(x, listed, axis), x.dtype)
    if listed.size != 1 or length < 0:
        return b.op("gather", x, listed, axis=axis)
    picked, sizes = cut(b, x, {axis: slice(listed.item(), listed.item() + 1 or END)}), sizes_of(x)
    return b.reshape(picked, [*sizes[:axis], *listed.shape, *sizes[axis + 1 :]])


def along(b: Builder, length: Any, axis: int, rank: int) -> Any:
    """0, 1, 2 and so on, on one of that many axes."""
    return b.reshape(counting(b, length), [length, *[1] * (rank - axis - 1)])


def _checked(b: Builder, indices: Value, length: Any) -> Any:
    """With the negative ones counted from the end. One that is out of range is an error."""
    return gather(b, counting(b, length), indices)


def _row_major(b: Builder, coordinates: list[Any], sizes: list[Any]) -> Any:
    position = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=False):
        position = add(b, multiply(b, position, b.tensor_of(size)), coordinate)
    return position


def _elements_named(b: Builder, x: Value, indices: Value, axis: int) -> Any:
    """Their positions in the flattened x."""
    (axis,), rank, sizes = axes_of([axis], rank_of(x)), rank_of(x), sizes_of(x)
    if rank_of(indices) != rank:
        raise ValueError(f"indices must have {rank} axes, got the shape {list(shape_of(indices))}")
    coordinates = []
    for at, (length, size) in enumerate(zip(sizes_of(indices), sizes, strict=True)):
        if at == axis:
            coordinates.append(_checked(b, indices, size))
        else:
            within = calculate("same", calculate("min", length, size), length)
            coordinates.append(along(b, within, at, rank))
    return b.reshape(_row_major(b, coordinates, sizes), sizes_of(indices))


def _rows_named(b: Builder, x: Value, indices: Value, batch_dims: int = 0) -> tuple[Any, Any]:
    """x as rows, and the row that each tuple of indices names."""
    rank, sizes = rank_of(indices) - 1, sizes_of(x)
    depth = shape_of(indices)[-1] if rank >= 0 else 0
    if depth < 0:
        raise NotImplementedError("indices whose last size is unknown")
    if not 0 <= batch_dims <= rank or not 1 <= depth <= len(sizes) - batch_dims:
        raise ValueError(
            f"indices of the shape {list(shape_of(indices))} must name rows of "
            f"{list(shape_of(x))}, after {batch_dims} batch axes"
        )
    pairs = zip(sizes[:batch_dims], sizes_of(indices), strict=False)
    coordinates = [along(b, calculate("same", *pair), at, rank) for at, pair in enumerate(pairs)]
    for at in range(depth):
        column = without(b, cut(b, indices, {rank: slice(at, at + 1)}), [rank])
        coordinates.append(_checked(b, column, sizes[batch_dims + at]))
    rows = b.reshape(x, [product(sizes[: batch_dims + depth]), *sizes[batch_dims + depth :]])
    return rows, _row_major(b, coordinates, sizes)


@builds("GatherElements")
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Any:
    return gather(b, flat(b, x), _elements_named(b, x, indices, axis))


@builds("GatherND")
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    return gather(b, *_rows_named(b, x, indices, batch_dims))


def _averaged(b: Builder, rows: Value, positions: Value, updates: Value) -> Any:
    """Each row with its updates. Integers are rounded down."""
    wide = np.dtype("int64" if is_integer(rows) else "float64")
    sums = b.op(
        "scatter_rows", b.cast(rows, wide), positions, b.cast(updates, wide), reduction="add"
    )
    ones = [
        b.fill([sizes_of(x)[0], *[1] * (rank_of(x) - 1)], np.ones((), wide))
        for x in (rows, updates)
    ]
    counts = b.op("scatter_rows", ones[0], positions, ones[1], reduction="add")
    type = "elementwise_floordiv" if is_integer(rows) else "elementwise_div"
    return b.cast(b.op(type, sums, counts), dtype_in(rows))


def _scattered(b: Builder, rows: Value, positions: Value, updates: Value, reduction: str) -> Any:
    require_one_dtype(rows, updates)
    wanted, given = [*sizes_of(positions), *sizes_of(rows)[1:]], sizes_of(updates)
    if len(wanted) != len(given):
        raise ValueError(f"updates must have the shape {wanted}, got {given}")
    sizes = [calculate("same", *pair) for pair in zip(wanted, given, strict=True)]
    listed = b.reshape(
        updates, [product(sizes[: rank_of(positions)]), *sizes[rank_of(positions) :]]
    )
    if reduction == "mean" and dtype_in(rows).kind != "b":
        return _averaged(b, rows, flat(b, positions), listed)
    if dtype_in(rows).kind != "b":
        return b.op("scatter_rows", rows, flat(b, positions), listed, reduction=reduction)
    held, put = (b.cast(one, "uint8") for one in (rows, listed))
    reduction = {"add": "max"}.get(reduction, reduction)
    return b.cast(b.op("scatter_rows", held, flat(b, positions), put, reduction=reduction), bool)


@builds("Scatter")
@builds("ScatterElements")
def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Any:
    positions = _elements_named(b, x, indices, axis)
    return b.reshape(_scattered(b, flat(b, x), positions, updates, reduction), sizes_of(x))


@builds("ScatterND")
def scatter_nd(
    b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Any:
    rows, positions = _rows_named(b, x, indices)
    return b.reshape(_scattered(b, rows, positions, updates, reduction), sizes_of(x))


def positions_of(b: Builder, holds: Value) -> Any:
    """Of the true elements, in row-major order."""
    if is_constant(holds):
        return np.flatnonzero(np.asarray(holds))
    marks = b.cast(flat(b, holds), "int32")
    count = b.size(sum_over(b, b.cast(marks, _INT64), [0]), "a count")
    return first_ranks(b, marks, count)[1]  # The first of equals comes first.


def coordinates_of(b: Builder, positions: Value, sizes: list[Any]) -> list[Any]:
    coordinates = []
    for size in reversed(sizes[1:]):
        divisor = b.tensor_of(calculate("max", size, 1))
        coordinates.append(remainder(b, positions, divisor))
        positions = divide(b, positions, divisor)
    return [positions, *reversed(coordinates)]


@builds("NonZero")
def non_zero(b: Builder, x: Value) -> Any:
    positions = positions_of(b, x if dtype_in(x).kind == "b" else differs(b, x, number_like(x, 0)))
    row = b.reshape(positions, [1, *sizes_of(positions)])
    if rank_of(x) == 0:
        return cut(b, row, {0: slice(0, 0)})
    return concat(b, *coordinates_of(b, row, sizes_of(x)), axis=0)


@builds("Compress")
def compress(b: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Any:
    return gather(b, flat(b, x) if axis is None else x, positions_of(b, condition), axis=axis or 0)


@builds("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Any:
    (axis,), sizes = axes_of([axis], rank_of(indices) + 1), sizes_of(indices)
    depth = b.known(depth, "depth") if b.needs_value_of(depth) else depth
    length = b.size(converted(b, depth, _INT64), "depth")
    classes = b.reshape(converted(b, indices, _INT64), [*sizes[:axis], 1, *sizes[axis:]])
    if b.opset >= 11:
        from_end = add(b, classes, b.tensor_of(length))
        classes = where(b, less(b, classes, np.array(0)), from_end, classes)
    off, on = (gather(b, values, np.array(at)) for at in (0, 1))
    return where(b, equal(b, classes, along(b, length, axis, len(sizes) + 1)), on, off)


@builds("Trilu")
def triangle(b: Builder, x: Value, k: Value | None = None, *, upper: int = 1) -> Any:
    if rank_of(x) < 2:
        raise ValueError(f"its input must have 2 axes or more, got the shape {list(shape_of(x))}")
    rows, columns = (along(b, size, axis, 2) for axis, size in enumerate(sizes_of(x)[-2:]))
    ends = [np.array(0) if k is None else b.reshape(k, []), subtract(b, columns, rows)]
    return where(b, at_most(b, *(ends if upper else ends[::-1])), x, number_like(x, 0))
