"""Builders of the ops that own parameters, and of layers that take several ops.

A layer's parameters are `<name>.weight` and `<name>.bias`; two layers of one name share them.
`initializer` is the weight's, as for `create_parameter`, and a bias starts at zero. Other keywords
are the op's attributes.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from . import conventions, ops
from ._graph._parameters import Builder, Initializer, building, he_normal, widened, xavier_uniform
from ._graph._program import Variable, program_of
from ._registry._registry import require_text

__all__ = [
    "accuracy",
    "batch_norm",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "darknet_maxpool",
    "dropout",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "prelu",
]


def _shape_of(layer: str, input: object, least: int, most: int | None = None) -> tuple[int, ...]:
    if not isinstance(input, Variable):
        raise TypeError(f"{layer}: input must be a Variable, got {type(input).__name__}")
    shape = input.shape
    if shape is None or not least <= len(shape) <= (most or len(shape)):
        axes = least if most else f"at least {least}"
        raise ValueError(f"{layer}: input must have {axes} axes, got the shape {shape}")
    if input.dtype is not None and input.dtype.kind in "iub":
        raise TypeError(f"{layer}: input must be floating-point, got {input.dtype}")
    return shape


def _channels(layer: str, shape: tuple[int, ...], layout: object) -> int:
    channels = shape[-1 if isinstance(layout, str) and layout.upper().endswith("C") else 1]
    if channels < 0:
        raise ValueError(f"{layer}: input must have a known number of channels, got {shape}")
    return channels


def _positive(layer: str, name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{layer}: {name} must be an integer, got {value!r}")
    if int(value) < 1:
        raise ValueError(f"{layer}: {name} must be greater than 0, got {value}")
    return int(value)


def _stem(builder: Builder, layer: str, name: str | None) -> str:
    if name is None:
        return builder.unused_name(layer, ".weight")
    return require_text(name, f"{layer}: name")


def _result_name(builder: Builder, stem: str) -> str | None:
    return None if builder.main._core.has(stem) else stem


def _has_bias(layer: str, bias: object) -> bool:
    if not isinstance(bias, bool | np.bool_):
        raise TypeError(f"{layer}: bias must be a bool, got {bias!r}")
    return bool(bias)


def _convolution(
    layer: str,
    input: Variable,
    num_filters: int,
    ksize: int | Sequence[int],
    bias: bool,
    initializer: Initializer | None,
    name: str | None,
    attrs: dict[str, Any],
) -> Variable:
    rank, transposed = int(layer[4]), layer.endswith("transpose")
    shape = _shape_of(layer, input, rank + 2, rank + 2)
    channels = _channels(layer, shape, attrs.get("data_format"))
    filters = _positive(layer, "num_filters", num_filters)
    groups = 1 if attrs.get("groups") is None else _positive(layer, "groups", attrs["groups"])
    listed = list(ksize) if isinstance(ksize, list | tuple | np.ndarray) else [ksize] * rank
    if len(listed) != rank:
        raise ValueError(f"{layer}: ksize must have {rank} entries, got {ksize!r}")
    window = [_positive(layer, "ksize", size) for size in listed]
    if channels % groups or filters % groups:
        raise ValueError(
            f"{layer}: groups must divide the {channels} input channels and the {filters} filters, "
            f"got {groups}"
        )
    rows = [channels, filters // groups] if transposed else [filters, channels // groups]
    default = he_normal(channels // groups * math.prod(window))
    with building(program_of(input), layer) as builder:
        stem = _stem(builder, layer, name)
        inputs = [
            input,
            builder.add(
                f"{stem}.weight",
                rows + window,
                input.dtype,
                default if initializer is None else initializer,
            ),
            builder.add(f"{stem}.bias", [filters], input.dtype, 0)
            if _has_bias(layer, bias)
            else None,
        ]
        result: Variable = getattr(ops, layer)(*inputs, name=_result_name(builder, stem), **attrs)
        return result


def conv2d(
    input: Variable,
    num_filters: int,
    ksize: int | Sequence[int],
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.conv2d` with `num_filters` output channels. The weight starts as He's normal."""
    return _convolution("conv2d", input, num_filters, ksize, bias, initializer, name, attrs)


def conv3d(
    input: Variable,
    num_filters: int,
    ksize: int | Sequence[int],
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """Like `conv2d`, for `ops.conv3d`."""
    return _convolution("conv3d", input, num_filters, ksize, bias, initializer, name, attrs)


def conv2d_transpose(
    input: Variable,
    num_filters: int,
    ksize: int | Sequence[int],
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """Like `conv2d`, for `ops.conv2d_transpose`; `like=` reaches the op too."""
    return _convolution(
        "conv2d_transpose", input, num_filters, ksize, bias, initializer, name, attrs
    )


def conv3d_transpose(
    input: Variable,
    num_filters: int,
    ksize: int | Sequence[int],
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """Like `conv2d_transpose`, for `ops.conv3d_transpose`."""
    return _convolution(
        "conv3d_transpose", input, num_filters, ksize, bias, initializer, name, attrs
    )


def _known_sizes(layer: str, shape: tuple[int, ...], first: int) -> list[int]:
    if min(shape[first:], default=0) < 0:
        raise ValueError(f"{layer}: input must have known sizes from axis {first} on, got {shape}")
    return list(shape[first:])


def _norm(
    layer: str,
    input: Variable,
    bias: bool,
    initializer: Initializer | None,
    name: str | None,
    attrs: dict[str, Any],
) -> Variable:
    if layer == "layer_norm":
        first = attrs.get("begin_norm_axis")
        first = int(first) if isinstance(first, Integral) else 1
        shape = [math.prod(_known_sizes(layer, _shape_of(layer, input, 1), first))]
    else:
        shape = [_channels(layer, _shape_of(layer, input, 2), attrs.get("data_layout"))]
    dtype, has_bias, runs = widened(input.dtype), _has_bias(layer, bias), layer == "batch_norm"
    with building(program_of(input), layer) as builder:
        stem = _stem(builder, layer, name)
        inputs = [
            builder.add(f"{stem}.weight", shape, dtype, 1 if initializer is None else initializer)
        ]
        if has_bias or runs:
            inputs.append(builder.add(f"{stem}.bias", shape, dtype, 0, parameter=has_bias))
        for suffix, value in (("running_mean", 0), ("running_var", 1)) if runs else ():
            inputs.append(builder.add(f"{stem}.{suffix}", shape, dtype, value, parameter=False))
        result: Variable = getattr(ops, layer)(
            input, *inputs, name=_result_name(builder, stem), **attrs
        )
        return result


def batch_norm(
    input: Variable,
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.batch_norm`, with the statistics in `<name>.running_mean` and `<name>.running_var`.

    The weight starts at 1.
    """
    return _norm("batch_norm", input, bias, initializer, name, attrs)


def group_norm(
    input: Variable,
    groups: int,
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.group_norm`. The weight starts at 1."""
    return _norm("group_norm", input, bias, initializer, name, attrs | {"groups": groups})


def instance_norm(
    input: Variable,
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.instance_norm`. The weight starts at 1."""
    return _norm("instance_norm", input, bias, initializer, name, attrs)


def layer_norm(
    input: Variable,
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.layer_norm`, over the axes from `begin_norm_axis`. The weight is flat, and starts at 1."""
    return _norm("layer_norm", input, bias, initializer, name, attrs)


def prelu(
    input: Variable,
    mode: str = "all",
    *,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """`ops.prelu`. The slopes are the weight, and start at 0.25."""
    shape, sizes = _shape_of("prelu", input, 0 if mode == "all" else 2), [1]
    if mode == "channel":
        sizes = [_channels("prelu", shape, attrs.get("data_format"))]
    elif mode == "element":
        sizes = _known_sizes("prelu", shape, 1)
    with building(program_of(input), "prelu") as builder:
        stem, first = _stem(builder, "prelu", name), 0.25 if initializer is None else initializer
        slopes = builder.add(f"{stem}.weight", sizes, input.dtype, first)
        result: Variable = ops.prelu(
            input, slopes, mode=mode, name=_result_name(builder, stem), **attrs
        )
        return result


def dropout(input: Variable, dropout_prob: float = 0.5, **attrs: Any) -> Variable:
    """`ops.dropout`: a new mask at each step, and none in the test clone."""
    _shape_of("dropout", input, 0)
    result: Variable = ops.dropout(input, dropout_prob=dropout_prob, **attrs)
    return result


def accuracy(input: Variable, label: Variable, k: int = 1) -> Variable:
    """The share of the samples whose label has one of the `k` highest of their scores."""
    _shape_of("accuracy", input, 2, 2)
    with program_of(input)._all_or_nothing():
        result: Variable = ops.accuracy(*ops.top_k(input, k=k), label)[0]
        return result


def fc(
    input: Variable,
    num_filters: int,
    *,
    bias: bool = True,
    initializer: Initializer | None = None,
    name: str | None = None,
    **attrs: Any,
) -> Variable:
    """Flattens each sample and multiplies it by the weight, which starts as Xavier's uniform.

    The weight is [inputs, num_filters] as in Paddle, or with `transpose_Y=True` the other way round
    as in PyTorch.
    """
    shape, filters = _shape_of("fc", input, 2), _positive("fc", "num_filters", num_filters)
    if min(shape[1:]) < 0:
        raise ValueError(f"fc: input must have known sizes after the batch, got {shape}")
    inputs = math.prod(shape[1:])
    with building(program_of(input), "fc") as builder:
        stem = _stem(builder, "fc", name)
        weight = builder.add(
            f"{stem}.weight",
            [filters, inputs] if attrs.get("transpose_Y") else [inputs, filters],
            input.dtype,
            xavier_uniform(inputs, filters) if initializer is None else initializer,
        )
        rows = input if len(shape) == 2 else ops.reshape(input, shape=[0, -1])
        last = _result_name(builder, stem)
        result: Variable = ops.matmul(
            rows, weight, name=None if _has_bias("fc", bias) else last, **attrs
        )
        if bias:
            offset = builder.add(f"{stem}.bias", [filters], input.dtype, 0)
            result = ops.elementwise_add(result, offset, name=last)
        return result


def darknet_maxpool(input: Any, *, antialiasing: int = 0, **section: Any) -> Any:
    """The section maxpool of a darknet .cfg file, on a Variable or an array, channels first.

    With `antialiasing` it pools at stride 1, and then blurs at the section's strides: by
    [1, 2, 1] / 4 on each axis with zeros around, or for 2 by the mean of each 2 x 2 block.
    """
    if antialiasing not in (0, 1, 2):
        raise ValueError(f"darknet_maxpool: antialiasing must be 0, 1 or 2, got {antialiasing!r}")
    spatial: dict[str, Any] = section | {"maxpool_depth": 0}
    attrs = conventions.darknet("maxpool", **spatial)
    strides = attrs.pop("strides")
    if section.get("maxpool_depth"):
        out = ops.depth_max_pool(input, **conventions.darknet("maxpool", **section))
    else:
        out = ops.pool2d(input, strides=1 if antialiasing else strides, **attrs)
    mean: dict[str, Any] = {"pooling_type": "avg", "ksize": 2, "exclusive": False}
    if antialiasing == 1:
        out = ops.pool2d(out, strides=1, paddings=1, **mean)
    return ops.pool2d(out, strides=strides, **mean) if antialiasing else out
