from functools import partial
from typing import Any

from ._resizing import ONNX
from ._translation import Attrs, Translation, choice, integers, translate

_AUTO_PAD = {
    "NOTSET": "EXPLICIT",
    "VALID": "VALID",
    "SAME_UPPER": "SAME",
    "SAME_LOWER": "SAME_LOWER",
}


def _unpool(kernel_shape: Any, strides: Any = 1, pads: Any = 0) -> Attrs:
    ksize = integers("kernel_shape", kernel_shape)
    rank = len(ksize)
    if isinstance(kernel_shape, int) or not 1 <= rank <= 3:
        raise ValueError(f"kernel_shape must be a list of 1 to 3 sizes, got {kernel_shape!r}")
    sides = integers("pads", pads, 2 * rank)  # All the beginnings, then all the ends.
    return {
        "ksize": ksize,
        "strides": integers("strides", strides, rank),
        "paddings": [side for axis in range(rank) for side in sides[axis::rank]],
    }


def _window(
    kernel_shape: Any, strides: Any, pads: Any, dilations: Any, auto_pad: Any, ceil_mode: int
) -> Attrs:
    attrs = _unpool(kernel_shape, strides, pads)
    return attrs | {
        "dilations": integers("dilations", dilations, len(attrs["ksize"])),
        "padding_algorithm": choice("auto_pad", auto_pad, _AUTO_PAD),
        "ceil_mode": bool(ceil_mode),
    }


def _max(
    kernel_shape: Any,
    strides: Any = 1,
    pads: Any = 0,
    dilations: Any = 1,
    auto_pad: Any = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Attrs:
    window = _window(kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    return window | {"pooling_type": "max", "mask_dtype": "int64"}


def _average(
    kernel_shape: Any,
    strides: Any = 1,
    pads: Any = 0,
    dilations: Any = 1,
    auto_pad: Any = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Attrs:
    window = _window(kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    return window | {"pooling_type": "avg", "exclusive": not count_include_pad}


def _lp(
    kernel_shape: Any,
    strides: Any = 1,
    pads: Any = 0,
    dilations: Any = 1,
    auto_pad: Any = "NOTSET",
    ceil_mode: int = 0,
    p: float = 2,
) -> Attrs:
    window = _window(kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    return window | {"pooling_type": "lp", "norm_type": p}


def _global(pooling_type: str) -> Attrs:
    return {"pooling_type": pooling_type, "global_pooling": True, "mask_dtype": "int64"}


def _global_lp(p: float = 2) -> Attrs:
    return _global("lp") | {"norm_type": p}


_OPS: dict[str, Translation] = {
    "MaxPool": _max,
    "AveragePool": _average,
    "LpPool": _lp,
    "GlobalMaxPool": partial(_global, "max"),
    "GlobalAveragePool": partial(_global, "avg"),
    "GlobalLpPool": _global_lp,
    "MaxUnpool": _unpool,
    **ONNX,
}


def onnx(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """An ONNX pooling operator, MaxUnpool, Resize or Upsample.

    Indices need `convert_mask`, which takes storage_order. Resize's inputs are keywords here, and
    opset 10's is Upsample.
    """
    return translate("onnx", _OPS, op, with_index, parameters)
