"""Builders for arithmetic and casts."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .. import _sizes
from .._builder import BUILDERS, Array, Builder, Value, builds, rank_of, require_one_dtype, shape_of
from .._model import dtype_of, is_supported
from .._sizes import SIZE_DTYPES, Number, calculate, dtype_in, is_float, needs_sizes
from .elementwise import as_sizes, binary, combine, is_constant, number_like, of_rank


def is_integer(x: Value) -> bool:
    return dtype_in(x).kind in "iu"


def add(b: Builder, x: Value, y: Value) -> Any:
    return combine(b, np.add, "add", "elementwise_add", x, y)


def multiply(b: Builder, x: Value, y: Value) -> Any:
    return combine(b, np.multiply, "mul", "elementwise_mul", x, y)


@builds("Neg")
def negate(b: Builder, x: Value) -> Any:
    return multiply(b, x, number_like(x, -1))


def subtract(b: Builder, x: Value, y: Value) -> Any:
    # The passes fold a constant term, and so know only sums.
    if is_constant(y) and not isinstance(x, np.ndarray):
        return add(b, x, negate(b, y))
    return combine(b, np.subtract, "sub", "elementwise_sub", x, y)


def complement(b: Builder, x: Value) -> Any:
    """Reverses the order of numbers, without overflow. It is its own inverse."""
    return subtract(b, number_like(x, -1), x) if is_integer(x) else negate(b, x)


def _require_divisor(y: Value) -> None:
    if is_constant(y) and is_integer(y) and not np.asarray(y).all():
        raise ValueError("an integer must not be divided by zero")


def divide(b: Builder, x: Value, y: Value) -> Any:
    _require_divisor(y)
    if not is_integer(x):
        return combine(b, np.divide, "div", "elementwise_div", x, y)
    of_data = functools.partial(b.op, "elementwise_floordiv", truncate=True)
    return combine(b, lambda x, y: (x - np.fmod(x, y)) // y, _sizes.divide, of_data, x, y)


@builds("Mod")
def remainder(b: Builder, x: Value, y: Value, *, fmod: int = 0) -> Any:
    require_one_dtype(x, y)
    _require_divisor(y)
    of_data = functools.partial(b.op, "elementwise_mod", truncate=bool(fmod))
    if not is_constant(x, y) and not is_integer(x):
        return of_data(x, y)

    def of_sizes(x: Any, y: Any) -> Any:
        return x - (_sizes.divide(x, y) if fmod else x // y) * y

    return combine(b, np.fmod if fmod else np.mod, of_sizes, of_data, x, y)


def _constant_power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        # NumPy refuses negative exponents. They leave a whole number only of 1 and -1.
        powers = np.power(base.astype(np.int64), np.abs(exponent.astype(np.int64)))
        return np.where((exponent < 0) & (np.abs(base) > 1), 0, powers).astype(base.dtype)
    return np.power(base.astype(np.float64), exponent.astype(np.float64)).astype(base.dtype)


def power(b: Builder, x: Value, y: Value) -> Any:
    if is_constant(x, y):
        return _constant_power(np.asarray(x), np.asarray(y))
    if as_sizes(x, y) is None and is_constant(y) and np.asarray(y).size == 1 and not is_integer(x):
        return of_rank(b, b.op("pow", x, factor=b.number(y, "an exponent")), rank_of(y))
    whole = is_integer(x) and is_integer(y) and as_sizes(x, y) is None
    same = dtype_in(x) == dtype_in(y) and not is_integer(x)
    common = dtype_in(x) if same else np.dtype("int64" if whole else "float64")
    operands = (converted(b, one, common) for one in (x, y))
    return converted(b, combine(b, np.power, "pow", "elementwise_pow", *operands), dtype_in(x))


def _rounding(step: str, of_data: Callable[[Builder, Value], Any]) -> Callable[..., Any]:
    def build(b: Builder, x: Value) -> Any:
        if is_integer(x):
            return x
        return combine(b, getattr(np, step), step, functools.partial(of_data, b), x)

    return build


ceil = _rounding("ceil", lambda b, x: negate(b, b.op("floor", negate(b, x))))


@builds("Sqrt")
def square_root(b: Builder, x: Value) -> Any:
    if is_integer(x):
        return converted(b, square_root(b, converted(b, x, np.dtype("float64"))), dtype_in(x))
    return combine(b, np.sqrt, "sqrt", "sqrt", x)


@builds("Reciprocal")
def reciprocal(b: Builder, x: Value) -> Any:
    return divide(b, number_like(x, 1), x) if as_sizes(x) else b.op("pow", x, factor=-1)


def _is_one_float(x: Value) -> bool:
    if not is_constant(x) or is_integer(x):
        return False
    return np.asarray(x).size == 1 and not np.isnan(np.asarray(x)).any()


def _extreme(name: str, bound: str) -> Callable[[Builder, Value, Value], Any]:
    def of_two(b: Builder, x: Value, y: Value) -> Any:
        if _is_one_float(x):
            x, y = y, x
        # Some exporters spell a clip so, and that can be fused.
        if _is_one_float(y) and not isinstance(x, np.ndarray):
            return of_rank(b, b.op("clip", x, **{bound: b.number(y, "a bound")}), rank_of(y))
        return combine(b, getattr(np, f"{name}imum"), name, f"elementwise_{name}", x, y)

    return of_two


maximum, minimum = _extreme("max", "min"), _extreme("min", "max")


def _of_any_number(function: Callable[[Builder, Value, Value], Any]) -> Callable[..., Any]:
    def build(b: Builder, *operands: Value) -> Any:
        require_one_dtype(*operands)
        return functools.reduce(functools.partial(function, b), operands)

    return build


BUILDERS.update(
    Add=binary(add),
    Ceil=ceil,
    Div=binary(divide),
    Floor=_rounding("floor", lambda b, x: b.op("floor", x)),
    Max=_of_any_number(maximum),
    Min=_of_any_number(minimum),
    Mul=binary(multiply),
    Pow=binary(power, one_dtype=False),
    Round=_rounding("rint", lambda b, x: b.op("rint", x)),
    Sub=binary(subtract),
)


@builds("Abs")
def absolute(b: Builder, x: Value) -> Any:
    if is_constant(x):
        return np.abs(np.asarray(x))
    if dtype_in(x).kind == "u":
        return x
    return maximum(b, x, negate(b, x)) if is_integer(x) or as_sizes(x) else b.op("abs", x)


def _wide_sum(b: Builder, terms: Sequence[Value]) -> Any:
    return functools.reduce(functools.partial(add, b), map(b.widen, terms))


@builds("Sum")
def total(b: Builder, *terms: Value) -> Any:
    require_one_dtype(*terms)
    if len(terms) <= 2:
        return functools.reduce(functools.partial(add, b), terms)
    return converted(b, _wide_sum(b, terms), dtype_in(terms[0]))


@builds("Mean")
def mean(b: Builder, *terms: Value) -> Any:
    require_one_dtype(*terms)
    sums = _wide_sum(b, terms)
    return converted(b, divide(b, sums, number_like(sums, len(terms))), dtype_in(terms[0]))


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
    if not is_integer(x):
        # An absent bound is the largest finite number, so an infinity is clipped even then.
        # Opsets 6 to 10 spell out float32's.
        limits = ml_dtypes.finfo(np.float32 if 6 <= b.opset < 11 else dtype)  # type: ignore[no-untyped-call]
        largest = float(limits.max)
        min, max = -largest if min is None else min, largest if max is None else max
    given = [
        np.array(number) if bound is None and number is not None else bound
        for bound, number in ((low, min), (high, max))
    ]
    for bound in given:
        if bound is not None and any(size not in (1, -1) for size in shape_of(bound)):
            raise NotImplementedError("a bound of more than one number")
    floats = [one for one in given if one is not None and is_constant(one) and not is_integer(x)]
    constants = [b.number(one, "a bound") for one in floats]
    if any(map(math.isnan, constants)):
        raise NotImplementedError("a constant NaN")
    if len(constants) == 2 and as_sizes(x) is None:
        return b.op("clip", x, min=constants[0], max=constants[1])
    for bound, apply in zip(given, (maximum, minimum), strict=True):
        if bound is not None:
            x = apply(b, x, converted(b, b.reshape(bound, []), dtype))
    return x


def _converted_size(number: Number, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "b":
        return 1 - calculate("equal", number, 0.0 if is_float(number) else 0)
    if dtype.kind == "f":
        return calculate(f"to_{dtype}", number)
    return calculate("to_int", number) if is_float(number) else number


def converted(b: Builder, x: Value, dtype: np.dtype[Any]) -> Any:
    if not isinstance(x, np.ndarray):
        return b.cast(x, dtype)
    if dtype.name != "bfloat16" and not issubclass(dtype.type, np.number | np.bool_):
        raise NotImplementedError(f"the dtype {dtype}")
    if x.dtype != object:
        return x.astype(dtype, copy=False)
    if not is_supported(dtype):
        raise needs_sizes(f"{dtype} from")
    # A size would wrap around or be rounded in any other, so it becomes data.
    if dtype not in SIZE_DTYPES:
        return b.cast(x, dtype)
    return _sizes.mapped(functools.partial(_converted_size, dtype=dtype), dtype, x)


# `saturate` and `round_mode` concern only the 8-bit floats, to which nothing is cast.
@builds("Cast")
def cast(b: Builder, x: Value, *, to: int | str, round_mode: str = "", saturate: int = 1) -> Any:
    return converted(b, x, dtype_of(to))


@builds("CastLike")
def cast_like(b: Builder, x: Value, like: Value, *, round_mode: str = "", saturate: int = 1) -> Any:
    return converted(b, x, dtype_in(like))
