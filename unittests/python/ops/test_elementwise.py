"""Functions of elements, broadcasting arithmetic, casts and fills, against NumPy."""

import math

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import (
    assert_rounds_to,
    assert_same_bits,
    differentiate,
    runner,
    under_each_kernel,
)
from operands import (
    channels_last,
    evaluate,
    every_float,
    noise_and_exact,
    rounded_twice,
    sum_to,
)
from samples import FLOATS, INTEGERS, noise

FUNCTIONS = {
    "abs": (np.abs, np.sign),
    "erf": (np.vectorize(math.erf), lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "pow": (lambda x: x**3, lambda x: 3 * x * x),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 / np.cosh(x / 2) ** 2),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("type", FUNCTIONS)
def test_functions(place, type, dtype):
    x = np.linspace(0.01 if type in ("log", "sqrt") else -4, 4, 101).astype(dtype)
    results = runner(type, place, x, {"factor": 3} if type == "pow" else {}, np.full_like(x, 2))()
    value, slope = (function(x.astype(np.float64)) for function in FUNCTIONS[type])
    for actual, exact in zip(results, (value, 2 * slope), strict=True):
        assert_rounds_to(actual, exact, 2 * np.abs(exact))


def test_every_sigmoid_kernel_on_every_length(place):
    x = np.append(np.linspace(-80, 80, 70001), [-np.inf, np.inf, -1e30, 1e30]).astype("float32")
    exact = np.exp(-np.logaddexp(0, -x.astype(np.float64)))
    for kernel, (whole,) in under_each_kernel("sigmoid", place, runner("sigmoid", place, x, {})):
        np.testing.assert_allclose(whole, exact, rtol=1e-6, atol=1e-38, err_msg=kernel)
        with plo.use_kernel(kernel):
            for part in (slice(35001, 35001 + length) for length in range(35)):
                assert_same_bits(runner("sigmoid", place, x[part], {})()[0], whole[part], kernel)


def test_sigmoid_and_clip_at_the_extremes(place):
    x = np.float32([-np.inf, -200, 0, 6, 200, np.inf, np.nan])
    for type, attrs, values, slopes in (
        (
            "sigmoid",
            {},
            [0, 0, 0.5, 0.997527, 1, 1, np.nan],
            [0, 0, 0.25, 0.00246651, 0, 0, np.nan],
        ),
        ("clip", {"min": -1, "max": 6}, [-1, -1, 0, 6, 6, 6, np.nan], [0, 0, 1, 0, 0, 0, 1]),
        ("clip", {"min": 3, "max": 2}, [2] * 6 + [np.nan], [0] * 6 + [1]),
        ("clip", {}, x, [1] * 7),
    ):
        np.testing.assert_allclose(
            runner(type, place, x, attrs, np.ones_like(x))(), [values, slopes], 1e-5
        )


@every_float
@pytest.mark.parametrize(("type", "slope"), [("relu", 0), ("leaky_relu", 0.25)])
def test_rectifiers(place, dtype, type, slope):
    x = np.tile([-np.inf, -2, 0, 3, np.inf, np.nan], 20001).astype(dtype)
    attrs = {"alpha": slope} if slope else {}
    out, gradient = differentiate(type, place, [x], attrs, np.full_like(x, 4))()
    expected = [-np.inf if slope else 0, -2 * slope + 0.0, 0, 3, np.inf, np.nan]
    assert_same_bits(out, np.tile(expected, 20001).astype(dtype))
    assert_same_bits(gradient, np.tile([4 * slope] * 3 + [4] * 3, 20001).astype(dtype))


@every_float
@pytest.mark.parametrize("after", [True, False])
def test_scale(place, dtype, after):
    (x, exact), (upstream, weights) = (
        noise_and_exact((3, 70), dtype),
        noise_and_exact((3, 70), dtype, 1),
    )
    attrs = {"scale": -3, "bias": 0.5, "bias_after_scale": after}
    out, gradient = differentiate("scale", place, [x], attrs, upstream)()
    assert_rounds_to(out, exact * -3 + 0.5 if after else (exact + 0.5) * -3, 16)
    assert_rounds_to(gradient, weights * -3, 16)


def test_cast_between_all_dtypes(place):
    dtypes = [*FLOATS, *INTEGERS, np.dtype(bool)]
    for source in dtypes:
        x = np.array([0, 1, 2.75, 100]).astype(source)
        results = evaluate(place, lambda x: [plo.ops.cast(x, out_dtype=d) for d in dtypes], x)
        for result, dtype in zip(results, dtypes, strict=True):
            assert_same_bits(result, x.astype(np.float64).astype(dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_cast_saturates(place, dtype):
    x, limits = np.array([-np.inf, -1e30, np.nan, 1e30, -0.9], np.float32), np.iinfo(dtype)
    (out,) = runner("cast", place, x, {"out_dtype": dtype})()
    assert out.tolist() == [limits.min, limits.min, 0, limits.max, 0]


def test_the_gradient_of_a_cast_has_the_inputs_dtype(place):
    x, upstream = np.ones(2, np.float32), np.array([2, 3], np.float16)
    gradient = differentiate("cast", place, [x], {"out_dtype": "float16"}, upstream)()[1]
    assert_same_bits(gradient, upstream.astype(np.float32))


BROADCASTS = [
    ((), ()),
    ((5, 70), (5, 70)),
    ((300, 70), (70,)),
    ((4, 6, 50, 41), (6, 1, 1)),
    ((4, 6, 5, 3), (4, 6, 1, 1)),
    ((4, 6, 5, 3), (6, 5, 3)),
    ((4, 1, 5, 1), (1, 6, 1, 3)),
    ((), (90, 1000)),
    ((7, 1), (3, 7, 2)),
    ((0, 3), (3,)),
    ((2, 0), (2, 1)),
]


@every_float
@pytest.mark.parametrize("type", ["elementwise_add", "elementwise_mul"])
def test_broadcasting(place, dtype, type):
    for shapes in BROADCASTS:
        (x, a), (y, b) = noise_and_exact(shapes[0], dtype), noise_and_exact(shapes[1], dtype, 1)
        upstream, weights = noise_and_exact(np.broadcast_shapes(*shapes), dtype, 2)
        exact, slopes = (a + b, (1, 1)) if type == "elementwise_add" else (a * b, (b, a))
        for first in [x, channels_last(x)] if x.ndim == 4 else [x]:
            out, *gradients = differentiate(type, place, [first, y], {}, upstream)()
            assert_rounds_to(out, np.asarray(exact), np.abs(exact), shapes)
            for gradient, slope, shape in zip(gradients, slopes, shapes, strict=True):
                terms = np.asarray(weights * slope)
                size = sum_to(np.asarray(np.abs(terms)), shape)
                size *= rounded_twice(dtype) if type == "elementwise_mul" else 1
                assert_rounds_to(gradient, sum_to(terms, shape), size, shapes)


@pytest.mark.parametrize(
    "shapes", [[(3, 5), (3, 5)], [(3, 1), (3, 5)], [(3, 5), (5,)], [(3, 1), (5,)]]
)
def test_division(place, shapes):
    x, y, upstream = noise(*shapes[0]), 2 + noise(*shapes[1]) ** 2, noise(3, 5)[::-1]
    out, *gradients = differentiate("elementwise_div", place, [x, y], {}, upstream)()
    assert_same_bits(out, x / y)
    for actual, terms in zip(gradients, (upstream / y, -upstream * x / y / y), strict=True):
        axes = tuple(axis for axis, size in enumerate((1, *actual.shape)[-2:]) if size == 1)
        np.testing.assert_allclose(actual, terms.sum(axes).reshape(actual.shape), atol=1e-6)


def test_paddles_axis_and_wrapping_integers(place):
    x, y = np.full((2, 3, 4), 100, np.int8), np.array([1, 2, 30], np.int8)
    (out,) = runner("elementwise_add", place, x, {"axis": 1}, None, y)()
    assert_same_bits(out, x + y[:, None])
    (out,) = runner("elementwise_mul", place, y, {"axis": 1}, None, x)()
    assert_same_bits(out, x * y[:, None])


def test_broadcasting_unknown_sizes(program):
    total = plo.ops.elementwise_add(plo.data("x", [None, 3, 1]), plo.data("y", [None, None, None]))
    assert total.shape == (-1, 3, -1)
    for x, y in [(1, 4), (4, 1), (4, 4), (0, 1), (1, 0)]:
        unknowns = {"x[0]": x, "y[0]": y, "y[1]": 1, "y[2]": 2}
        assert program._core.shape(total._id, unknowns) == [*np.broadcast_shapes((x,), (y,)), 3, 2]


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
