"""Builders for constants, shapes, and the ops that only move elements."""

import itertools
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
    constant_in,
    rank_of,
    require_one_dtype,
    shape_of,
)
from .._sizes import Size, dtype_in, needs_sizes, product, sizes_of

_END = 2**63 - 1
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}
# A Gather from a variable is one slice for each run of indices.
_MAX_SLICES = 64


def _listed_sizes(b: Builder, shape: Value) -> list[Size | int]:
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


# `stash_type` asks for 16-bit numbers to be counted in more bits, as they all are.
@builds("Range")
def arange(b: Builder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Array:
    require_one_dtype(start, limit, delta)
    first, end, step = (b.known(value, "a bound").item() for value in (start, limit, delta))
    if step == 0:
        raise ValueError("delta must not be 0")
    dtype = dtype_in(start)
    if dtype.kind in "iu":
        return np.asarray(first + step * np.arange(len(range(first, end, step))), dtype)
    return np.asarray(first + step * np.arange(math.ceil((end - first) / step)), dtype)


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
    return b.reshape(
        x, [own[axis] if size == 0 and not allowzero else size for axis, size in enumerate(sizes)]
    )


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


@builds("Expand")
def expand(b: Builder, x: Value, shape: Value) -> Any:
    sizes = _listed_sizes(b, shape)
    numbers = [size for size in sizes if not isinstance(size, Size)]
    if isinstance(x, np.ndarray) and len(numbers) == len(sizes):
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, numbers))
    return b.op("elementwise_mul", x, b.fill(sizes, np.ones((), dtype_in(x))))


@builds("Transpose")
def transpose(b: Builder, x: Value, *, perm: Sequence[int] | None = None) -> Any:
    axes = list(range(rank_of(x)))[::-1] if perm is None else axes_of(perm, rank_of(x))
    return x.transpose(axes) if isinstance(x, np.ndarray) else b.op("transpose", x, axis=axes)


@builds("Concat")
def concat(b: Builder, *parts: Value, axis: int = 1) -> Any:
    require_one_dtype(*parts)
    (axis,) = axes_of([axis], rank_of(parts[0]))
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    return parts[0] if len(parts) == 1 else b.op("concat", list(parts), axis=axis)


def _cut(b: Builder, x: Value, cuts: dict[int, slice]) -> Any:
    """By axis, each with a start and a stop."""
    if isinstance(x, np.ndarray):
        return x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]
    return b.op(
        "strided_slice",
        x,
        axes=list(cuts),
        starts=[cut.start for cut in cuts.values()],
        ends=[cut.stop for cut in cuts.values()],
        strides=[1 if cut.step is None else cut.step for cut in cuts.values()],
    )


def _cut_backwards(b: Builder, x: Value, axis: int, cut: slice) -> Any:
    """For negative bounds and step. ONNX moves a start before the first element up to it."""
    length, reach = shape_of(x)[axis], min(-cut.start, -cut.stop) - 1
    if length >= 0:
        return _cut(b, x, {axis: slice(0, 1) if length <= reach else cut})
    # The first element if both bounds lie before it, where Python's rule gives none; else nothing.
    first = _cut(b, x, {axis: slice(-reach, 1)})
    return concat(b, _cut(b, x, {axis: cut}), first, axis=axis)


@builds("Slice")
def slice_(
    b: Builder,
    x: Value,
    *inputs: Value | None,
    axes: Sequence[int] = (),
    ends: Sequence[int] = (),
    starts: Sequence[int] = (),
) -> Any:
    lists = {"starts": starts, "ends": ends, "axes": axes, "steps": ()}
    for name, given in zip(list(lists), inputs, strict=False):
        if given is not None:
            lists[name] = b.integers(given, name)
    count = len(lists["starts"])
    chosen, steps = (
        axes_of(lists["axes"] or range(count), rank_of(x)),
        lists["steps"] or [1] * count,
    )
    if not len(lists["ends"]) == len(chosen) == len(steps) == count:
        raise ValueError(f"starts, ends, axes and steps must be of one length, got {lists}")
    if 0 in steps:
        raise ValueError(f"steps must not hold 0, got {list(steps)}")
    cuts = dict(zip(chosen, map(slice, lists["starts"], lists["ends"], steps), strict=True))
    for axis, cut in list(cuts.items()):
        if cut.step < 0 and max(cut.start, cut.stop) < -1:
            x = _cut_backwards(b, x, axis, cuts.pop(axis))
    return _cut(b, x, cuts) if cuts else x


@builds("Split")
def split(
    b: Builder,
    x: Value,
    given: Value | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    split: Sequence[int] = (),
) -> tuple[Value, ...]:
    (axis,), count = axes_of([axis], rank_of(x)), len(b.wanted)
    if b.opset < 2 and given is not None:  # There the lengths have the dtype of x.
        given = b.known(given, "split").astype(np.int64)
    length, parts = shape_of(x)[axis], b.integers(split if given is None else given, "split")
    if length < 0:
        raise needs_sizes("splitting")
    if not parts:
        if length % count and num_outputs is None:
            raise ValueError(f"it must split {length} into {count} equal parts")
        each = -(-length // count)
        parts = [each] * (count - 1) + [length - each * (count - 1)]
    if (
        len(parts) != count
        or num_outputs not in (None, count)
        or min(parts) < 0
        or sum(parts) != length
    ):
        raise ValueError(
            f"it must split {length} into its {count} outputs, got {num_outputs or parts}"
        )
    bounds = itertools.pairwise([0, *itertools.accumulate(parts)])
    return tuple(_cut(b, x, {axis: slice(*pair)}) for pair in bounds)


@builds("Gather")
def gather(b: Builder, x: Value, given: Value, *, axis: int = 0) -> Any:
    (axis,), indices = axes_of([axis], rank_of(x)), constant_in(given, "indices")
    if indices.dtype.kind != "i":
        raise ValueError(f"indices must be integers, got {indices.dtype}")
    if isinstance(x, np.ndarray):
        return np.asarray(np.take(x, indices, axis), x.dtype)
    length, runs = shape_of(x)[axis], list[list[int]]()
    for index in indices.ravel().tolist():
        if length >= 0 and not -length <= index < length:
            raise ValueError(f"an index must be from {-length} to {length - 1}, got {index}")
        if runs and runs[-1][1] == index != 0:
            runs[-1][1] += 1
        else:
            runs.append([index, index + 1])
    if len(runs) > _MAX_SLICES:
        raise NotImplementedError(f"more than {_MAX_SLICES} runs of indices")
    parts = [_cut(b, x, {axis: slice(start, stop or _END)}) for start, stop in runs]
    picked = concat(b, *(parts or [_cut(b, x, {axis: slice(0, 0)})]), axis=axis)
    sizes = sizes_of(picked)
    return b.reshape(picked, [*sizes[:axis], *indices.shape, *sizes[axis + 1 :]])


@builds("Pad")
def pad(
    b: Builder,
    x: Value,
    given: Value | None = None,
    filling: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
    paddings: Sequence[int] = (),
    pads: Sequence[int] = (),
    value: float = 0,
) -> Any:
    if isinstance(given, np.ndarray) and given.shape[:-1] == (1,):  # ONNX Runtime's early form.
        given = given[0]
    cells = b.integers(pads or paddings if given is None else given, "pads")
    chosen = axes_of(range(rank_of(x)) if axes is None else b.integers(axes, "axes"), rank_of(x))
    if len(cells) != 2 * len(chosen):
        raise ValueError(f"pads must have {2 * len(chosen)} entries, got {cells}")
    if mode not in _PAD_MODES:
        raise NotImplementedError(f"the mode {mode!r}")
    sides = {axis: cells[at :: len(chosen)] for at, axis in enumerate(chosen)}
    for axis, (before, after) in sides.items():
        if 0 <= (length := shape_of(x)[axis]) < -before - after:
            raise ValueError(f"pads must not crop more than axis {axis} has, {length}, got {cells}")
    cuts = {
        axis: slice(max(-before, 0), after if after < 0 else _END)
        for axis, (before, after) in sides.items()
        if min(before, after) < 0
    }
    added = [max(side, 0) for axis in range(rank_of(x)) for side in sides.get(axis, (0, 0))]
    if mode == "constant" and filling is not None and shape_of(filling) != (0,):
        value = b.number(filling, "constant_value")
    # As in PyTorch: what wraps around is what is left, but a mirror also shows what is cut off.
    if cuts and mode == "wrap":
        x = _cut(b, x, cuts)
    if any(added):
        x = b.op("pad", x, paddings=added, mode=_PAD_MODES[mode], pad_value=value)
    return _cut(b, x, cuts) if cuts and mode != "wrap" else x
