from typing import Any

from ._resizing import PYTORCH
from ._translation import (
    Attrs,
    adaptive,
    integers,
    sliding,
    translate,
    unpooled_size,
    with_both_names,
)


def _max(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Attrs:
    return sliding(rank, kernel_size, stride) | {
        "pooling_type": "max",
        "paddings": integers("padding", padding, rank),
        "dilations": integers("dilation", dilation, rank),
        "ceil_mode": ceil_mode,
        "mask_dtype": "int64",
        "with_index": return_indices,
    }


def _avg(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Attrs:
    if divisor_override == 0:
        raise ValueError("divisor_override must not be 0")
    return sliding(rank, kernel_size, stride) | {
        "pooling_type": "avg",
        "paddings": integers("padding", padding, rank),
        "ceil_mode": ceil_mode,
        "exclusive": not count_include_pad,
        "divisor_override": divisor_override or 0,
    }


def _lp(
    rank: int, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Attrs:
    if norm_type == float("inf"):
        raise NotImplementedError("norm_type must be finite; use max pooling")
    if ceil_mode:
        raise NotImplementedError(
            "with ceil_mode PyTorch scales up the windows that overhang, which is no norm"
        )
    return sliding(rank, kernel_size, stride) | {"pooling_type": "lp", "norm_type": norm_type}


def _adaptive_max(rank: int, output_size: Any, return_indices: bool = False) -> Attrs:
    return adaptive(rank, output_size) | {
        "pooling_type": "max",
        "mask_dtype": "int64",
        "with_index": return_indices,
    }


def _adaptive_avg(rank: int, output_size: Any) -> Attrs:
    return adaptive(rank, output_size) | {"pooling_type": "avg"}


def _unpool(
    rank: int, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Attrs:
    paddings = {"paddings": integers("padding", padding, rank)}
    return sliding(rank, kernel_size, stride) | paddings | unpooled_size(rank, output_size)


_OPS = PYTORCH | with_both_names(
    ("max_pool{}d", "MaxPool{}d", _max),
    ("avg_pool{}d", "AvgPool{}d", _avg),
    ("lp_pool{}d", "LPPool{}d", _lp),
    ("adaptive_max_pool{}d", "AdaptiveMaxPool{}d", _adaptive_max),
    ("adaptive_avg_pool{}d", "AdaptiveAvgPool{}d", _adaptive_avg),
    ("max_unpool{}d", "MaxUnpool{}d", _unpool),
)


def pytorch(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """A pooling, unpooling or resizing function of `torch.nn.functional`, or a module of `torch.nn`."""
    return translate("pytorch", _OPS, op, with_index, parameters)
