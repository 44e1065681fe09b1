"""Comparisons whose failure shows the worst element."""

import numpy as np

from ._case import Array, is_floating


def rounding_of(dtype: np.dtype[np.generic]) -> float:
    """The spacing of a floating-point dtype's numbers at 1."""
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype.name).eps)


def assert_close(
    actual: Array, expected: Array, label: str, *, atol: float, rtol: float, equal_nan: bool
) -> None:
    """Integers must be equal, whatever the tolerances."""
    if actual.shape != expected.shape:
        raise AssertionError(f"{label}: the shape is {actual.shape}, expected {expected.shape}")
    if is_floating(actual):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        wrong = ~np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
        allowed = f" (atol {atol:.3g}, rtol {rtol:.3g})"
    else:
        wrong, allowed = np.asarray(actual != expected), ""
    if not wrong.any():
        return
    with np.errstate(invalid="ignore"):
        error = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    worst = np.unravel_index(
        np.argmax(np.where(wrong, np.nan_to_num(error, nan=np.inf), -1)), wrong.shape
    )
    raise AssertionError(
        f"{label}: {wrong.sum()} of {wrong.size} elements differ{allowed}; the worst, at "
        f"{[int(i) for i in worst]}, is {actual[worst]}, expected {expected[worst]}"
    )


def assert_within_rounding(actual: Array, expected: Array, label: str, at_least: float = 0) -> None:
    """Allows what another order of summing can change, or that relative error if it is more."""
    allowed = scale = 0.0
    if is_floating(actual):
        allowed = max(rounding_of(actual.dtype) * (2 if actual.itemsize == 2 else 256), at_least)
        sizes = np.abs(expected.astype(np.float64))
        scale = float(np.max(sizes, initial=0, where=np.isfinite(sizes)))
    assert_close(actual, expected, label, atol=allowed * scale / 4, rtol=allowed, equal_nan=True)
