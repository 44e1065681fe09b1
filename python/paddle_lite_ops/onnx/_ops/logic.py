"""Builders for comparisons, logic and choices."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._builder import BUILDERS, Builder, Value, builds, require_one_dtype
from .._sizes import calculate, dtype_in
from .arithmetic import converted, subtract
from .elementwise import binary, combine, number_like

_BOOL = np.dtype(bool)


def on_bytes(b: Builder, type: str, *operands: Value) -> Any:
    """An op that takes only numbers, on operands that may be bools."""
    return b.op(
        type, *(b.cast(one, "uint8") if dtype_in(one) == _BOOL else one for one in operands)
    )


def _relation(of_constants: Any, of_sizes: Any, type: str) -> Callable[..., Any]:
    def build(b: Builder, x: Value, y: Value) -> Any:
        def of_data(*operands: Value) -> Any:
            return b.cast(on_bytes(b, type, *operands), _BOOL)

        return combine(b, of_constants, of_sizes, of_data, x, y, dtype=_BOOL)

    return build


def _at_most(x: Any, y: Any) -> Any:
    return calculate("less", x, y) + calculate("equal", x, y)


equal = _relation(np.equal, "equal", "equal")
differs = _relation(np.not_equal, lambda x, y: 1 - calculate("equal", x, y), "not_equal")
less = _relation(np.less, "less", "less_than")
at_most = _relation(np.less_equal, _at_most, "less_equal")
both = _relation(np.logical_and, "min", "elementwise_min")
either = _relation(np.logical_or, "max", "elementwise_max")

BUILDERS.update(
    And=binary(both),
    Equal=binary(equal),
    Greater=binary(lambda b, x, y: less(b, y, x)),
    GreaterOrEqual=binary(lambda b, x, y: at_most(b, y, x)),
    IsNaN=lambda b, x: differs(b, x, x),
    Less=binary(less),
    LessOrEqual=binary(at_most),
    Not=lambda b, x: equal(b, x, np.array(False)),
    Or=binary(either),
    Xor=binary(differs),
)


@builds("IsInf")
def is_inf(b: Builder, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    # Nothing equals a NaN.
    wanted = -np.inf if detect_negative else np.nan, np.inf if detect_positive else np.nan
    return either(b, *(equal(b, x, number_like(x, number)) for number in wanted))


@builds("Where")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Any:
    require_one_dtype(x, y)

    def of_data(condition: Value, *choices: Value) -> Any:
        numbers = (b.cast(one, "uint8") if dtype_in(x) == _BOOL else one for one in choices)
        return b.cast(b.op("where", condition, *numbers), dtype_in(x))

    return combine(b, np.where, "select", of_data, condition, x, y)


@builds("Sign")
def sign(b: Builder, x: Value) -> Any:
    zero, number = number_like(x, 0), functools.partial(converted, b, dtype=dtype_in(x))
    signs = subtract(b, number(less(b, zero, x)), number(less(b, x, zero)))
    return signs if dtype_in(x).kind in "iu" else where(b, differs(b, x, x), x, signs)
