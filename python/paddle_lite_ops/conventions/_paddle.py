from typing import Any

from ._resizing import PADDLE
from ._translation import (
    Attrs,
    adaptive,
    choice,
    integers,
    paired_paddings,
    ranked,
    sliding,
    translate,
    unpooled_size,
    with_both_names,
)

_RULES = {"keep_last_window": True, "nan_policy": "ignore"}
_FORMATS = [("NCL", "NLC"), ("NCHW", "NHWC"), ("NCDHW", "NDHWC")]


def _layout(rank: int, data_format: str | None) -> Attrs:
    first, last = _FORMATS[rank - 1]
    return {
        "data_format": choice(
            "data_format", data_format or first, {first: first, last: last, "AnyLayout": first}
        )
    }


def _padding(rank: int, padding: Any, data_format: str | None) -> Attrs:
    layout = _layout(rank, data_format)
    if isinstance(padding, str):
        return layout | {
            "padding_algorithm": choice("padding", padding, {"SAME": "SAME", "VALID": "VALID"})
        }
    if isinstance(padding, list | tuple) and padding and isinstance(padding[0], list | tuple):
        return layout | {
            "paddings": paired_paddings("padding", padding, rank, layout["data_format"][-1] == "C")
        }
    return layout | {"paddings": integers("padding", padding, rank, 2 * rank)}


def _window(
    rank: int, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, data_format: str | None
) -> Attrs:
    attrs = sliding(rank, kernel_size, stride) | _padding(rank, padding, data_format)
    return _checked(attrs | _RULES | {"ceil_mode": ceil_mode})


def _may_miscount(attrs: Attrs) -> bool:
    if attrs.get("global_pooling") or attrs.get("adaptive"):
        return False
    algorithm = attrs.get("padding_algorithm", "EXPLICIT")
    if algorithm == "SAME":
        return any(
            k > 1 and (s > 1 or k % 2 == 0)
            for k, s in zip(attrs["ksize"], attrs["strides"], strict=True)
        )
    if algorithm == "VALID" or len(attrs["paddings"]) == len(attrs["ksize"]):
        return False
    sides = zip(attrs["paddings"][::2], attrs["paddings"][1::2], strict=True)
    return any(after > before or (after < before and attrs["ceil_mode"]) for before, after in sides)


def _checked(attrs: Attrs) -> Attrs:
    if attrs["ceil_mode"] and attrs.get("padding_algorithm", "EXPLICIT") != "EXPLICIT":
        raise NotImplementedError("ceil_mode needs explicit padding")
    if attrs.get("pooling_type") == "avg" and not attrs["exclusive"] and _may_miscount(attrs):
        raise NotImplementedError(
            "with exclusive=False Paddle counts the padding before an axis on both of its sides, "
            "which cannot be reproduced where the sides may differ; give equal paddings"
        )
    return attrs


def _max(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    window = _window(rank, kernel_size, stride, padding, ceil_mode, data_format)
    return window | {"pooling_type": "max", "with_index": return_mask}


def _avg(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: int | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    window = _window(rank, kernel_size, stride, padding, ceil_mode, data_format)
    padded = window.get("padding_algorithm") == "SAME" or any(window.get("paddings", ()))
    if divisor_override is not None and (ceil_mode or (exclusive and padded)):
        raise NotImplementedError(
            "Paddle multiplies the average by the window's size over divisor_override, which is no "
            "fixed divisor where windows are cut short"
        )
    divisor = {"exclusive": exclusive, "divisor_override": divisor_override or 0}
    return _checked(window | divisor | {"pooling_type": "avg"})


def _lp(
    rank: int,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    window = _window(rank, kernel_size, stride, padding, ceil_mode, data_format)
    if norm_type == float("inf"):
        return window | {"pooling_type": "max"}
    return window | {"pooling_type": "lp", "norm_type": norm_type}


def _adaptive_max(
    rank: int, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Attrs:
    return adaptive(rank, output_size) | {
        "pooling_type": "max",
        "nan_policy": "ignore",
        "with_index": return_mask,
    }


def _adaptive_avg(
    rank: int, output_size: Any, data_format: str | None = None, name: str | None = None
) -> Attrs:
    return adaptive(rank, output_size) | _layout(rank, data_format) | {"pooling_type": "avg"}


def _unpool(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str | None = None,
    output_size: Any = None,
    name: str | None = None,
) -> Attrs:
    paddings = {"paddings": integers("padding", padding, rank)} | _layout(rank, data_format)
    return sliding(rank, kernel_size, stride) | paddings | unpooled_size(rank, output_size)


def _operator(
    rank: int,
    with_index: bool,
    ksize: Any = None,
    pooling_type: str = "max",
    strides: Any = 1,
    paddings: Any = 0,
    global_pooling: bool = False,
    adaptive: bool = False,
    exclusive: bool = True,
    ceil_mode: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str | None = None,
    use_cudnn: bool = False,
    use_mkldnn: bool = False,
) -> Attrs:
    if ksize is None and not global_pooling:
        raise TypeError("ksize is required")
    algorithms = {name: name for name in ("EXPLICIT", "SAME", "VALID")}
    attrs = {
        "pooling_type": choice("pooling_type", pooling_type, {"max": "max", "avg": "avg"}),
        "ksize": None if global_pooling else integers("ksize", ksize, rank),
        "strides": integers("strides", strides, rank),
        "paddings": integers("paddings", paddings, rank, 2 * rank),
        "padding_algorithm": choice("padding_algorithm", padding_algorithm, algorithms),
        "global_pooling": global_pooling,
        "adaptive": adaptive,
        "exclusive": exclusive,
        "ceil_mode": ceil_mode,
        "with_index": with_index,
    }
    return _checked(attrs | _RULES | _layout(rank, data_format))


_OPS = with_both_names(
    ("max_pool{}d", "MaxPool{}D", _max),
    ("avg_pool{}d", "AvgPool{}D", _avg),
    ("lp_pool{}d", "LPPool{}D", _lp),
    ("adaptive_max_pool{}d", "AdaptiveMaxPool{}D", _adaptive_max),
    ("adaptive_avg_pool{}d", "AdaptiveAvgPool{}D", _adaptive_avg),
    ("max_unpool{}d", "MaxUnPool{}D", _unpool),
)
_OPS |= ranked("pool{}d", _operator, False) | ranked("max_pool{}d_with_index", _operator, True)
_OPS |= PADDLE


def paddle(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """A function of `paddle.nn.functional`, a layer of `paddle.nn`, or an operator such as pool2d."""
    return translate("paddle", _OPS, op, with_index, parameters)
