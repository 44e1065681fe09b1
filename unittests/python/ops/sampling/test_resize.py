"""Every kernel of `resize` against dense matrices."""

import numpy as np
import pytest

import paddle_lite_ops as plo
import resize_oracle as oracle
from harness import assert_rounds_to, assert_same_bits, runner, under_each_kernel
from operands import channels_last, every_float, noise_and_exact
from paddle_lite_ops.testing._case import kernels_on

KERNELS = {"linear": oracle.triangle, "cubic": oracle.keys(-0.75), "lanczos": oracle.lanczos(3)}


def matrix(size, out, mode, antialias=False, exclude_outside=False):
    if mode in ("area", "adaptive"):
        return (oracle.overlap if mode == "area" else oracle.adaptive)(size, out)
    if mode == "nearest":
        return oracle.picked(size, [(2 * o + 1) * size // (2 * out) for o in range(out)])
    positions = [(o + 0.5) * size / out - 0.5 for o in range(out)]
    width = max(size / out, 1) if antialias else 1
    return oracle.filtered(size, positions, KERNELS[mode], width, exclude_outside)


def draw(random):
    rank, channels = int(random.integers(1, 4)), int(random.choice([1, 2, 3, 5, 8, 21, 64, 136]))
    longest = [5, 9, 70 if channels < 64 else 20][-rank:]
    sizes, out = ([int(random.integers(1, n)) for n in longest] for _ in range(2))
    if random.integers(2):
        sizes[-1] = -(-sizes[-1] // 8) * 8
    attrs = {
        "mode": str(random.choice(["nearest", "area", "adaptive", *KERNELS])),
        "antialias": bool(random.integers(2)),
        "exclude_outside": bool(random.integers(2)),
    }
    return (2, channels, *sizes), out, attrs


def check(place, shape, out, attrs, dtype, layout):
    matrices = [matrix(*pair, **attrs) for pair in zip(shape[2:], out, strict=True)]
    x, exact = noise_and_exact(shape, dtype)
    dy, exact_dy = noise_and_exact((*shape[:2], *out), dtype, 1)
    named = layout == "named last"
    if layout != "first":
        x, dy = (np.moveaxis(a, 1, -1).copy() if named else channels_last(a) for a in (x, dy))
    attrs = attrs | {"size": out, "data_format": "NHWC" if named else "NCHW"}
    run, ran = runner("resize", place, x, attrs, dy), set()
    for index, (op, given, factors) in enumerate(
        [("resize", exact, matrices), ("resize_grad", exact_dy, [m.T for m in matrices])]
    ):
        expected = oracle.apply(factors, given)
        magnitude = oracle.apply([np.abs(m) + (m != 0) for m in factors], np.abs(given))
        for kernel, results in under_each_kernel(op, place, run):
            result = np.moveaxis(results[index], -1, 1) if named else results[index]
            assert_rounds_to(result, expected, 8 * magnitude, f"{op} by {kernel}: {shape} {attrs}")
            ran.add(kernel)
    return ran


@every_float
def test_random_cases(place, dtype):
    random = np.random.default_rng(dtype.itemsize)
    for number in range(60):
        ran = check(place, *draw(random), dtype, ["first", "last", "named last"][number % 3])
        assert ran == set(kernels_on("resize", place))


@pytest.mark.parametrize(
    ("shape", "out", "layout"),
    [
        ((1, 2, 2, 2100), (3, 4500), "first"),
        ((1, 1, 4400), (130,), "first"),
        ((1, 3, 5, 1500), (2, 701), "last"),
        ((1, 260, 3, 40), (6, 80), "last"),
        ((3, 700, 4, 4), (8, 8), "first"),
    ],
)
def test_long_rows_and_many_planes(place, shape, out, layout):
    matrices = [matrix(*pair, "cubic", True) for pair in zip(shape[2:], out, strict=True)]
    x, dy = noise_and_exact(shape, "float32")[0], noise_and_exact(shape[:2] + out, "float32")[0]
    attrs = {"size": out, "mode": "cubic", "antialias": True}
    y, dx = runner("resize", place, channels_last(x) if layout == "last" else x, attrs, dy)()
    np.testing.assert_allclose(y, oracle.apply(matrices, x), atol=1e-5)
    np.testing.assert_allclose(dx, oracle.apply([m.T for m in matrices], dy), atol=2e-5)


@pytest.mark.parametrize("order", [np.asarray, channels_last])
def test_uint8_is_rounded_once_and_saturates(place, order):
    x = np.random.default_rng(0).choice(np.uint8([0, 3, 128, 255]), (2, 3, 37, 64))
    for size in ([11, 9], [50, 131]):
        exact = oracle.apply(
            [matrix(n, o, "cubic", True) for n, o in zip((37, 64), size, strict=True)], x
        )
        run = runner("resize", place, order(x), {"size": size, "mode": "cubic", "antialias": True})
        for kernel, (y,) in under_each_kernel("resize", place, run):
            assert y.dtype == np.uint8
            assert np.abs(y - exact.clip(0, 255)).max() < 0.502, kernel
    assert exact.min() < -1 and exact.max() > 256


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "bool"])
def test_nearest_takes_labels(place, dtype):
    x = (np.arange(-6, 6).reshape(1, 2, 2, 3) * (2**60 + 1)).astype(dtype)
    (y,) = runner("resize", place, x, {"scale": 2, "mode": "nearest"})()
    assert_same_bits(y, x.repeat(2, 2).repeat(2, 3))


@pytest.mark.parametrize("order", [np.asarray, channels_last])
@pytest.mark.parametrize("size", [(17, 65), (5, 17), (9, 5)])
def test_an_infinity_reaches_only_the_outputs_that_weigh_it(place, order, size):
    x = np.zeros((1, 2, 9, 33), "float32")
    x[0, 1, 4, 15:17] = np.inf
    run = runner("resize", place, order(x), {"size": size, "coordinates": "align_corners"})
    matrices = [
        oracle.filtered(n, np.linspace(0, n - 1, o), oracle.triangle)
        for n, o in zip((9, 33), size, strict=True)
    ]
    expected = np.where(oracle.apply(matrices, np.isinf(x)) > 0, np.inf, 0).astype("float32")
    for kernel, (y,) in under_each_kernel("resize", place, run):
        assert_same_bits(y, expected, kernel)


def test_the_bits_do_not_depend_on_the_threads(threads):
    x, dy = (noise_and_exact((1, 3, n, n + 9), "float32")[0] for n in (300, 500))
    run = runner("resize", plo.CPUPlace(), x, {"size": dy.shape[2:], "mode": "cubic"}, dy)
    results = []
    for count in (1, 5):
        threads(count)
        results.append(run())
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(("arithmetic", "size"), [("exact", 63), ("float32", 63), ("float64", 62)])
def test_a_scale_gives_the_size_also_of_an_open_axis(program, arithmetic, size):
    x = plo.data("x", [None, 1, None])
    y = plo.ops.resize(x, scale=0.7, scale_arithmetic=arithmetic)
    back = plo.ops.resize(y, like=x)
    assert y.shape == back.shape == (-1, 1, -1)
    results = plo.Executor(plo.CPUPlace()).run(program, {x: np.ones((2, 1, 90))}, [y, back])
    assert [result.shape for result in results] == [(2, 1, size), (2, 1, 90)]


@pytest.mark.parametrize(
    ("attrs", "error", "message"),
    [
        ({}, ValueError, "one of Like, a size and a scale is required"),
        ({"size": [2, 3, 4]}, ValueError, "size must have 1 entry, or 2 for the axes of X"),
        ({"scale": 0.1}, ValueError, r"at least 1, and not become \[0, 0\]"),
        ({"scale": float("nan")}, ValueError, "scale must be greater than 0"),
        ({"scale": 2**29}, ValueError, r"at most 2\^30"),
        ({"size": 8, "scale": 1e-9}, ValueError, r"scale must take the sizes \[4, 5\] to about"),
        ({"size": 2, "roi": [0, 0, 1, 1]}, ValueError, "roi goes with tf_crop_and_resize"),
        ({"scale": 2, "fit": "not_larger"}, ValueError, "fit takes a size or Like"),
    ],
)
def test_bad_attributes_are_named(attrs, error, message):
    with pytest.raises(error, match=message):
        plo.ops.resize(np.ones((1, 1, 4, 5)), **attrs)
