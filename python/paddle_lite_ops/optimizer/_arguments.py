"""Checks of the numbers that a step is built from."""

import math
from numbers import Integral, Real


def number(label: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{label} must be a number, got {value!r}")
    if not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{label} must be at least 0 and {limit}, got {value}")
    return float(value)


def count(label: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{label} must be an integer, got {value!r}")
    if not least <= int(value) < 2**53:
        raise ValueError(f"{label} must be from {least} to 2^53 - 1, got {value}")
    return int(value)
