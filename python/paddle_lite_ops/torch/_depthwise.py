"""Convolution by whichever library is the faster for the case."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import functional
from ._admission import admit
from ._arguments import PerAxis, Sizes, per_axis
from ._memory import FLOATS, is_channels_last
from ._operator import records_gradient
from ._serving import ORIGINALS, served

_FILLS_A_GPU = 1 << 22  # Elements. Below that a call's cost is its launch, and PyTorch's is less.
_WIDE_ROW = 24  # Channels-first, the CPU kernel's vectors lie along the rows.


def is_depthwise(weight: Any, groups: Any) -> bool:
    """Whether there are several groups, each with one input and one output."""
    return bool(groups != 1 and isinstance(weight, Tensor) and weight.shape[:2] == (groups, 1))


def _is_faster(input: Tensor, weight: Tensor, stride: Sizes, dilation: Sizes) -> bool:
    """docs/pytorch.md gives this rule in words."""
    rank, window = len(stride), weight.shape[2:]
    if input.ndim != rank + 2 or weight.ndim != rank + 2 or input.dtype == torch.float64:
        return False
    # Beyond these, the depthwise kernels decline.
    if max(stride) > 2 or (max(stride) == 2 and (max(dilation) > 1 or max(window) > 7)):
        return False
    if any(taps > 2 * size + 16 for taps, size in zip(window, input.shape[2:], strict=True)):
        return False
    last = rank > 1 and (is_channels_last(input) or is_channels_last(weight))
    if input.is_cuda and last and rank == 2 and max(dilation) == 1:
        return bool(max(window) > 3 and input.numel() >= 4 * _FILLS_A_GPU)
    if input.is_cuda:
        return bool(input.numel() >= _FILLS_A_GPU)
    # oneDNN, behind PyTorch, is at its best on plain 2-D windows of up to 3x3.
    is_common = rank == 2 and max(window) <= 3 and max(dilation) == 1
    is_wide = bool(input.shape[-1] >= _WIDE_ROW)
    if records_gradient((input, weight)):
        return not is_common or (is_wide and not (last and max(stride) == 2))
    return is_wide and not last and (rank == 1 or max(window) <= 5)


def _where_faster(rank: int) -> Callable[..., Any]:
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
        chosen = ORIGINALS[name]
        if is_depthwise(weight, groups):
            admit(input, "input", FLOATS)
            steps, gaps = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
            if _is_faster(input, weight, steps, gaps):
                chosen = ours
        return chosen(input, weight, bias, stride, padding, dilation, groups)

    return served(name, conv, key=f"depthwise_{name}")


CONVOLUTIONS = {rank: _where_faster(rank) for rank in (1, 2, 3)}
