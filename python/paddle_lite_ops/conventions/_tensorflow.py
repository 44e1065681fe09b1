from functools import partial
from typing import Any

from ._resizing import TENSORFLOW
from ._translation import (
    Attrs,
    Translation,
    choice,
    integers,
    paired_paddings,
    ranked,
    spatial_part,
    translate,
)

_FORMATS = [("NCW", "NWC"), ("NCHW", "NHWC"), ("NCDHW", "NDHWC")]
_ALGORITHMS = {"SAME": "SAME", "VALID": "VALID"}


def _layout(channels_last: bool) -> Attrs:
    return {"data_format": "NHWC" if channels_last else "NCHW"}  # These two serve at any rank.


def _pool(
    rank: int,
    pooling_type: str,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    first, last = _FORMATS[rank - 1]
    channels_last = choice("data_format", data_format or last, {last: True, first: False})

    def spatial(label: str, value: Any) -> list[int]:
        entries = integers(label, value, rank, rank + 2)
        return entries if len(entries) == rank else spatial_part(label, entries, channels_last, 1)

    attrs = {
        "pooling_type": pooling_type,
        "ksize": spatial("ksize", ksize),
        "strides": spatial("strides", strides),
    }
    if isinstance(padding, list | tuple):
        return (
            attrs
            | _layout(channels_last)
            | {"paddings": paired_paddings("padding", padding, rank, channels_last)}
        )
    return (
        attrs
        | _layout(channels_last)
        | {"padding_algorithm": choice("padding", padding, _ALGORITHMS)}
    )


def _pool_of_any_rank(
    pooling_type: str,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    lengths = {len(integers("ksize", ksize)), len(integers("strides", strides))} - {1}
    if data_format is not None:
        ranks = {spelling: rank for rank, pair in enumerate(_FORMATS, 1) for spelling in pair}
        rank = choice("data_format", data_format, ranks)
    elif isinstance(padding, list | tuple) or lengths & {2, 4}:
        rank = 2
    elif 5 in lengths:
        rank = 3
    elif lengths:
        raise ValueError("three entries may mean one or three spatial axes; give data_format")
    else:
        attrs = _pool(1, pooling_type, ksize, strides, padding)
        return attrs | {"ksize": attrs["ksize"][0], "strides": attrs["strides"][0]}
    return _pool(rank, pooling_type, ksize, strides, padding, data_format)


def _with_argmax(
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    output_dtype: Any = "int64",
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Attrs:
    mask = {"mask_dtype": getattr(output_dtype, "name", output_dtype), "with_index": True}
    return _pool(2, "max", ksize, strides, padding, data_format) | mask


def _keras_layout(data_format: str | None) -> Attrs:
    meanings = {"channels_last": True, "channels_first": False}
    return _layout(choice("data_format", data_format or "channels_last", meanings))


def _layer(
    rank: int,
    pooling_type: str,
    pool_size: Any = 2,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
    name: str | None = None,
) -> Attrs:
    return _keras_layout(data_format) | {
        "pooling_type": pooling_type,
        "ksize": integers("pool_size", pool_size, rank),
        "strides": integers("strides", pool_size if strides is None else strides, rank),
        "padding_algorithm": choice("padding", padding, _ALGORITHMS),
    }


def _global_layer(
    _rank: int,
    pooling_type: str,
    data_format: str | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Attrs:
    return _keras_layout(data_format) | {"pooling_type": pooling_type, "global_pooling": True}


_OPS: dict[str, Translation] = {"max_pool_with_argmax": _with_argmax, **TENSORFLOW}
for _type, _words in (("max", ["Max"]), ("avg", ["Average", "Avg"])):
    _OPS[f"{_type}_pool"] = partial(_pool_of_any_rank, _type)
    _OPS |= ranked(f"{_type}_pool{{}}d", _pool, _type)
    for _name in (f"{word}{pool}{{}}D" for word in _words for pool in ("Pooling", "Pool")):
        _OPS |= ranked(_name, _layer, _type) | ranked(f"Global{_name}", _global_layer, _type)


def tensorflow(op: str, *, with_index: bool = False, **parameters: Any) -> Attrs:
    """Pooling of `tf.nn` or Keras; `tf.image.resize`, or one of its kin in `tf.compat.v1.image`.

    Global pooling keeps its axes of 1.
    """
    return translate("tensorflow", _OPS, op, with_index, parameters)
