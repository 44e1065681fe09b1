"""mean, sum and the fills."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, runner
from samples import FLOATS, INTEGERS


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(), (7,), (3, 4099), (2048, 2048)], ids=str)
def test_mean(place, dtype, shape):
    x = (
        np.full(shape, 0.1)
        if shape == (2048, 2048)
        else np.random.default_rng(0).standard_normal(shape)
    )
    x = np.asarray(x).astype(dtype)
    mean, gradient = runner("mean", place, x, {}, np.array(512, dtype))()
    assert_rounds_to(mean, np.asarray(x.astype(np.float64).mean()), 1)
    assert_rounds_to(gradient, np.full(shape, 512 / x.size), 512 / x.size)


def test_the_mean_of_nothing(place):
    mean, gradient = runner("mean", place, np.zeros((0, 3)), {}, np.array(1.0))()
    assert (np.isnan(mean), gradient.shape) == (True, (0, 3))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("count", [1, 2, 8, 9, 20])
def test_sum_rounds_once_and_wraps_integers(program, place, dtype, count):
    terms = np.random.default_rng(0).integers(0, 128, (count, 70001)).astype(dtype)
    total = plo.ops.sum([plo.data(f"x{i}", [None], dtype) for i in range(count)])
    (actual,) = plo.Executor(place).run(
        program, dict(zip(program.inputs, terms, strict=True)), total
    )
    np.testing.assert_array_equal(actual, terms.astype(np.int64).sum(0).astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, np.dtype(bool)], ids=str)
def test_fills(program, place, dtype):
    x = plo.data("x", [None, 3], dtype)
    fetches = [
        plo.ops.fill_constant(shape=[2, 3], value=1, dtype=dtype),
        plo.ops.fill_any_like(x, value=1),
        plo.ops.fill_zeros_like(x),
        plo.ops.fill_any_like(x, value=-np.inf, dtype="float16"),
    ]
    ones = np.ones((2, 3), dtype)
    expected = [ones, ones, np.zeros_like(ones), np.full((2, 3), -np.inf, np.float16)]
    for actual, wanted in zip(
        plo.Executor(place).run(program, {x: ones}, fetches), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, wanted, strict=True)
