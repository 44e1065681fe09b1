"""Kernels of one body, as a plugin writes them."""

import math
import re

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, runner
from operands import every_float, noise_and_exact
from paddle_lite_ops import _core


@pytest.fixture(scope="module", autouse=True)
def _body_ops(library):
    plo.load_op_library(library("body_ops"))


def histogram(place, x, bins, size):
    return runner("body__histogram", place, x, {"size": size}, None, bins)()[0]


def test_one_body_gives_a_kernel_for_each_device():
    expected = [("reference", "CPU"), ("generic", "CUDA")][: 1 + _core.built_with_cuda()]
    assert [(str(kernel), kernel.device) for kernel in plo.kernels("body__center")] == expected
    x = noise_and_exact((2, 3, 40), "float32")[0]
    assert plo.testing.check_op("body__center", [x])
    assert plo.testing.check_op(
        "body__histogram", [x, np.arange(240).reshape(x.shape) % 9], {"size": 7}
    )


@every_float
def test_a_scatter_gives_the_same_bits_in_any_order_and_on_any_device(place, threads, dtype):
    random = np.random.default_rng(0)
    bins = random.integers(-1, 42, 100_000)
    # The bins differ widely in size, and each keeps its own precision.
    x = (random.standard_normal(bins.shape) * 2.0 ** (-bins * dtype.itemsize // 8)).astype(dtype)
    exact, sizes = (
        np.array([math.fsum(terms[bins == k]) for k in range(40)])
        for terms in (x.astype(np.float64), np.abs(x.astype(np.float64)))
    )
    threads(1)
    first = histogram(plo.CPUPlace(), x, bins, 40)
    assert_rounds_to(first, exact, sizes if dtype == np.float64 else np.abs(exact))
    threads(4)
    order = random.permutation(len(x))
    assert_same_bits(histogram(place, x[order], bins[order], 40), first)


def test_a_scatter_keeps_infinities_and_nan_to_their_own_sums(place):
    inf, nan = np.inf, np.nan
    x = np.float64([inf, 1, -inf, -inf, inf, -inf, nan, 1, 1e308, 1e308, -1e308, 5e-324, 5e-324])
    bins = np.array([0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 5])
    assert_same_bits(
        histogram(place, x, bins, 7), np.float64([inf, -inf, nan, nan, 1e308, 1e-323, 0])
    )


@pytest.mark.parametrize(
    "shape", [(3, 5, 7), (40, 70, 1), (2, 5000, 1), (1, 1500, 3), (900, 2, 33)]
)
def test_sums_scratch_and_lines(place, shape):
    x, exact = noise_and_exact(shape, "float32")
    out, peak = runner("body__center", place, x, {})()
    assert_rounds_to(out, exact - exact.mean((0, 2), keepdims=True), 1)
    assert_same_bits(peak, x.max(1).ravel())


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({}, "scratch memory must follow from shapes and attributes alone"),
        ({"entries": []}, "the op asked for entry 1 of the attribute [], which has 0"),
    ],
)
def test_a_mistake_outside_the_loops_is_named(attrs, message):
    with pytest.raises(ValueError, match=f"body__mistaken: .*{re.escape(message)}"):
        plo.ops.body__mistaken(np.array([100]), **attrs)
