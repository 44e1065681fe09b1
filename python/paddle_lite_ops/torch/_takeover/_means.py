"""Global average pooling that is written as a mean, as squeeze-and-excitation blocks have it.

PyTorch's gradient there is not channels-last, which makes it slow to add to the images' other one.
"""

from typing import Any

import torch
from torch import Tensor

from .._substitutes import substitute
from ._feeding import are_images
from ._pending import fewest_elements, is_watched

_reshaped = torch.ops.aten._unsafe_view.default


def _keeps_planes(dim: Any = None, keepdim: Any = False, *more: Any, **others: Any) -> bool | None:
    """`keepdim`, for the arguments of a mean over the last two of four axes."""
    if more or others or type(keepdim) is not bool or type(dim) not in (tuple, list):
        return None
    axes = sorted(axis + 4 * (axis < 0) if type(axis) is int else -1 for axis in dim)
    return keepdim if axes == [2, 3] else None


def mean(x: Any, args: list[Any], kwargs: Any) -> Tensor | None:
    """As x.mean(*args, **kwargs), or None if that is PyTorch's."""
    if type(x) is not Tensor or not x.requires_grad or x.numel() < fewest_elements(x):
        return None
    if not (are_images(x) and x.ndim == 4 and torch.is_grad_enabled()) or x.is_contiguous():
        return None
    if not x.is_contiguous(memory_format=torch.channels_last) or is_watched():
        return None
    if (keepdim := _keeps_planes(*args, **kwargs)) is None:
        return None
    out = substitute("adaptive_avg_pool2d", False, x, 1)
    # PyTorch's result is row-major, and no view.
    rows = _reshaped(out, out.shape[:2])
    return _reshaped(rows, out.shape) if keepdim else rows
