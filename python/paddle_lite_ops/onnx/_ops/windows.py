"""Builders for convolution, pooling and unpooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...conventions import onnx as pooling_attrs
from .._builder import Builder, Value, builds, rank_of, shape_of
from .._sizes import Size, needs_sizes, product, sizes_of

Ints = Sequence[int] | None


def require_images(x: Value) -> None:
    if rank_of(x) < 3:
        raise ValueError(f"its input must have 3 axes or more, got the shape {list(shape_of(x))}")


def _spatial_rank(x: Value) -> int:
    require_images(x)
    if rank_of(x) > 5:
        raise NotImplementedError("more than 3 spatial axes")
    return rank_of(x) - 2


def _per_axis(name: str, given: Ints, count: int, default: int) -> list[int]:
    if given and len(given) != count:
        raise ValueError(f"{name} must have {count} entries, got {list(given)}")
    return list(given or [default] * count)


def _window(
    rank: int, kernel_shape: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: str
) -> dict[str, Any]:
    """ONNX's own attributes, checked for the rank and with their defaults."""
    auto_pad = auto_pad or "NOTSET"
    if auto_pad != "NOTSET" and any(pads or ()):
        raise ValueError(f"pads must be 0 under the auto_pad {auto_pad}, got {pads}")
    return {
        "kernel_shape": _per_axis("kernel_shape", kernel_shape, rank, 1),
        "strides": _per_axis("strides", strides, rank, 1),
        "pads": _per_axis("pads", pads, 2 * rank, 0),
        "dilations": _per_axis("dilations", dilations, rank, 1),
        "auto_pad": auto_pad,
    }


def _conv_attrs(
    x: Value, filter: Value, kernel_shape: Ints, group: int, **window: Any
) -> dict[str, Any]:
    rank, own = _spatial_rank(x), shape_of(filter)[2:]
    if kernel_shape and (
        len(own) != len(kernel_shape)
        or any(size not in (-1, said) for size, said in zip(own, kernel_shape, strict=True))
    ):
        raise ValueError(f"kernel_shape must be the filter's, {list(own)}, got {kernel_shape}")
    attrs = pooling_attrs("MaxPool", **_window(rank, kernel_shape, **window))
    shared = ("strides", "paddings", "dilations", "padding_algorithm")
    return {name: attrs[name] for name in shared} | {"groups": group}


@builds("Conv")
def conv(
    b: Builder,
    x: Value,
    filter: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    attrs = _conv_attrs(
        x,
        filter,
        kernel_shape,
        group,
        strides=strides,
        pads=pads,
        dilations=dilations,
        auto_pad=auto_pad,
    )
    return b.op(f"conv{rank_of(x) - 2}d", x, filter, bias, **attrs)


@builds("ConvTranspose")
def conv_transpose(
    b: Builder,
    x: Value,
    filter: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    attrs = _conv_attrs(
        x,
        filter,
        kernel_shape,
        group,
        strides=strides,
        pads=pads,
        dilations=dilations,
        auto_pad=auto_pad,
    )
    rank = rank_of(x) - 2
    extra = _per_axis("output_padding", output_padding, rank, 0)
    if output_shape or auto_pad.startswith("SAME"):
        # Some exporters give the batch and the channels too.
        whole = output_shape and len(output_shape) == rank + 2
        wanted = _per_axis("output_shape", (output_shape or [])[2 * bool(whole) :], rank, 0)
        taps = _per_axis(
            "the filter's spatial shape", kernel_shape or shape_of(filter)[2:], rank, 1
        )
        attrs |= {"padding_algorithm": "EXPLICIT", "paddings": []}
        for axis, size in enumerate(shape_of(x)[2:]):
            if taps[axis] < 0 or (output_shape and size < 0):
                raise needs_sizes("padding that depends on")
            stride = attrs["strides"][axis]
            span = (taps[axis] - 1) * attrs["dilations"][axis] + 1
            excess = span - stride + (size * stride - wanted[axis] if output_shape else 0)
            total = max(excess + extra[axis], 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            attrs["paddings"] += [before, max(excess - before, 0)]
            extra[axis] = max(before - excess, 0)
    return b.op(f"conv{rank}d_transpose", x, filter, bias, output_padding=extra, **attrs)


@builds("MaxPool")
def max_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
) -> Any:
    rank = _spatial_rank(x)
    window = _window(rank, kernel_shape, strides, pads, dilations, auto_pad)
    attrs = pooling_attrs("MaxPool", with_index=b.wants(1), ceil_mode=ceil_mode, **window)
    if not b.wants(1):
        return b.op(f"pool{rank}d", x, **attrs)
    out, mask = b.op(f"max_pool{rank}d_with_index", x, **attrs)
    return out, b.op("flatten_mask", mask, x, column_major=bool(storage_order))


@builds("AveragePool")
def average_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    rank = _spatial_rank(x)
    window = _window(rank, kernel_shape, strides, pads, dilations, auto_pad)
    attrs = pooling_attrs(
        "AveragePool", ceil_mode=ceil_mode, count_include_pad=count_include_pad, **window
    )
    return b.op(f"pool{rank}d", x, **attrs)


@builds("LpPool")
def lp_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: float = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    rank = _spatial_rank(x)
    window = _window(rank, kernel_shape, strides, pads, dilations, auto_pad)
    return b.op(f"pool{rank}d", x, **pooling_attrs("LpPool", ceil_mode=ceil_mode, p=p, **window))


def _pool_globally(b: Builder, x: Value, **attrs: Any) -> Any:
    require_images(x)
    rank, sizes = rank_of(x) - 2, sizes_of(x)
    if rank <= 3:
        return b.op(f"pool{rank}d", x, global_pooling=True, **attrs)
    rows = b.reshape(x, [*sizes[:2], product(sizes[2:])])
    return b.reshape(_pool_globally(b, rows, **attrs), [*sizes[:2], *[1] * rank])


@builds("GlobalAveragePool")
def global_average_pool(b: Builder, x: Value) -> Any:
    return _pool_globally(b, x, pooling_type="avg")


@builds("GlobalMaxPool")
def global_max_pool(b: Builder, x: Value) -> Any:
    return _pool_globally(b, x, pooling_type="max")


@builds("GlobalLpPool")
def global_lp_pool(b: Builder, x: Value, *, p: float = 2) -> Any:
    return _pool_globally(b, x, pooling_type="lp", norm_type=p)


def _unpooled_sizes(
    b: Builder, x: Value, indices: Value, window: dict[str, Any]
) -> list[Size | int]:
    sizes, rank = sizes_of(x), rank_of(x) - 2
    if -1 in shape_of(x)[2:]:
        if rank > 3:
            raise needs_sizes("more than 3 spatial axes of")
        # Only this op's shape is used, so it never runs.
        attrs = pooling_attrs(
            "MaxUnpool", **{key: window[key] for key in ("kernel_shape", "strides", "pads")}
        )
        return sizes_of(b.op(("unpool1d", "unpool", "unpool3d")[rank - 1], x, indices, **attrs))
    for axis, size in enumerate(shape_of(x)[2:]):
        grown = (size - 1) * window["strides"][axis] + window["kernel_shape"][axis]
        sizes[2 + axis] = grown - sum(window["pads"][axis::rank])
    return sizes


@builds("MaxUnpool")
def max_unpool(
    b: Builder,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = None,
    strides: Ints = None,
) -> Value:
    require_images(x)
    pairs = zip(shape_of(x), shape_of(indices), strict=False)
    if rank_of(x) != rank_of(indices) or any(0 <= min(pair) < max(pair) for pair in pairs):
        raise ValueError(
            f"its indices must have the shape {list(shape_of(x))}, got {list(shape_of(indices))}"
        )
    window = _window(rank_of(x) - 2, kernel_shape, strides, pads, None, "")
    if output_shape is None:
        sizes = _unpooled_sizes(b, x, indices, window)
    else:
        sizes = b.entries(output_shape, "output_shape", sizes=True)
    if len(sizes) != rank_of(x) or any(not isinstance(size, Size) and size < 0 for size in sizes):
        raise ValueError(f"its output must have {rank_of(x)} sizes from 0 up")
    # The indices count over the whole tensor, so that is one plane.
    rows = [b.reshape(value, [1, 1, product(sizes_of(value))]) for value in (x, indices)]
    total = product(sizes)
    if isinstance(total, Size):
        row = b.op("unpool1d", *rows, b.fill([1, 1, total], np.zeros((), np.uint8)))
    else:
        row = b.op("unpool1d", *rows, output_size=total)
    return b.reshape(row, sizes)
