"""Dense 3x3 convolutions on the CPU, where Winograd's kernel is faster than PyTorch's."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..._registry._registry import forcing
from .. import _autocast
from .._admission import Refusal, admit
from .._arguments import Sizes, per_axis
from .._inference import present_sizes
from .._memory import Outline, dense, is_channels_last
from .._notes import note
from .._operator import records_gradient
from .._ops._convolution import convolution, forward_call
from .._signatures import remember, signature
from .._storage import ORDINARY_TYPES, MissingMemory
from .._strides import convolves_to_row_major
from ._pending import is_ordinary, is_watched

# Below so many products for each thread, our call's cost outweighs the gain. They are counted for an
# input as large as the result.
FEWEST_PRODUCTS = 1 << 24
_FLOAT32 = frozenset([torch.float32])
Geometry = tuple[Any, ...]
_known: dict[Any, tuple[Any, ...]] = {}


@lru_cache(maxsize=4096)
def _is_winograds(shape: Sizes, filter: Sizes, geometry: Geometry) -> bool:
    outlines = [Outline(sizes, torch.float32, False).to_core() for sizes in (shape, filter)]
    return any(
        name.startswith("winograd") for name in forward_call(geometry, 2).kernels_for(outlines, -1)
    )


def suits(weight: Any) -> bool:
    """As far as the filter alone tells."""
    if not isinstance(weight, Tensor) or not weight.is_cpu or weight.dtype is not torch.float32:
        return False
    return weight.ndim in (4, 5) and present_sizes(weight.shape[-2:]) == (3, 3)


def is_small(shape: Sizes, filter: Sizes, extra: int = 0) -> bool:
    """For a call whose own cost is that of so many more threads."""
    fewest = FEWEST_PRODUCTS * (max(torch.get_num_threads(), 2) + extra)
    return math.prod(shape) * math.prod(filter) < fewest * filter[1]


def may_pay(input: Any, weight: Any) -> bool:
    """A quick test, which most of the calls that are PyTorch's fail."""
    if type(input) is not Tensor or not input.is_cpu or type(weight) not in ORDINARY_TYPES:
        return False
    if weight.ndim < 4 or weight.is_nested or input.is_nested:
        return False
    filter = weight.shape
    return bool(filter[-1] == 3 and not is_small(input.shape, filter))


def _is_usual(option: Any) -> bool:
    """PyTorch refuses some values that we would take for integers, such as True."""
    if isinstance(option, list | tuple):
        return all(type(each) is int for each in option)
    return type(option) in (int, str)


def geometry_if_ours(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Geometry | None:
    """For the arguments of conv2d or conv3d. It adds no guard to a graph: either choice is right."""
    if type(groups) is not int or groups != 1 or not suits(weight):
        return None
    if forcing.blocks or _autocast.autocast_dtype(weight.device) is not None:
        return None
    window = present_sizes(weight.shape)
    rank, tensors = weight.ndim - 2, (input, weight) if bias is None else (input, weight, bias)
    # PyTorch's own function has the error for bad arguments.
    try:
        for tensor in tensors:
            admit(tensor, "input", _FLOAT32)
        shape = present_sizes(input.shape)
        if is_small(shape, window):
            return None
        if not all(tensor.is_cpu for tensor in tensors) or len(shape) != rank + 2:
            return None
        if not all(map(_is_usual, (stride, padding, dilation))):
            return None
        if bias is not None and present_sizes(bias.shape) != window[:1]:
            return None
        gaps = per_axis(dilation, rank, "dilation")
        if padding == "same" and window[2] % 2:
            padding = [gap * (taps // 2) for gap, taps in zip(gaps, window[2:], strict=True)]
        cells = per_axis(0 if padding == "valid" else padding, rank, "padding", 0)
        geometry = per_axis(stride, rank, "stride"), cells, gaps, False, (0,) * rank, 1
        return geometry if _is_winograds(shape, window, geometry) else None
    except (Refusal, MissingMemory, TypeError, ValueError):
        return None


def _gives_channels_last(geometry: Geometry, input: Tensor, weight: Tensor) -> bool:
    last = is_channels_last(input) or is_channels_last(weight)
    return last and not convolves_to_row_major(input, weight, geometry[0], geometry[2], groups=1)


def _run(
    geometry: Geometry, last: bool, input: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    note(f"3x3 conv{input.ndim - 2}d")
    # PyTorch gives the filter's gradient that order too, and we give it the filter's.
    if records_gradient((weight,)):
        weight = dense(weight, last)
    out: Tensor = convolution(input, weight, bias, last, geometry)
    return out


def run(geometry: Geometry, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _run(geometry, _gives_channels_last(geometry, input, weight), input, weight, bias)


def _decide(input: Any, weight: Any, bias: Any, *options: Any) -> tuple[Any, ...]:
    """The geometry and the result's order; nothing if the call is PyTorch's."""
    if not all(is_ordinary(each) for each in (input, weight, *([] if bias is None else [bias]))):
        return ()
    geometry = None if is_watched() else geometry_if_ours(input, weight, bias, *options)
    return (geometry, _gives_channels_last(geometry, input, weight)) if geometry else ()


def convolve(input: Any, weight: Any, bias: Any, *options: Any) -> Tensor | None:
    """In eager mode; None if the call is PyTorch's."""
    if forcing.blocks:
        return None
    settings = FEWEST_PRODUCTS, torch.get_num_threads(), torch._C._get_mkldnn_enabled()
    key = signature(settings, (input, weight, bias), options)
    if (known := _known.get(key)) is None:
        remember(_known, key, known := _decide(input, weight, bias, *options))
    return _run(known[0], known[1], input, weight, bias) if known else None


def standing_in(rank: int, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    def conv(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: Any = 1,
    ) -> Any:
        arguments = input, weight, bias, stride, padding, dilation, groups
        may_be_ours = may_pay(input, weight) and input.ndim == rank + 2
        out = convolve(*arguments) if may_be_ours else None
        return otherwise(*arguments) if out is None else out

    return conv
