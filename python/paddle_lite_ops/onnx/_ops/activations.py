"""Builders for the functions of one element."""

from collections.abc import Callable
from typing import Any

from .._builder import BUILDERS, Builder, Value, builds, rank_of, shape_of
from .._sizes import dtype_in
from .arithmetic import absolute, add, converted, divide, is_integer, maximum, multiply, subtract
from .elementwise import as_sizes, lined_up, number_like
from .logic import less, where


def _unary(type: str) -> Callable[..., Any]:
    return lambda b, x: b.op(type, x)


BUILDERS.update(
    Cos=_unary("cos"),
    Erf=_unary("erf"),
    Exp=_unary("exp"),
    HardSwish=_unary("hard_swish"),
    Log=_unary("log"),
    Sigmoid=_unary("sigmoid"),
    Sin=_unary("sin"),
    Softplus=_unary("softplus"),
    Tanh=_unary("tanh"),
)


@builds("Relu")
def relu(b: Builder, x: Value) -> Any:
    return maximum(b, x, number_like(x, 0)) if is_integer(x) or as_sizes(x) else b.op("relu", x)


@builds("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.01) -> Any:
    return b.op("leaky_relu", x, alpha=alpha)


@builds("PRelu")
def prelu(b: Builder, x: Value, slope: Value) -> Any:
    if b.opset < 7 and rank_of(slope) == 1 and rank_of(x) > 1:
        slope = lined_up(b, x, slope, True, 1)
    sizes = [1] * (rank_of(x) - rank_of(slope)) + list(shape_of(slope))
    long = [axis for axis, size in enumerate(sizes) if size != 1]
    by_channel = long == [1] and sizes[1] == shape_of(x)[1] > 0
    if len(sizes) == rank_of(x) and (by_channel or not long) and not is_integer(x):
        return b.op("prelu", x, slope, mode="channel" if by_channel else "all")
    return where(b, less(b, x, number_like(x, 0)), multiply(b, x, slope), x)


@builds("Elu")
def elu(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    # exp(x) - 1 would cancel near 0; it is tanh(x / 2) * (exp(x) + 1).
    low = b.op("clip", x, max=0)
    tangent = b.op("tanh", b.op("scale", low, scale=0.5))
    factor = b.op("scale", b.op("exp", low), scale=alpha, bias=alpha)
    return add(b, b.op("relu", x), multiply(b, tangent, factor))


@builds("Celu")
def celu(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    wide = b.widen(x)
    curve = b.op("scale", elu(b, divide(b, wide, number_like(wide, alpha))), scale=alpha)
    if alpha < 0:
        # Then x / alpha has the other sign.
        growth = b.op("exp", divide(b, wide, number_like(wide, alpha)))
        curve = b.op("clip", b.op("scale", growth, scale=alpha, bias=-alpha), max=0)
        curve = add(b, b.op("relu", wide), curve)
    return b.cast(curve, dtype_in(x))


@builds("Selu")
def selu(b: Builder, x: Value, *, alpha: float | None = None, gamma: float | None = None) -> Any:
    usual = (1.6732, 1.0507) if b.opset < 6 else (1.6732631921768188, 1.0507010221481323)
    curve = elu(b, b.widen(x), alpha=usual[0] if alpha is None else alpha)
    return b.cast(b.op("scale", curve, scale=usual[1] if gamma is None else gamma), dtype_in(x))


@builds("HardSigmoid")
def hard_sigmoid(b: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return b.op("clip", b.op("scale", x, scale=alpha, bias=beta), min=0, max=1)


@builds("Swish")
def swish(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    return b.op("swish", x, beta=alpha)


@builds("Gelu")
def gelu(b: Builder, x: Value, *, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return b.op("gelu", x, approximate=approximate == "tanh")


@builds("Mish")
def mish(b: Builder, x: Value) -> Any:
    wide = b.widen(x)
    return b.cast(multiply(b, wide, b.op("tanh", b.op("softplus", wide))), dtype_in(x))


@builds("Softsign")
def softsign(b: Builder, x: Value) -> Any:
    wide = b.widen(x)
    return b.cast(divide(b, wide, b.op("scale", absolute(b, wide), bias=1)), dtype_in(x))


@builds("ThresholdedRelu")
def thresholded_relu(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    wide = b.widen(x)
    return where(b, less(b, number_like(wide, alpha), wide), x, number_like(x, 0))


@builds("Shrink")
def shrink(b: Builder, x: Value, *, bias: float = 0, lambd: float = 0.5) -> Any:
    wide = b.cast(x, "float64") if is_integer(x) else b.widen(x)
    shift, zero = number_like(wide, bias), number_like(wide, 0)
    above = where(b, less(b, number_like(wide, lambd), wide), subtract(b, wide, shift), zero)
    shrunk = where(b, less(b, wide, number_like(wide, -lambd)), add(b, wide, shift), above)
    return converted(b, shrunk, dtype_in(x))
