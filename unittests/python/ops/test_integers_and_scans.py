"""Division with a remainder, integer powers, running sums and scattered rows, against NumPy."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits
from paddle_lite_ops import ops
from samples import INTEGERS, noise


def on(place, op, *arrays, **attrs):
    program = plo.Program()
    with plo.program_guard(program):
        feed = {plo.data(str(at), one.shape, one.dtype): one for at, one in enumerate(arrays)}
        return plo.Executor(place).run(program, feed, op(*feed, **attrs))[0]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_at_their_limits(place, dtype):
    limits = np.iinfo(dtype)
    y = np.array([limits.min, limits.max, 0, 1, 2, 7, -1, -2, -7]).astype(dtype)
    x = y[:, None]
    with np.errstate(all="ignore"):
        expected = x // y, x % y, np.fmod(x, y)
        towards_zero = expected[0] + (expected[1] != expected[2]).astype(dtype)
    assert_same_bits(on(place, ops.elementwise_floordiv, x, y), expected[0])
    assert_same_bits(on(place, ops.elementwise_mod, x, y), expected[1])
    assert_same_bits(on(place, ops.elementwise_mod, x, y, truncate=True), expected[2])
    assert_same_bits(on(place, ops.elementwise_floordiv, x, y, truncate=True), towards_zero)
    powers = [[pow(a, abs(b), 2**limits.bits) * (b >= 0 or abs(a) == 1) for b in y.tolist()] for a in y.tolist()]  # fmt: skip
    assert_same_bits(
        on(place, ops.elementwise_pow, x, y), np.array(powers, np.uint64).astype(dtype)
    )


def test_remainders_of_floats(place):
    y = np.float32([0, -0.0, 1.5, -1.5, 4.5, -4, np.inf, -np.inf, np.nan, 1e30])
    with np.errstate(all="ignore"):
        for truncate, expected in ((False, np.mod), (True, np.fmod)):
            actual = on(place, ops.elementwise_mod, y[:, None], y, truncate=truncate)
            assert_same_bits(actual, expected(y[:, None], y))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scans(place, dtype):
    x = np.round(3 * noise(3, 7, 4)).astype(dtype)
    for op, expected, first in ((ops.cumsum, np.cumsum, 0), (ops.cumprod, np.cumprod, 1)):
        np.testing.assert_array_equal(on(place, op, x, axis=1), expected(x, 1))
        shifted = np.concatenate([np.full((3, 7, 1), first), x[..., :0:-1]], 2)
        actual = on(place, op, x, exclusive=True, reverse=True)
        np.testing.assert_array_equal(actual, expected(shifted, 2)[..., ::-1])


@pytest.mark.parametrize("width", [1, 300])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_rows_are_scattered_in_order(place, reduction, width):
    x, updates = noise(9, width), noise(40, width)
    index, expected = np.random.default_rng(0).integers(-9, 8, 40), x.copy()
    updates[5, 0] = np.nan
    merge = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    for row, update in zip(index, updates, strict=True):
        expected[row] = merge[reduction](expected[row], update) if reduction in merge else update
    assert_same_bits(on(place, ops.scatter_rows, x, index, updates, reduction=reduction), expected)
    with pytest.raises(ValueError, match="9"):
        on(place, ops.scatter_rows, x, np.full(40, 9), updates)
