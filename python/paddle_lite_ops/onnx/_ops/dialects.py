"""Builders for what is not in the standard, but ONNX Runtime runs: the fused ops that its optimizer
writes, and the experimental ones of old exporters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._builder import BUILDERS, Builder, Value, builds, rank_of
from .._sizes import dtype_in, sizes_of
from .activations import gelu, swish
from .arithmetic import add, multiply
from .layers import gemm, layer_normalization, rms_normalization
from .shapes import moved_axis
from .slicing import slice_
from .windows import Ints, conv

# The attributes that an activation's parameters stand for.
_PARAMETERS = {
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    "ParametricSoftplus": ("alpha", "beta"),
    "ScaledTanh": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "ThresholdedRelu": ("alpha",),
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
}


def _activated(b: Builder, x: Value, name: str, parameters: dict[str, float | None]) -> Any:
    if name and name not in _PARAMETERS:
        raise NotImplementedError(f"the activation {name!r}")
    given = {
        key: parameters[key] for key in _PARAMETERS.get(name, ()) if parameters.get(key) is not None
    }
    return BUILDERS[name](b, x, **given) if name else x


@builds("com.microsoft.FusedConv")
def fused_conv(
    b: Builder,
    x: Value,
    filter: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    window: dict[str, Any] = {"dilations": dilations, "pads": pads, "strides": strides}
    out = conv(
        b, x, filter, bias, auto_pad=auto_pad, group=group, kernel_shape=kernel_shape, **window
    )
    parameters = dict(zip(_PARAMETERS.get(activation, ()), activation_params, strict=False))
    return _activated(
        b, out if residual is None else add(b, out, residual), activation, {**parameters}
    )


@builds("com.microsoft.FusedGemm")
def fused_gemm(
    b: Builder,
    x: Value,
    y: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    out = gemm(b, x, y, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(b, out, activation, parameters)


@builds("com.microsoft.FusedMatMul")
def fused_matmul(
    b: Builder,
    x: Value,
    y: Value,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    x, y = (
        moved_axis(b, one, 0, -2) if moves else one
        for one, moves in ((x, transBatchA), (y, transBatchB))
    )
    turns = {"transpose_X": transA and rank_of(x) > 1, "transpose_Y": transB and rank_of(y) > 1}
    return b.op("matmul", x, y, alpha=alpha, **turns)


@builds("com.microsoft.BiasGelu")
@builds("com.microsoft.Gelu")
def biased_gelu(b: Builder, x: Value, bias: Value | None = None) -> Any:
    return gelu(b, x if bias is None else add(b, x, bias))


@builds("com.microsoft.FastGelu")
def fast_gelu(b: Builder, x: Value, bias: Value | None = None) -> Any:
    return gelu(b, x if bias is None else add(b, x, bias), approximate="tanh")


@builds("com.microsoft.QuickGelu")
def quick_gelu(b: Builder, x: Value, *, alpha: float = 1.702) -> Any:
    return swish(b, x, alpha=alpha)


@builds("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    b: Builder,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = add(b, x if bias is None else add(b, x, bias), skip)
    return *layer_normalization(b, total, scale, shift, epsilon=epsilon), total


BUILDERS.update(DynamicSlice=slice_, SimplifiedLayerNormalization=rms_normalization)


@builds("Affine")
def affine(b: Builder, x: Value, *, alpha: float = 1, beta: float = 0) -> Any:
    return b.op("scale", x, scale=alpha, bias=beta)


@builds("ImageScaler")
def image_scaler(b: Builder, x: Value, *, bias: Sequence[float] = (0,), scale: float = 1) -> Any:
    shifts = np.array(bias, dtype_in(x)).reshape(-1, 1, 1)
    return add(b, multiply(b, x, np.array(scale, dtype_in(x))), shifts)


@builds("ParametricSoftplus")
def parametric_softplus(b: Builder, x: Value, *, alpha: float = 1, beta: float = 1) -> Any:
    return b.op("scale", b.op("softplus", b.op("scale", x, scale=beta)), scale=alpha)


@builds("ScaledTanh")
def scaled_tanh(b: Builder, x: Value, *, alpha: float = 1, beta: float = 1) -> Any:
    return b.op("scale", b.op("tanh", b.op("scale", x, scale=beta)), scale=alpha)


@builds("Crop")
def crop_image(
    b: Builder, x: Value, *, border: Sequence[int] = (), scale: Sequence[int] = ()
) -> Any:
    if rank_of(x) != 4 or len(border) != 4 or len(scale) not in (0, 2) or min(border) < 0:
        raise ValueError("it takes 4 axes, a border of 4 entries from 0, and a scale of 2 or none")
    left, top, right, bottom = border
    if scale:
        bottom, right = sizes_of(x)[2] - top - scale[0], sizes_of(x)[3] - left - scale[1]
    return b.op("crop_by", x, b.sized([0, 0, 0, 0, top, bottom, left, right]))
