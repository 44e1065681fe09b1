"""Builders for the ops that work element by element."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .._builder import (
    BUILDERS,
    Array,
    Builder,
    Value,
    builds,
    constant_in,
    rank_of,
    require_one_dtype,
)
from .._model import dtype_of, is_supported
from .._sizes import divide, dtype_in, equal, needs_sizes, settled, sizes_of


def _lined_up(b: Builder, x: Value, y: Value, broadcast: int, axis: int | None) -> Value:
    """Before opset 7, y could start at any axis of x."""
    if not broadcast or axis is None:
        return y
    first = axis + rank_of(x) * (axis < 0)
    return b.reshape(y, sizes_of(y) + [1] * (rank_of(x) - first - rank_of(y)))


def _of_rank(b: Builder, x: Value, rank: int) -> Value:
    """As broadcasting against one number with that many axes leaves it."""
    return b.reshape(x, [*[1] * (rank - rank_of(x)), *sizes_of(x)])


def add(b: Builder, x: Value, y: Value) -> Any:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return np.asarray(x + y)
    return b.op("elementwise_add", x, y)


def multiply(b: Builder, x: Value, y: Value) -> Any:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return np.asarray(x * y)
    return b.op("elementwise_mul", x, y)


@builds("Neg")
def negate(b: Builder, x: Value) -> Any:
    return multiply(b, x, np.array(-1).astype(dtype_in(x)))


def subtract(b: Builder, x: Value, y: Value) -> Any:
    return add(b, x, negate(b, y))


def _divide(b: Builder, x: Value, y: Value) -> Any:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and dtype_in(x).kind in "iu":
        quotients = np.asarray(np.frompyfunc(divide, 2, 1)(x, y), object)
        return quotients if object in (x.dtype, y.dtype) else quotients.astype(x.dtype)
    return b.op("elementwise_div", x, y)


def _power(b: Builder, x: Value, y: Value) -> Any:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        base, exponent = constant_in(x, "a base"), constant_in(y, "an exponent")
        if base.dtype.kind in "iu" and exponent.dtype.kind in "iu":
            # NumPy refuses negative exponents. They leave a whole number only of 1 and -1.
            powers = np.power(base.astype(np.int64), np.abs(exponent.astype(np.int64)))
            return np.where((exponent < 0) & (np.abs(base) > 1), 0, powers).astype(x.dtype)
        return np.power(base.astype(np.float64), exponent.astype(np.float64)).astype(x.dtype)
    return _of_rank(b, b.op("pow", x, factor=b.number(y, "an exponent")), rank_of(y))


def _equal(b: Builder, x: Value, y: Value) -> Array:
    first, second = (constant_in(value, sizes=True) for value in (x, y))
    compare = np.frompyfunc(equal, 2, 1) if object in (first.dtype, second.dtype) else np.equal
    return np.asarray(compare(first, second), bool)


def _binary(combine: Callable[[Builder, Value, Value], Any]) -> Callable[..., Any]:
    def build(
        b: Builder, x: Value, y: Value, *, axis: int | None = None, broadcast: int = 0
    ) -> Any:
        if combine is not _power:
            require_one_dtype(x, y)
        return combine(b, x, _lined_up(b, x, y, broadcast, axis))

    return build


def _unary(type: str, **attrs: float) -> Callable[..., Any]:
    return lambda b, x: b.op(type, x, **attrs)


def _of_constants(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, *operands: function(*(constant_in(value) for value in operands))


BUILDERS.update(
    Add=_binary(add),
    Div=_binary(_divide),
    Equal=_binary(_equal),
    Mul=_binary(multiply),
    Pow=_binary(_power),
    Sub=_binary(subtract),
    Erf=_unary("erf"),
    Exp=_unary("exp"),
    Log=_unary("log"),
    Reciprocal=_unary("pow", factor=-1),
    Relu=_unary("relu"),
    Sigmoid=_unary("sigmoid"),
    Sqrt=_unary("sqrt"),
    Tanh=_unary("tanh"),
    Ceil=_of_constants(np.ceil),
    Floor=_of_constants(np.floor),
)


@builds("Abs")
def absolute(b: Builder, x: Value) -> Any:
    return np.abs(constant_in(x)) if isinstance(x, np.ndarray) else b.op("abs", x)


@builds("Mod")
def remainder(b: Builder, x: Value, y: Value, *, fmod: int = 0) -> Any:
    require_one_dtype(x, y)
    dividend, divisor = constant_in(x), constant_in(y)
    if divisor.dtype.kind in "iu" and not divisor.all():
        raise ValueError("an integer must not be divided by zero")
    return (np.fmod if fmod else np.mod)(dividend, divisor)


@builds("Where")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Array:
    require_one_dtype(x, y)
    return np.where(*(constant_in(value, sizes=True) for value in (condition, x, y)))


def _wide_sum(b: Builder, terms: Sequence[Value]) -> Any:
    return functools.reduce(functools.partial(add, b), map(b.widen, terms))


@builds("Sum")
def total(b: Builder, *terms: Value) -> Any:
    require_one_dtype(*terms)
    if len(terms) <= 2:
        return functools.reduce(functools.partial(add, b), terms)
    return _converted(b, _wide_sum(b, terms), dtype_in(terms[0]))


@builds("Mean")
def mean(b: Builder, *terms: Value) -> Any:
    require_one_dtype(*terms)
    sums = _wide_sum(b, terms)
    quotients = _divide(b, sums, np.array(len(terms), dtype_in(sums)))
    return _converted(b, quotients, dtype_in(terms[0]))


@builds("Clip")
def clip(
    b: Builder,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Any:
    dtype = dtype_in(x)
    if dtype.kind in "iu":
        clipped = constant_in(x, "an integer input")
        for bound, label, apply in ((low, "min", np.maximum), (high, "max", np.minimum)):
            if bound is not None:
                clipped = apply(clipped, b.known(bound, label).astype(dtype).reshape(()))
        return clipped
    # An absent bound is the largest finite number, so an infinity is clipped even then.
    # Opsets 6 to 10 spell out float32's.
    limits = ml_dtypes.finfo(np.float32 if 6 <= b.opset < 11 else dtype)  # type: ignore[no-untyped-call]
    largest = float(limits.max)
    min = min if low is None else b.number(low, "min")
    max = max if high is None else b.number(high, "max")
    min, max = -largest if min is None else min, largest if max is None else max
    if math.isnan(min) or math.isnan(max):
        raise NotImplementedError("a constant NaN")
    return b.op("clip", x, min=min, max=max)


def _extreme(of_constants: np.ufunc, bound: str) -> Callable[..., Any]:
    """Some exporters spell a clip as Max and Min."""

    def build(b: Builder, *operands: Value) -> Any:
        require_one_dtype(*operands)
        x, *others = sorted(operands, key=lambda value: isinstance(value, np.ndarray))
        if not others:
            return x
        limit = np.asarray(
            functools.reduce(of_constants, [constant_in(one, "a second operand") for one in others])
        )
        if isinstance(x, np.ndarray):
            return of_constants(constant_in(x), limit)
        number = b.number(limit, "a second operand")
        if math.isnan(number):
            raise NotImplementedError("a constant NaN")
        return _of_rank(b, b.op("clip", x, **{bound: number}), limit.ndim)

    return build


BUILDERS.update(Max=_extreme(np.maximum, "min"), Min=_extreme(np.minimum, "max"))


@builds("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.01) -> Any:
    return b.op("leaky_relu", x, alpha=alpha)


@builds("PRelu")
def prelu(b: Builder, x: Value, slope: Value) -> Any:
    if b.opset < 7 and rank_of(slope) == 1 and rank_of(x) > 1:
        slope = _lined_up(b, x, slope, True, 1)
    return add(b, b.op("relu", x), multiply(b, b.op("clip", x, max=0), slope))


@builds("Elu")
def elu(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    # exp(x) - 1 would cancel near 0; it is tanh(x / 2) * (exp(x) + 1).
    low = b.op("clip", x, max=0)
    tangent = b.op("tanh", b.op("scale", low, scale=0.5))
    factor = b.op("scale", b.op("exp", low), scale=alpha, bias=alpha)
    return add(b, b.op("relu", x), multiply(b, tangent, factor))


@builds("HardSigmoid")
def hard_sigmoid(b: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return b.op("clip", b.op("scale", x, scale=alpha, bias=beta), min=0, max=1)


@builds("HardSwish")
def hard_swish(b: Builder, x: Value) -> Any:
    return multiply(b, x, hard_sigmoid(b, x, alpha=1 / 6))


@builds("Swish")
def swish(b: Builder, x: Value, *, alpha: float = 1) -> Any:
    return multiply(b, x, b.op("sigmoid", x if alpha == 1 else b.op("scale", x, scale=alpha)))


@builds("Gelu")
def gelu(b: Builder, x: Value, *, approximate: str = "none") -> Any:
    dtype, x = dtype_in(x), b.widen(x)
    if approximate == "none":
        curve = b.op("erf", b.op("scale", x, scale=math.sqrt(0.5)))
    elif approximate == "tanh":
        slope = math.sqrt(2 / math.pi)
        factor = b.op("scale", multiply(b, x, x), scale=0.044715 * slope, bias=slope)
        curve = b.op("tanh", multiply(b, x, factor))
    else:
        raise ValueError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return b.cast(multiply(b, x, b.op("scale", curve, scale=0.5, bias=0.5)), dtype)


def _converted(b: Builder, x: Value, dtype: np.dtype[Any]) -> Value:
    if not isinstance(x, np.ndarray):
        return b.cast(x, dtype)
    if dtype.name != "bfloat16" and not issubclass(dtype.type, np.number | np.bool_):
        raise NotImplementedError(f"the dtype {dtype}")
    if x.dtype != object:
        return x.astype(dtype, copy=False)
    if not is_supported(dtype):
        raise needs_sizes(f"{dtype} from")
    # A size would wrap around or be rounded in any other, so it becomes data.
    return settled(x, dtype) if dtype in (np.int32, np.int64) else b.cast(x, dtype)


# `saturate` and `round_mode` concern only the 8-bit floats, to which nothing is cast.
@builds("Cast")
def cast(b: Builder, x: Value, *, to: int | str, round_mode: str = "", saturate: int = 1) -> Value:
    return _converted(b, x, dtype_of(to))


@builds("CastLike")
def cast_like(
    b: Builder, x: Value, like: Value, *, round_mode: str = "", saturate: int = 1
) -> Value:
    return _converted(b, x, dtype_in(like))
