"""Caffe, darknet, SINGA and Aidge, which have few pooling ops each."""

from functools import partial
from typing import Any

from ._resizing import DARKNET
from ._translation import Attrs, Translation, choice, integers, ranked, sliding, translate


def _caffe_pooling(
    pool: str | int = "MAX",
    kernel_size: int | None = None,
    kernel_h: int | None = None,
    kernel_w: int | None = None,
    stride: int | None = None,
    stride_h: int | None = None,
    stride_w: int | None = None,
    pad: int | None = None,
    pad_h: int | None = None,
    pad_w: int | None = None,
    global_pooling: bool = False,
    round_mode: str | int = "CEIL",
    engine: object = None,
) -> Attrs:
    def pair(name: str, both: Any, height: Any, width: Any, default: int | None) -> list[int]:
        stem = name.removesuffix("_size")
        if height is None and width is None and (both is not None or default is not None):
            return integers(name, default if both is None else both, 2)
        if both is not None or height is None or width is None:
            raise ValueError(f"give either {name}, or both {stem}_h and {stem}_w")
        return integers(name, [height, width], 2)

    types = {"MAX": "max", "AVE": "avg", "STOCHASTIC": None, 0: "max", 1: "avg", 2: None}
    attrs = {
        "pooling_type": choice("pool", pool, types),
        "exclusive": False,
        "nan_policy": "ignore",
    }
    if attrs["pooling_type"] is None:
        if global_pooling or pad or pad_h or pad_w or round_mode not in ("CEIL", 0):
            raise NotImplementedError("STOCHASTIC takes only a window and its strides")
        return {
            "ksize": pair("kernel_size", kernel_size, kernel_h, kernel_w, None),
            "strides": pair("stride", stride, stride_h, stride_w, 1),
        }
    if global_pooling:
        return attrs | {"global_pooling": True}
    paddings = pair("pad", pad, pad_h, pad_w, 0)
    return attrs | {
        "ksize": pair("kernel_size", kernel_size, kernel_h, kernel_w, None),
        "strides": pair("stride", stride, stride_h, stride_w, 1),
        "paddings": paddings,
        "ceil_mode": choice(
            "round_mode", round_mode, {"CEIL": True, "FLOOR": False, 0: True, 1: False}
        ),
        # Caffe looks for a window to drop only if some axis is padded, and then on both.
        "keep_last_window": not any(paddings),
    }


def caffe(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """The layer Pooling, with the fields of its pooling_param.

    STOCHASTIC gives the attributes for `ops.stochastic_pool2d`.
    """
    return translate("caffe", {"Pooling": _caffe_pooling}, op, with_index, parameters)


def _darknet_pool(
    pooling_type: str,
    size: int | None = None,
    stride: int = 1,
    stride_x: int | None = None,
    stride_y: int | None = None,
    padding: int | None = None,
    maxpool_depth: int = 0,
    out_channels: int = 1,
    antialiasing: int = 0,
) -> Attrs:
    if antialiasing:
        raise NotImplementedError("antialiasing takes several ops; use layers.darknet_maxpool")
    if maxpool_depth and pooling_type == "max":
        return {"out_channels": out_channels}
    ksize = integers("size", stride if size is None else size, 2)
    total = ksize[0] - 1 if padding is None else integers("padding", padding, 1)[0]
    return {
        "pooling_type": pooling_type,
        "ksize": ksize,
        "strides": integers(
            "stride", [stride if each is None else each for each in (stride_y, stride_x)], 2
        ),
        "paddings": [total // 2, total - total // 2] * 2,
        "nan_policy": "ignore",
    }


def _global_average() -> Attrs:
    return {"pooling_type": "avg", "global_pooling": True}


_DARKNET: dict[str, Translation] = {
    **dict.fromkeys(["maxpool", "max"], partial(_darknet_pool, "max")),
    **dict.fromkeys(["local_avgpool", "local_avg"], partial(_darknet_pool, "avg")),
    **dict.fromkeys(["avgpool", "avg"], _global_average),
    **DARKNET,
}


def darknet(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """The sections maxpool, local_avgpool, avgpool and upsample of a .cfg file.

    With maxpool_depth the attributes are for `ops.depth_max_pool`.
    """
    return translate("darknet", _DARKNET, op, with_index, parameters)


def _singa_pool(
    rank: int,
    is_max: bool,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    pad_mode: str = "NOTSET",
) -> Attrs:
    if pad_mode != "NOTSET":
        raise NotImplementedError(f"pad_mode must be 'NOTSET', got {pad_mode!r}; give padding")
    return sliding(rank, kernel_size, stride) | {
        "pooling_type": "max" if is_max else "avg",
        "paddings": integers("padding", padding, rank),
    }


def _singa_pooling_2d(
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    is_max: bool = True,
    pad_mode: str = "NOTSET",
) -> Attrs:
    return _singa_pool(2, is_max, kernel_size, stride, padding, pad_mode)


_SINGA: dict[str, Translation] = {"Pooling2d": _singa_pooling_2d} | {
    f"{word}Pool{rank}d": partial(_singa_pool, rank, word == "Max")
    for word in ("Max", "Avg")
    for rank in (1, 2)
}


def singa(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """The pooling layers of `singa.layer`."""
    return translate("singa", _SINGA, op, with_index, parameters)


def _aidge_pool(
    rank: int | None,
    pooling_type: str,
    kernel_dims: Any,
    stride_dims: Any = 1,
    dilations: Any = 1,
    ceil_mode: bool = False,
    name: str = "",
) -> Attrs:
    rank = rank or len(integers("kernel_dims", kernel_dims))
    return {
        "pooling_type": pooling_type,
        "ksize": integers("kernel_dims", kernel_dims, rank),
        "strides": integers("stride_dims", stride_dims, rank),
        "dilations": integers("dilations", dilations, rank),
        "ceil_mode": ceil_mode,
        "keep_last_window": True,
        "nan_policy": "ignore",
    }


_AIDGE: dict[str, Translation] = {"GlobalAveragePooling": _global_average}
for _word in ("Max", "Avg"):
    _AIDGE[f"{_word}Pooling"] = partial(_aidge_pool, None, _word.lower())
    _AIDGE |= ranked(f"{_word}Pooling{{}}D", _aidge_pool, _word.lower())


def aidge(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """MaxPooling and AvgPooling, with or without a rank such as 2D, and GlobalAveragePooling."""
    return translate("aidge", _AIDGE, op, with_index, parameters)
