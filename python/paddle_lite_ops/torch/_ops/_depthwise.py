"""Convolution by whichever library is the faster for the case."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_cudnn_enabled, _get_mkldnn_enabled, _is_tracing

from .. import _autocast, functional
from .._admission import admit
from .._arguments import PerAxis, Sizes, per_axis
from .._inference import present_sizes
from .._memory import FLOATS, Outline, is_channels_last
from .._notes import note
from .._operator import records_gradient
from .._serving import ORIGINALS
from .._signatures import remember, signature
from .._strides import convolves_to_row_major, row_major
from ._convolution import convolution, forward_call

_FILLS_A_GPU = 1 << 22  # Elements. Below that a call's cost is its launch, and PyTorch's is less.
_WIDE_ROW = 24  # Channels-first, the CPU kernel's vectors lie along the rows.
# By a call's signature: autocast's dtype, and the operator's last two arguments.
_known: dict[Any, tuple[Any, bool, tuple[Any, ...]]] = {}


class Slower(Exception):
    """A depthwise convolution that is better left to PyTorch."""


def _is_depthwise(weight: Any, groups: Any) -> bool:
    """Whether there are several groups, each with one input and one output."""
    if groups == 1 or not isinstance(weight, Tensor):
        return False
    # torch.jit.trace warns of a test on sizes, and what it traces is refused anyway.
    return bool(_is_tracing() or weight.shape[:2] == (groups, 1))


def _is_last(input: Tensor, weight: Tensor) -> bool:
    return input.ndim > 3 and (is_channels_last(input) or is_channels_last(weight))


@lru_cache(maxsize=4096)
def _has_kernel(
    shape: Sizes, window: Sizes, stride: Sizes, dilation: Sizes, dtype: Any, last: bool, gpu: int
) -> bool:
    """Whether a depthwise kernel takes the case. Any padding will do that makes room for the window."""
    padding = tuple(gap * (taps // 2) for gap, taps in zip(dilation, window, strict=True))
    call = forward_call((stride, padding, dilation, False, (), shape[1]), 2)
    outlines = Outline(shape, dtype, last), Outline((shape[1], 1, *window), dtype, False)
    return call.has_kernel("depthwise", [outline.to_core() for outline in outlines], gpu)


def _is_faster(input: Tensor, weight: Tensor, stride: Sizes, dilation: Sizes) -> bool:
    """docs/pytorch.md gives this rule in words. It adds no guard to a graph: either choice is right."""
    rank, shape, window = len(stride), present_sizes(input.shape), present_sizes(weight.shape[2:])
    if input.ndim != rank + 2 or weight.ndim != rank + 2:
        return False
    gpu = input.device.index if input.is_cuda else -1
    return _pays(input, weight, shape, window, stride, dilation) and _has_kernel(
        shape, window, stride, dilation, input.dtype, _is_last(input, weight), gpu
    )


def _pays(
    input: Tensor, weight: Tensor, shape: Sizes, window: Sizes, stride: Sizes, dilation: Sizes
) -> bool:
    rank = len(stride)
    last = _is_last(input, weight)
    if input.is_cuda and last and rank == 2 and max(dilation) == 1:
        return max(window) > 3 and math.prod(shape) >= 4 * _FILLS_A_GPU
    if input.is_cuda:
        return math.prod(shape) >= _FILLS_A_GPU
    # oneDNN, behind PyTorch, is at its best on plain 2-D windows of up to 3x3.
    is_common = rank == 2 and max(window) <= 3 and max(dilation) == 1
    is_wide = shape[-1] >= _WIDE_ROW
    if records_gradient((input, weight)):
        return not is_common or (is_wide and not (last and max(stride) > 1))
    return is_wide and not last and (rank == 1 or max(window) <= 5)


def _cast(dtype: Any, *tensors: Any) -> Any:
    return [x if x is None or dtype is None else _autocast.cast(x, dtype) for x in tensors]


def where_faster(rank: int) -> Callable[..., Any]:
    name = f"conv{rank}d"
    ours = getattr(functional, name).__wrapped__

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        options = stride, padding, dilation, groups
        settings = rank, _get_cudnn_enabled(), _get_mkldnn_enabled(), torch.get_num_threads()
        if known := _known.get(key := signature(settings, (input, weight, bias), options)):
            note(f"depthwise {name}")
            return convolution(*_cast(known[0], input, weight, bias), *known[1:])
        if not _is_depthwise(weight, groups):
            return ORIGINALS[name](input, weight, bias, *options)
        admit(input, "input", FLOATS)
        steps, gaps = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
        if not _is_faster(input, weight, steps, gaps):
            raise Slower
        note(f"depthwise {name}")
        if (dtype := _autocast.autocast_dtype(input.device)) is not None:
            admit(weight, "weight", FLOATS)
            input, weight = _cast(dtype, input, weight)
        out = ours(input, weight, bias, *options)
        last = _is_last(input, weight)
        if last and convolves_to_row_major(input, weight, steps, gaps, groups):
            return row_major(out)
        if key is not None and not isinstance(padding, str):
            cells = per_axis(padding, rank, "padding", 0)
            remember(_known, key, (dtype, last, (steps, cells, gaps, False, (0,) * rank, groups)))
        return out

    return conv
