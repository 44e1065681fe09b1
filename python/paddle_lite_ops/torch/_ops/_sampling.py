"""Resizing, padding and warping: from the arguments of torch.nn.functional to registered ops."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ...conventions._resizing import pytorch_filter
from .. import _autocast
from .._admission import Refusal, admit
from .._arguments import integer, size_of
from .._memory import DTYPE_NAMES, FLOATS, is_channels_last
from ._any_op import in_order, like, run

_RESIZED = FLOATS | {torch.uint8}
_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def _for_each_axis(value: Any, rank: int, name: str) -> Sequence[Any]:
    entries = value if isinstance(value, list | tuple) else [value] * rank
    if len(entries) != rank:
        raise ValueError(f"{name} must have an entry for each of {rank} axes, got {value!r}")
    return entries


def _scale(value: Any) -> float:
    if not isinstance(value, Real | torch.SymFloat | torch.SymInt | Tensor):
        raise TypeError(f"scale_factor must hold numbers, got {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"scale_factor must be positive and finite, got {value!r}")
    return float(value)


def _effective(
    scales: list[float], input: Tensor, sizes: Sequence[int], mode: str, antialias: bool
) -> list[float]:
    """Where a scale leaves a size as it is, or doubles it, some of PyTorch's kernels round it."""
    if all(scale.is_integer() for scale in scales):
        return scales
    pairs, whole = list(zip(input.shape[2:], sizes, strict=True)), list[int]()
    if input.is_cuda and mode.startswith("nearest"):
        whole = [1] if len(sizes) == 2 else []
    elif input.is_cuda:
        whole = [1] if not antialias and all(old == new for old, new in pairs) else []
    elif antialias or mode.endswith("linear"):
        whole = [1]
    elif mode == "nearest" and len(sizes) > 1:
        by_pixels = is_channels_last(input) and input.shape[1] > 3
        whole = [1, 2] if by_pixels or (len(sizes) == 2 and sum(sizes) <= 128) else []
    return [
        float(int(scale)) if int(scale) in whole and new == old * int(scale) else scale
        for scale, (old, new) in zip(scales, pairs, strict=True)
    ]


def _upsampling_operator(mode: str, rank: int, antialias: bool) -> str:
    name = f"upsample_{mode.replace('-', '_')}{rank}d" + "_aa" * antialias
    if mode == "area":
        return f"_adaptive_avg_pool{rank}d"
    return f"_{name}" if antialias or mode == "nearest-exact" else name


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    admit(input, "input", _RESIZED)
    if mode == "inter-area":
        raise Refusal("the mode inter-area")
    rank, attrs = input.ndim - 2, pytorch_filter(mode, align_corners, antialias)
    if not 1 <= rank <= 3 or _RANKS.get(mode, rank) != rank:
        axes = _RANKS[mode] + 2 if mode in _RANKS else "3 to 5"
        raise ValueError(
            f"input must have {axes} axes for {mode}, got the shape {list(input.shape)}"
        )
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor must be given")
    if size is not None:
        if recompute_scale_factor:
            raise ValueError("recompute_scale_factor does not go with size")
        sizes = [size_of(entry, "an entry of size") for entry in _for_each_axis(size, rank, "size")]
    else:
        scales = [_scale(entry) for entry in _for_each_axis(scale_factor, rank, "scale_factor")]
        sizes = [
            old * int(scale) if scale.is_integer() else torch.sym_int(old * scale)
            for old, scale in zip(input.shape[2:], scales, strict=True)
        ]
        if not recompute_scale_factor:
            attrs["scale"] = _effective(scales, input, sizes, mode, antialias)
    input = _autocast.widened_for(_upsampling_operator(mode, rank, bool(antialias)), input)
    attrs["float32_coordinates"] = input.dtype is not torch.float64
    last = is_channels_last(input) and rank != (3 if mode == "area" else 1)
    return in_order(run("resize", attrs, X=input, Like=like(sizes))[0], last)


def _cropped(tensor: Tensor, sides: Sequence[tuple[int, int]]) -> Tensor:
    for axis, (before, after) in enumerate(sides):
        if before < 0 or after < 0:
            start, length = max(-before, 0), tensor.shape[axis] + min(before, 0) + min(after, 0)
            if length < 0:
                raise ValueError(f"pad must not crop more than all of axis {axis}")
            tensor = tensor.narrow(axis, start, length)
    return tensor


def _check_border(input: Tensor, sides: Sequence[tuple[int, int]], rank: int, mode: str) -> None:
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise ValueError(
            f"pad must cover the 1 to 3 axes after the channels in the mode {mode!r}, got "
            f"{2 * rank} entries for the shape {list(input.shape)}"
        )
    for size, (before, after) in zip(input.shape[-rank:], sides[-rank:], strict=True):
        if mode != "replicate" and max(before, after) > size - int(mode == "reflect"):
            raise ValueError(
                f"pad must be {'below' if mode == 'reflect' else 'at most'} the size of its axis "
                f"in the mode {mode!r}, got {before} and {after} for {size}"
            )
        if size + before + after < 1:
            raise ValueError(f"pad must leave something of an axis of {size}")


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    admit(input, "input", DTYPE_NAMES)
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"mode must be constant, reflect, replicate or circular, got {mode!r}")
    if not isinstance(pad, list | tuple) or len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad must have 2 entries for each of the last few axes, got {pad!r}")
    cells, rank = [integer(entry, "an entry of pad") for entry in pad], len(pad) // 2
    sides = [(0, 0)] * (input.ndim - rank) + list(zip(cells[-2::-2], cells[::-2], strict=True))
    last = is_channels_last(input) and input.ndim in (4, 5)
    attrs: dict[str, Any] = {"paddings": [max(n, 0) for side in sides for n in side], "mode": mode}
    if mode == "constant" and not any(attrs["paddings"]):
        return _cropped(input, sides).clone()
    if mode == "constant":
        attrs["pad_value"] = 0 if value is None else float(value)
        return in_order(run("pad", attrs, X=_cropped(input, sides))[0], last)
    if value:
        raise ValueError(f"value does not go with the mode {mode!r}")
    _check_border(input, sides, rank, mode)
    if mode == "circular":
        (out,) = run("pad", attrs | {"row_major": True}, X=_cropped(input, sides))
        return in_order(out, False)
    kind = "reflection" if mode == "reflect" else "replication"
    last = last and input.is_cpu and input.ndim == rank + 2
    input = _autocast.widened_for(f"{kind}_pad{rank}d", input)
    (out,) = run("pad", attrs | {"row_major": not last}, X=input)
    return in_order(_cropped(out, sides), last)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    admit(input, "input", FLOATS)
    admit(grid, "grid", FLOATS)
    if input.is_cpu or input.dtype != grid.dtype:
        input, grid = (_autocast.widened_for("grid_sampler", each) for each in (input, grid))
    by_cudnn = (padding_mode, input.ndim) == ("zeros", 4) and bool(align_corners) and input.is_cuda
    by_cudnn = by_cudnn and torch.backends.cudnn.enabled and input.shape[1] <= 1024
    attrs = {
        "mode": mode,
        "padding_mode": padding_mode,
        "align_corners": bool(align_corners),
        # Of PyTorch's bilinear kernels, only these two multiply what lies outside.
        "nan_policy": "propagate"
        if mode == "bicubic" or by_cudnn or (input.is_cpu and input.ndim == 4)
        else "ignore",
    }
    return in_order(run("grid_sampler", attrs, X=input, Grid=grid)[0], False)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    admit(theta, "theta", FLOATS)
    if not isinstance(size, list | tuple):
        raise TypeError(f"size must be the shape of a batch of images, got {size!r}")
    sizes = [size_of(entry, "an entry of size") for entry in size]
    if len(sizes) not in (4, 5) or any(entry < 1 for entry in sizes):
        raise ValueError(f"size must have 4 or 5 positive entries, got {size!r}")
    if theta.ndim != 3 or theta.shape[0] != sizes[0]:
        raise ValueError(f"theta must hold {sizes[0]} matrices, got the shape {list(theta.shape)}")
    attrs = {"align_corners": bool(align_corners)}
    (grid,) = run("affine_grid", attrs, Theta=theta, Like=like(sizes[2:]))
    lower = _autocast.autocast_dtype(theta.device)
    return grid if lower is None else _autocast.cast(grid, lower)
