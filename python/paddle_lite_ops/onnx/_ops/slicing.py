"""Builders that cut and pad, by constants or by sizes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._builder import Builder, Value, axes_of, builds, rank_of, shape_of
from .._sizes import Size, calculate, clamp, is_natural, sizes_of
from .shapes import concat

END = 2**63 - 1
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}
_Sides = dict[int, Sequence[Any]]  # By axis, the cells at its start and at its end.


def _has_sizes(*numbers: object) -> bool:
    return any(isinstance(number, Size) for number in numbers)


def _cells(x: Value, sides: _Sides) -> list[Any]:
    return [side for axis in range(rank_of(x)) for side in sides.get(axis, (0, 0))]


def cut(b: Builder, x: Value, cuts: dict[int, slice]) -> Any:
    """By axis, each with a constant start and stop."""
    if isinstance(x, np.ndarray):
        return x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]
    return b.op(
        "strided_slice",
        x,
        axes=list(cuts),
        starts=[one.start for one in cuts.values()],
        ends=[one.stop for one in cuts.values()],
        strides=[1 if one.step is None else one.step for one in cuts.values()],
    )


def crop(b: Builder, x: Value, sides: _Sides) -> Any:
    if _has_sizes(*_cells(x, sides)):
        return b.op("crop_by", x, b.sized(_cells(x, sides)))
    cuts = {
        axis: slice(first, -last or END) for axis, (first, last) in sides.items() if first or last
    }
    return cut(b, x, cuts) if cuts else x


def extend(b: Builder, x: Value, sides: _Sides, mode: str = "constant", value: float = 0) -> Any:
    cells = _cells(x, sides)
    if _has_sizes(*cells):
        return b.op("pad_by", x, b.sized(cells), mode=mode, pad_value=value)
    return b.op("pad", x, paddings=cells, mode=mode, pad_value=value) if any(cells) else x


def _cut_backwards(b: Builder, x: Value, axis: int, one: slice) -> Any:
    """For negative bounds and step. ONNX moves a start before the first element up to it."""
    length, reach = shape_of(x)[axis], min(-one.start, -one.stop) - 1
    if length >= 0:
        return cut(b, x, {axis: slice(0, 1) if length <= reach else one})
    # The first element if both bounds lie before it, where Python's rule gives none; else nothing.
    first = cut(b, x, {axis: slice(-reach, 1)})
    return concat(b, cut(b, x, {axis: one}), first, axis=axis)


def _left_out(one: slice, length: Any) -> tuple[Any, Any]:
    """The cells before and after the range that a slice steps through."""

    def within(bound: Any, least: int, most: Any) -> Any:
        bound = bound if isinstance(bound, Size) else clamp(bound, -(2**62), 2**62)
        return clamp(bound + calculate("less", bound, 0) * length, least, most)

    if one.step > 0:
        first, end = within(one.start, 0, length), within(one.stop, 0, length)
    else:
        first, end = within(one.stop, -1, length - 1) + 1, within(one.start, 0, length - 1) + 1
    return first, length - calculate("max", first, end)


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
            lists[name] = b.entries(given, name, sizes=name in ("starts", "ends"))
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
    sides: _Sides = {}
    for axis, one in list(cuts.items()):
        if _has_sizes(one.start, one.stop):
            sides[axis] = _left_out(cuts.pop(axis), sizes_of(x)[axis])
            if one.step != 1:
                cuts[axis] = slice(0, END, one.step) if one.step > 0 else slice(-1, -END, one.step)
        elif one.step < 0 and max(one.start, one.stop) < -1:
            x = _cut_backwards(b, x, axis, cuts.pop(axis))
    x = crop(b, x, sides)
    return cut(b, x, cuts) if cuts else x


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
    length = sizes_of(x)[axis]
    parts: list[Any] = list(split) if given is None else b.entries(given, "split", sizes=True)
    if not parts:
        each = (length + (count - 1)) // count
        parts = [each] * (count - 1) + [
            each if num_outputs is None else length - each * (count - 1)
        ]
    is_known = not _has_sizes(length, *parts)
    if (
        len(parts) != count
        or num_outputs not in (None, count)
        or any(not isinstance(part, Size) and part < 0 for part in parts)
        or (is_known and sum(parts) != length)
    ):
        if not split and given is None and num_outputs is None:
            raise ValueError(f"it must split {length} into {count} equal parts")
        raise ValueError(
            f"it must split {length} into its {count} outputs, got {num_outputs or parts}"
        )
    bounds = list(itertools.pairwise([0, *itertools.accumulate(parts)]))
    if is_known:
        return tuple(cut(b, x, {axis: slice(*pair)}) for pair in bounds)
    length = calculate("same", length, bounds[-1][1])
    return tuple(crop(b, x, {axis: (first, length - end)}) for first, end in bounds)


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
    cells = list(pads or paddings) if given is None else b.entries(given, "pads", sizes=True)
    chosen = axes_of(range(rank_of(x)) if axes is None else b.integers(axes, "axes"), rank_of(x))
    if len(cells) != 2 * len(chosen):
        raise ValueError(f"pads must have {2 * len(chosen)} entries, got {cells}")
    if mode not in _PAD_MODES:
        raise NotImplementedError(f"the mode {mode!r}")
    sides = {axis: cells[at :: len(chosen)] for at, axis in enumerate(chosen)}
    for axis, pair in sides.items():
        if not _has_sizes(*pair) and 0 <= (length := shape_of(x)[axis]) < -sum(pair):
            raise ValueError(f"pads must not crop more than axis {axis} has, {length}, got {cells}")
    added: _Sides = {
        axis: [calculate("max", side, 0) for side in pair] for axis, pair in sides.items()
    }
    taken: _Sides = {
        axis: [0 if is_natural(side) else calculate("max", 0 - side, 0) for side in pair]
        for axis, pair in sides.items()
    }
    if mode != "constant":
        value = 0
    elif filling is not None and shape_of(filling) != (0,):
        value = b.number(filling, "constant_value")
    # As in PyTorch: what wraps around is what is left, but a mirror also shows what is cut off.
    if mode == "wrap":
        return extend(b, crop(b, x, taken), added, _PAD_MODES[mode])
    return crop(b, extend(b, x, added, _PAD_MODES[mode], value), taken)
