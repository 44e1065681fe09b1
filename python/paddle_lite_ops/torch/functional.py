"""Functions with the signatures, defaults and results of torch.nn.functional or torchvision.ops.

A tensor that our kernels cannot take goes to PyTorch, with one warning.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from . import _arguments, _autocast
from ._admission import admit
from ._arguments import PerAxis, is_batched, per_axis
from ._memory import FLOATS, NUMBERS, is_channels_last
from ._operator import records_gradient
from ._ops import _convolution, _norms, _pooling, _regions, _sampling
from ._serving import served

_Function = Callable[..., Any]
_OutputSize = int | Sequence[int | None]
_INDICES = (torch.int64, torch.int32)


def _max(input: Tensor, rank: int, with_indices: bool, window: tuple[Any, ...]) -> Any:
    batched = is_batched(input, rank)
    if batched:
        last = is_channels_last(input)
    else:
        input = input.unsqueeze(0)
        # Of all pooling without a batch, PyTorch keeps the channels last only in this one.
        last = rank == 3 and not window[5] and not input.is_contiguous()
        last = last and input.is_contiguous(memory_format=torch.channels_last_3d)
    with_offsets = records_gradient((input,))
    out, indices, _ = _pooling.max_pool(input, last, with_indices, with_offsets, window)
    if with_indices:
        return (out, indices) if batched else (out.squeeze(0), indices.squeeze(0))
    return out if batched else out.squeeze(0)


def _average(input: Tensor, rank: int, window: tuple[Any, ...]) -> Tensor:
    if rank == 3:
        input = _autocast.widened_on_cpu(input)
    if is_batched(input, rank):
        return _pooling.avg_pool(input, is_channels_last(input), window)
    return _pooling.avg_pool(input.unsqueeze(0), False, window).squeeze(0)


def _max_pool(rank: int, always_indices: bool = False) -> _Function:
    def max_pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        admit(input, "input", NUMBERS)
        with_indices = always_indices or bool(return_indices)
        if rank == 3 and not with_indices:
            input = _autocast.widened_on_cpu(input)
        if rank == 1 and not with_indices and input.is_cpu and not records_gradient((input,)):
            input = input.contiguous()  # PyTorch's result is, and its users may rely on that.
        window = _arguments.window(rank, kernel_size, stride, padding, dilation, bool(ceil_mode))
        return _max(input, rank, with_indices, window)

    return served(f"max_pool{rank}d" + "_with_indices" * always_indices, max_pool)


def _adaptive_max_pool(rank: int, always_indices: bool = False) -> _Function:
    def adaptive_max_pool(
        input: Tensor, output_size: _OutputSize, return_indices: bool = False
    ) -> Any:
        admit(input, "input", NUMBERS)
        is_batched(input, rank)
        if rank == 3:
            input = _autocast.widened_on_cpu(input)
        size = _arguments.adaptive_size(input, output_size, rank)
        with_indices = always_indices or bool(return_indices)
        return _max(input, rank, with_indices, (size, (), (), (), False, True))

    name = f"adaptive_max_pool{rank}d" + "_with_indices" * always_indices
    return served(name, adaptive_max_pool)


def _sliding_average(rank: int) -> _Function:
    def avg_pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        admit(input, "input", FLOATS)
        divisor = 0
        if divisor_override is not None:
            divisor = _arguments.integer(divisor_override, "divisor_override")
            if divisor == 0:
                raise ValueError("divisor_override must not be 0")
        window = _arguments.window(rank, kernel_size, stride, padding, 1, bool(ceil_mode))
        out = _average(input, rank, (*window, bool(count_include_pad), abs(divisor)))
        return out.neg_() if divisor < 0 else out

    return avg_pool


_AVERAGES = {rank: _sliding_average(rank) for rank in (1, 2, 3)}


def _avg_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    return _AVERAGES[1](input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _adaptive_avg_pool(rank: int) -> _Function:
    def adaptive_avg_pool(input: Tensor, output_size: _OutputSize) -> Tensor:
        admit(input, "input", FLOATS)
        if rank > 1 and (input.ndim == rank or input.ndim > rank + 2):
            size = _arguments.adaptive_size(input, output_size, rank)
            if size == (1,) * rank:  # PyTorch takes a mean then, with any axes before.
                leading, planes = input.shape[:-rank], input.shape[-rank:]
                flat = input.reshape(math.prod(leading), 1, *planes)
                return adaptive_avg_pool(flat, size).view(*leading, *size)
        is_batched(input, rank)
        size = _arguments.adaptive_size(input, output_size, rank)
        return _average(input, rank, (size, (), (), (), False, True, False, 0))

    return served(f"adaptive_avg_pool{rank}d", adaptive_avg_pool)


def _lp_pool(rank: int, max_pool: _Function) -> _Function:
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        admit(input, "input", FLOATS)
        if not isinstance(norm_type, Real | torch.SymFloat | torch.SymInt | Tensor):
            raise TypeError(f"norm_type must be a number, got {norm_type!r}")
        if not isinstance(norm_type, Tensor):
            norm_type = float(norm_type)
            if norm_type == 0:
                raise ValueError("norm_type must not be 0")
            if math.isinf(norm_type):
                sign = math.copysign(1, norm_type)
                return sign * max_pool(sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode)
        # Unlike pool2d's norm, PyTorch's takes no absolute values, and scales up a cut window.
        mean = _AVERAGES[rank](input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        total = mean * math.prod(per_axis(kernel_size, rank, "kernel_size"))
        # The root is infinitely steep at 0, where PyTorch's gradient is 0.
        return torch.where(total == 0, 0, total).pow(1 / norm_type)

    return served(f"lp_pool{rank}d", lp_pool)


def _max_unpool(rank: int) -> _Function:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        admit(input, "input", NUMBERS)
        if isinstance(indices, Tensor) and indices.dtype not in _INDICES:
            raise TypeError(f"indices must have the dtype int64 or int32, got {indices.dtype}")
        admit(indices, "indices", _INDICES)
        batched, input = is_batched(input, rank), _autocast.widened_on_cpu(input)
        if indices.shape != input.shape:
            raise ValueError(
                f"indices must have the shape of input, {list(input.shape)}, "
                f"got {list(indices.shape)}"
            )
        size = _arguments.unpooled_size(input, rank, kernel_size, stride, padding, output_size)
        if batched:
            last = rank > 1 and is_channels_last(input)
            return _pooling.max_unpool(input, indices, last, (size,))
        out = _pooling.max_unpool(input.unsqueeze(0), indices.unsqueeze(0), False, (size,))
        return out.squeeze(0)

    return served(f"max_unpool{rank}d", max_unpool)


def _convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    output_padding: PerAxis | None,
    groups: int,
    rank: int,
) -> Tensor:
    """With an output padding, the convolution is transposed."""
    admit(input, "input", FLOATS)
    admit(weight, "weight", FLOATS)
    if bias is not None:
        admit(bias, "bias", FLOATS)
    batched = is_batched(input, rank)
    if weight.ndim != rank + 2:
        raise ValueError(f"weight must have {rank + 2} axes, got the shape {list(weight.shape)}")
    if (dtype := _autocast.autocast_dtype(input.device)) is not None:
        input, weight = _autocast.cast(input, dtype), _autocast.cast(weight, dtype)
        bias = None if bias is None else _autocast.cast(bias, dtype)
    input = input if batched else input.unsqueeze(0)
    last = rank > 1 and (is_channels_last(input) or is_channels_last(weight))
    steps, gaps = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    if isinstance(padding, str) and output_padding is None:
        input, padding = _named_padding(input, weight, padding, steps, gaps)
    geometry = (
        steps,
        per_axis(padding, rank, "padding", 0),
        gaps,
        output_padding is not None,
        per_axis(0 if output_padding is None else output_padding, rank, "output_padding", 0),
        _arguments.integer(groups, "groups"),
    )
    out = _convolution.convolution(input, weight, bias, last, geometry)
    return out if batched else out.squeeze(0)


def _named_padding(
    input: Tensor, weight: Tensor, name: str, stride: Sequence[int], dilation: Sequence[int]
) -> tuple[Tensor, PerAxis]:
    """The padding of both sides. An odd cell is added to the input itself, at the end."""
    if name == "valid":
        return input, 0
    if name != "same":
        raise ValueError(f"padding must be 'same', 'valid' or integers, got {name!r}")
    if max(stride) > 1:
        raise ValueError(f"stride must be 1 with padding='same', got {stride}")
    totals = [gap * (int(size) - 1) for gap, size in zip(dilation, weight.shape[2:], strict=True)]
    odd = [cells for total in reversed(totals) for cells in (0, total % 2)]
    return torch.constant_pad_nd(input, odd) if any(odd) else input, [n // 2 for n in totals]


def _conv(rank: int) -> _Function:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        return _convolve(input, weight, bias, stride, padding, dilation, None, groups, rank)

    return served(f"conv{rank}d", conv)


def _conv_transpose(rank: int) -> _Function:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
    ) -> Tensor:
        extra = per_axis(output_padding, rank, "output_padding", 0)
        return _convolve(input, weight, bias, stride, padding, dilation, extra, groups, rank)

    return served(f"conv_transpose{rank}d", conv_transpose)


_RANKS = (1, 2, 3)
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, _RANKS)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = (
    _max_pool(rank, always_indices=True) for rank in _RANKS
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, _RANKS)
(
    adaptive_max_pool1d_with_indices,
    adaptive_max_pool2d_with_indices,
    adaptive_max_pool3d_with_indices,
) = (_adaptive_max_pool(rank, always_indices=True) for rank in _RANKS)
avg_pool1d = served("avg_pool1d", _avg_pool1d)
avg_pool2d = served("avg_pool2d", _AVERAGES[2])
avg_pool3d = served("avg_pool3d", _AVERAGES[3])
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, _RANKS)
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, _RANKS, (max_pool1d, max_pool2d, max_pool3d))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, _RANKS)
conv1d, conv2d, conv3d = map(_conv, _RANKS)
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, _RANKS)
fractional_max_pool2d, fractional_max_pool3d = (
    served(f"fractional_max_pool{rank}d", _regions.fractional(rank)) for rank in (2, 3)
)
fractional_max_pool2d_with_indices, fractional_max_pool3d_with_indices = (
    served(f"fractional_max_pool{rank}d_with_indices", _regions.fractional(rank, True))
    for rank in (2, 3)
)
roi_align = served("roi_align", _regions.roi_align)
roi_pool = served("roi_pool", _regions.roi_pool)
interpolate = served("interpolate", _sampling.interpolate)
pad = served("pad", _sampling.pad)
grid_sample = served("grid_sample", _sampling.grid_sample)
affine_grid = served("affine_grid", _sampling.affine_grid)
fused_norm = served("fused_norm", _norms.fused_norm)
fused_norm.__doc__ = """Batch, instance or group normalization, then a residual, an activation and max pooling.

The arguments are those of PyTorch's three functions. Only the norm "batch" takes running
statistics, and without them it uses the batch's. The activation is the name of one of PyTorch's:
relu, leaky_relu, relu6, silu, gelu or hardswish. There is pooling if kernel_size is given. The result
has the dtype and the memory format of the input, under autocast too.
"""

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
    "fused_norm",
    "grid_sample",
    "interpolate",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "pad",
    "roi_align",
    "roi_pool",
]
