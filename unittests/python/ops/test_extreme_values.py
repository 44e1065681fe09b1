"""Results that fit their dtype are right, however large or small the steps on the way."""

import ml_dtypes
import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits, differentiate, runner, under_each_kernel
from samples import FLOATS, Sample, noise

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_layouts = pytest.mark.parametrize("layout", ["first", "strided"])
# Its exponent has room for the square of any float64.
EXACT = np.longdouble


def exact(array):
    return np.asarray(array).astype(np.float64).astype(EXACT)


def limits(dtype):
    """The largest value, the least normal one, the least of all, and the spacing at 1."""
    info = ml_dtypes.finfo(dtype)
    return [float(value) for value in (info.max, info.tiny, info.smallest_subnormal, info.eps)]


def widened(dtype):
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def assert_close(actual, expected, size=None, label="", roundings=1):
    """Within roundings to the dtype, and some of the arithmetic's on terms of that size."""
    largest, _, least, spacing = limits(actual.dtype)
    size = np.abs(expected) if size is None else size
    allowed = roundings * spacing * np.abs(expected) + 32 * limits(widened(actual.dtype))[3] * size
    fits = np.abs(expected) <= largest
    assert fits.any(), label
    assert np.all((np.abs(exact(actual) - expected) <= allowed + least)[fits]), (
        f"{label}: {actual} is not {expected}"
    )


def laid_out(layout, array):
    return Sample(array.shape, {}, layout).place_in(array)


def batch_norm(place, layout, x, scale, bias, upstream, epsilon):
    """The result, and the gradients of the input, the scale and the bias."""
    channels = [np.full(x.shape[1], value, widened(x.dtype)) for value in (scale, bias, 0, 1)]
    inputs, attrs = [laid_out(layout, x), *channels], {"epsilon": epsilon}
    return differentiate("batch_norm", place, inputs, attrs, laid_out(layout, upstream))()[:4]


@every_float
@both_layouts
@pytest.mark.parametrize("epsilon", [1e-5, 1e-90, 0])
def test_a_constant_channel_normalizes_to_exactly_its_bias(place, dtype, layout, epsilon):
    largest, tiny, least, _ = limits(dtype)
    levels = np.array([0, 0.1, -77.7, 12345.6, largest, -largest / 3, 1.7 * tiny, least])
    x = np.broadcast_to(levels[:, None], (3, 8, 1501)).astype(dtype, order="C")
    upstream = noise(*x.shape, dtype=dtype)
    for bias in (0, 0.25):
        y, _, scale_gradient, _ = batch_norm(place, layout, x, 3, bias, upstream, epsilon)
        assert np.all(y == bias)
        assert np.all(scale_gradient == 0)


def batches(dtype):
    """For each name: a channel's values, epsilon, the scale, and the upstream gradient's size."""
    largest, tiny, least, spacing = limits(dtype)
    random = np.random.default_rng(0)
    even, steps = random.uniform(-1, 1, 6000), random.integers(0, 3, 6000)
    first, root = np.arange(6000) == 0, largest**0.5
    return {
        "squares overflow": (even * root * 8, 1e-5, 1, 1),
        "distances overflow": (even * largest, 1e-5, 1, root),
        "the first is far": (np.where(first, -largest, largest), 1e-5, 1, root),
        "the sum overflows": ((0.9 + even / 10) * largest, 1e-5, 1, root),
        "a small variance": (4096 * (1 + steps * spacing), 0, 1, 1 / 64),
        "one step in a large mean": (largest / 2 * (1 - first * spacing), 1e-5, 1, 1),
        "squares underflow": (even * tiny * 8, 0, 1, 1 / root),
        "the inverse overflows": (np.round(even * 60) * least, 0, 1, 1 / root),
        "epsilon outweighs": (even * tiny * 64, 1e-5, 1, 1),
        "a huge scale": (even + first, 1e-5, largest / 8, 1 / 64),
    }


@every_float
@both_layouts
@pytest.mark.parametrize("case", batches(FLOATS[0]))
def test_batch_norm_in_training(place, dtype, layout, case):
    values, epsilon, scale, size = batches(dtype)[case]
    x = np.stack([values, -values[::-1]]).reshape(2, 4, -1).swapaxes(0, 1).astype(dtype, order="C")
    upstream = (noise(*x.shape).astype(np.float64) * size).astype(dtype)
    y, *gradients = batch_norm(place, layout, x, scale, 0.5, upstream, epsilon)

    def mean(terms):
        return terms.mean((0, 2), keepdims=True)

    centred, weights = exact(x) - exact(x[:1, :, :1]), exact(upstream)
    centred -= mean(centred)
    inverse = 1 / np.sqrt(mean(centred**2) + epsilon)
    normal, scale = centred * inverse, exact(widened(dtype).type(scale))
    # Sums of float64s have no wider type to go in, so their error grows with the terms.
    chain = 64 if dtype == np.float64 else 1
    assert_close(y, normal * scale + 0.5, (1 + np.abs(normal)) * scale * chain)
    own = weights - mean(weights) - normal * mean(weights * normal)
    reach = (4 + np.abs(normal)) * size * chain
    assert_close(gradients[0], own * inverse * scale, reach * inverse * scale)
    for actual, terms in zip(gradients[1:], (weights * normal, weights), strict=True):
        assert_close(actual, terms.sum((0, 2)), np.abs(terms).sum((0, 2)))


@every_float
@both_layouts
def test_running_statistics_that_fit_are_kept(place, dtype, layout):
    largest, tiny, _, spacing = limits(dtype)
    signs = np.resize([1.0, -1.0], 600)
    channels = [
        np.full(600, largest),
        signs * 2 * largest**0.5,
        signs * 64 * tiny**0.5,
        4096 * (1 + (signs > 0) * spacing),
    ]
    x = np.stack(channels)[None].astype(dtype)
    main, startup, scope, executor = plo.Program(), plo.Program(), plo.Scope(), plo.Executor(place)
    with plo.program_guard(main, startup):
        y = plo.layers.batch_norm(plo.data("x", x.shape, dtype), momentum=0.875, name="norm")
    executor.run(startup, scope=scope)
    scope["norm.running_var"] = np.zeros(4, widened(dtype))
    executor.run(main, {"x": laid_out(layout, x)}, y, scope)
    values = exact(x[0])
    assert_close(scope["norm.running_mean"], values.mean(1) / 8, np.abs(values).mean(1) / 8)
    assert_close(scope["norm.running_var"], (values - values[:, :1]).var(1) / 8)


def norms(dtype):
    """For each name, the sizes of the input and of the upstream gradient."""
    largest, tiny, least, _ = limits(dtype)
    return {
        "ordinary": (1, 1),
        "the norm overflows": (largest, 1),
        "the norm is subnormal": (5 * least, 1),
        "the quotient overflows": (16 * tiny, largest**0.5),
        "the quotient underflows": (largest / 64, tiny**0.5),
    }


@every_float
@both_layouts
@pytest.mark.parametrize("p", [2, 1, 0.5, 3, 60])
def test_the_gradient_of_a_norm(place, dtype, layout, p):
    random, sizes = np.random.default_rng(0), np.array([*norms(dtype).values()] * 8)
    x = (random.uniform(-1, 1, (2, 40, 37)) * sizes[:, :1]).astype(dtype)
    upstream = (random.uniform(0.5, 1, (2, 40, 17)) * sizes[:, 1:]).astype(dtype)
    expected = np.zeros(x.shape, EXACT)
    for window in range(17):
        span = np.s_[..., 2 * window : 2 * window + 5]
        taps = exact(x[span])
        with np.errstate(all="ignore"):
            shares = np.abs(taps) / np.abs(taps).max(-1, keepdims=True)
            slopes = (shares / (shares**p).sum(-1, keepdims=True) ** EXACT(1 / p)) ** (p - 1)
            slopes = np.where(taps == 0, 0, np.sign(taps) * slopes)
        expected[span] += slopes * exact(upstream[..., window, None])
    attrs = {"pooling_type": "lp", "norm_type": p, "ksize": 5, "strides": 2}
    run = runner("pool1d", place, laid_out(layout, x), attrs, laid_out(layout, upstream))
    for kernel, (_, gradient) in under_each_kernel("pool1d_grad", place, run):
        assert_close(gradient, expected, np.abs(expected) * max(p / 8, 1), kernel, roundings=2)


def test_the_gradient_of_a_long_window_whose_norm_overflows(place):
    x = np.full((1, 2, 300, 300), 1000, np.float16)
    attrs = {"pooling_type": "lp", "global_pooling": True}
    run = runner("pool2d", place, x, attrs, np.full((1, 2, 1, 1), 75, np.float16))
    for kernel, (out, gradient) in under_each_kernel("pool2d_grad", place, run):
        assert np.all(np.isinf(out)), kernel
        assert np.all(gradient == 0.25), kernel


@both_layouts
def test_the_gradient_of_norms_in_a_batch_that_goes_in_groups(place, threads, layout):
    threads(1)
    x, upstream = noise(7, 2, 3001) * np.float32(1e-39), noise(7, 2, 3000)
    attrs, copies = {"pooling_type": "lp", "ksize": 2}, 10 if place == plo.CPUPlace() else 450

    def gradient(count):
        many, weights = (laid_out(layout, np.tile(one, (count, 1, 1))) for one in (x, upstream))
        return runner("pool1d", place, many, attrs, weights)()[1]

    np.testing.assert_array_equal(gradient(copies), np.tile(gradient(1), (copies, 1, 1)))


@both_layouts
def test_extreme_norms_give_the_same_bits_at_any_thread_count(threads, layout):
    x = noise(2, 21, 70, 90) * np.float32(1e37) ** np.sign(noise(2, 21, 70, 1))
    attrs = {"pooling_type": "lp", "ksize": 3, "paddings": 1}
    run = runner("pool2d", plo.CPUPlace(), laid_out(layout, x), attrs, 100 * noise(*x.shape))
    threads(1)
    expected = run()[1]
    assert np.all(np.isfinite(expected))
    for count in (2, 7):
        threads(count)
        assert_same_bits(run()[1], expected)


def near_certain(dtype, classes):
    """Rows whose class 1 is ever more certain, the log-probabilities, and the others' probability."""
    leads = np.array([0, 4, 8, 12, 20, 40, 80])[:, None]
    x = (np.round(noise(7, classes)) + leads * (np.arange(classes) == 1)).astype(dtype)
    distances = exact(x) - exact(x[:, 1:2])
    rest = np.delete(np.exp(distances), 1, 1).sum(1, keepdims=True)
    return x, distances - np.log1p(rest), rest / (1 + rest)


@every_float
@pytest.mark.parametrize("classes", [3, 70])
def test_log_probabilities_and_their_gradients_near_certainty(place, dtype, classes):
    x, logs, doubt = near_certain(dtype, classes)
    chosen = np.broadcast_to(np.arange(classes) == 1, x.shape)
    slopes, weights = np.where(chosen, doubt, -np.exp(logs)), chosen.astype(dtype)
    out, gradient = runner("log_softmax", place, x, {}, weights)()
    assert_close(out, logs)
    assert_close(gradient, slopes)
    for label in (np.ones(7, np.int64), weights):
        attrs, ones = {"soft_label": label is weights}, np.ones((7, 1), dtype)
        loss, gradient = runner("softmax_with_cross_entropy", place, x, attrs, ones, label)()
        assert_close(loss, -logs[:, 1:2])
        assert_close(gradient, -slopes)
    if dtype.itemsize > 2:  # This gradient reads the probabilities as they were stored.
        assert_close(runner("softmax", place, x, {}, weights)()[1], slopes * np.exp(logs[:, 1:2]))


@pytest.mark.parametrize("length", [3, 16, 37, 1025, 2048, 2049])
def test_softmax_of_rows_from_certain_to_subnormal(place, length):
    x = np.full((9, length), -np.inf, "float32")
    x[:6, :3] = [[3, 3, -np.inf], [0, -95, -103], [0, -105, -3e38], [3e38, 0, -3e38], [np.inf, 0, 0], [0, np.nan, 0]]  # fmt: skip
    x[6], x[6, -1] = -17, 0
    x[7] = np.linspace(-80, 0, length)
    with np.errstate(invalid="ignore"):
        terms = np.exp(exact(x) - exact(x).max(1, keepdims=True))
    expected = terms / terms.sum(1, keepdims=True)
    (actual,) = runner("softmax", place, x, {})()
    np.testing.assert_allclose(actual, expected, 1e-6, 2.0**-149)
    np.testing.assert_array_equal(actual[2], expected[2].astype("float32"))


def test_log_softmax_of_ties_and_infinities(place):
    x = np.float32([[3, 3, -np.inf], [-np.inf, 7, -np.inf], [np.inf, 0, 0], [0, np.nan, 0]])
    half, nan = np.log(np.float32(0.5)), [np.nan] * 3
    expected = [[half, half, -np.inf], [-np.inf, 0, -np.inf], nan, nan]
    np.testing.assert_allclose(
        runner("log_softmax", place, x.T.copy(), {"axis": 0})()[0].T, expected, 1e-6
    )


@every_float
def test_a_mean_whose_sum_overflows(place, dtype):
    x = (np.random.default_rng(0).uniform(0.5, 1, 999) * limits(dtype)[0]).astype(dtype)
    assert_close(runner("mean", place, x, {})()[0], exact(x).mean())


@every_float
@pytest.mark.parametrize(("k", "beta"), [(2, 0.75), (0, 0.5)])
def test_lrn_of_huge_and_tiny_values(place, dtype, k, beta):
    largest, tiny, _, _ = limits(dtype)
    sizes = np.array([largest, 4 * largest**0.5, largest**0.3, 1, tiny**0.3, 64 * tiny])
    x = (np.random.default_rng(0).uniform(0.5, 1, (6, 7)) * sizes[:, None]).astype(dtype)
    upstream, attrs = noise(6, 7, dtype=dtype), {"n": 3, "k": k, "alpha": 0.25, "beta": beta}
    out, gradient = runner("lrn", place, x, attrs, upstream)()
    values, near = exact(x), exact(np.abs(np.arange(7) - np.arange(7)[:, None]) <= 1)
    base = k + values**2 @ near / 4
    assert_close(out, values * base**-beta)
    own, others = exact(upstream) * base**-beta, exact(upstream) * values * base ** (-beta - 1)
    size = np.abs(own) + values * (np.abs(others) @ near)
    assert_close(gradient, own - beta / 2 * values * (others @ near), size)


@every_float
@pytest.mark.parametrize("shape", [(2, 3, 2), (2,), (2, 1, 2)])
def test_the_gradient_of_a_divisor(place, dtype, shape):
    root = 2.0 ** (ml_dtypes.finfo(dtype).maxexp // 2)
    # Upstream over y overflows in the first column, and underflows in the second.
    x, upstream = (
        np.broadcast_to(pair, (2, 3, 2)).astype(dtype)
        for pair in ([3 / root / 1024, root * (root / 4)], [root * 4, 5 / root / 64])
    )
    y = np.broadcast_to([1 / root, root], shape).astype(dtype)
    gradient = differentiate("elementwise_div", place, [x, y], {}, upstream)()[2]
    terms = (-exact(upstream) * exact(x) / exact(y) ** 2)[0, 0]
    assert_close(gradient, np.broadcast_to(terms * (x.size // y.size), shape))


def test_batch_norm_with_a_huge_scale_distance_or_gradient(place):
    def normalize(x, scale=1, mean=0, variance=1, upstream=None, **attrs):
        more = np.float32([[scale], [0], [mean], [variance]])
        return runner("batch_norm", place, np.float32(x)[:, None], attrs, upstream, *more)()[
            -1
        ].ravel()

    assert normalize([3e38] * 3, scale=1e34).tolist() == [0] * 3
    frozen = normalize([3e38], mean=-3e38, variance=1e30, use_global_stats=True)
    np.testing.assert_allclose(frozen, 6e23, 1e-6)
    x, upstream = np.array([3, -3, 1, 0]), np.float32([[3], [0], [-1], [2]])
    huge = normalize(x * 1e38, upstream=upstream * 1e36)
    np.testing.assert_allclose(huge, normalize(x * 1e3, upstream=upstream * 10), 1e-5)
