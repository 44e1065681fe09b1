"""Every kernel, and so every instruction set, against the NumPy oracle."""

import numpy as np
import pytest

import paddle_lite_ops as plo
import pooling_oracle
import samples
from harness import assert_same_bits, kernels_on, runner, under_each_kernel
from pooling_checks import check_max

ROUNDS = 40


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_cases(place, rank):
    type, ran = f"max_pool{rank}d_with_index", set()
    random = np.random.default_rng(rank)
    dtypes = samples.FLOATS[:3] * 3 + samples.FLOATS + samples.INTEGERS
    for family in samples.families(ROUNDS):
        sample = samples.draw(random, rank, family)
        sample.attrs["nan_policy"] = str(random.choice(["propagate", "ignore"]))
        sample.attrs["mask_dtype"] = str(random.choice(["int32", "int32", "int64"]))
        x = samples.values(random, sample.shape, dtypes[random.integers(len(dtypes))], special=True)
        ran |= check_max(type, place, sample, x, random)
    registered = {(op, kernel) for op in (type, f"{type}_grad") for kernel in kernels_on(op, place)}
    only_averages = {
        (f"{type}_grad", kernel) for kernel in ("global", "lines") if place == plo.CPUPlace()
    }
    assert ran == registered - only_averages


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize(
    "shape", [(1, 3, 150, 1100), (1, 200, 40, 41), (24, 20, 19, 22), (1, 9, 9, 3001)]
)
@pytest.mark.parametrize(("ksize", "strides"), [(2, 2), (3, 2), (7, 1)])
def test_a_few_rare_values_in_a_large_tensor(threads, layout, shape, ksize, strides):
    """On the CPU, only their tiles are computed again."""
    random = np.random.default_rng(0)
    x = random.standard_normal(shape).astype(np.float32)
    x.flat[random.integers(x.size, size=3)] = np.nan
    x[-1, -1, :9, -9:] = -np.inf
    type, place = "max_pool2d_with_index", plo.CPUPlace()
    x = samples.Sample(shape, {}, layout).place_in(x)
    run = runner(type, place, x, {"ksize": ksize, "strides": strides})
    for count in (1, 3):
        threads(count)
        found = dict(under_each_kernel(type, place, run))
        for kernel, results in found.items():
            for actual, expected in zip(results, found["reference"], strict=True):
                assert_same_bits(actual, expected, kernel)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((2, 8, 16, 18), {"ksize": [15, 17]}),  # 255 taps, the most for one byte.
        ((2, 8, 17, 18), {"ksize": 16, "paddings": 1}),
        ((1, 8, 255, 257), {"global_pooling": True}),  # The most for two.
        ((1, 8, 256, 256), {"global_pooling": True}),
        ((1, 2, 258, 257), {"ksize": 256, "paddings": [0, 0, 1, 0]}),
        ((2, 3, 4, 5), {"ksize": 1001, "paddings": 500}),  # Mostly padding.
    ],
)
def test_offset_widths(place, layout, shape, attrs):
    random = np.random.default_rng(0)
    x = random.standard_normal(shape).astype(np.float32)
    x[0, 0, -1, -1] = 100  # The last tap's number is next to the one for "no winner".
    x[-1, -1] = np.nan
    attrs = attrs | {"nan_policy": "ignore", "data_format": "NHWC" if layout == "last" else "NCHW"}
    assert check_max(
        "max_pool2d_with_index", place, samples.Sample(shape, attrs, layout), x, random
    )


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((1, 1, 300, 700), {"ksize": 3, "strides": 2, "paddings": 1}),
        ((1, 3, 150, 600), {"ksize": 5, "paddings": 2}),
        ((2, 200, 30, 40), {"ksize": 4, "paddings": 2}),
        ((1, 24, 12, 40, 30), {"ksize": 3, "paddings": 1}),
        ((1, 300, 900), {"global_pooling": True}),
    ],
)
def test_any_thread_count_gives_the_same_bits(threads, layout, shape, attrs):
    type, random = f"max_pool{len(shape) - 2}d_with_index", np.random.default_rng(0)
    sample, x = (
        samples.Sample(shape, attrs, layout),
        random.standard_normal(shape).astype(np.float32),
    )
    upstream = random.standard_normal(
        shape[:2] + pooling_oracle.output_shape(shape[2:], attrs)
    ).astype(np.float32)
    run = runner(type, plo.CPUPlace(), sample.place_in(x), attrs, sample.place_in(upstream))
    threads(1)
    expected = run()
    for count in (2, 3, 7):
        threads(count)
        for actual, wanted in zip(run(), expected, strict=True):
            assert_same_bits(actual, wanted, f"{count} threads")
    assert check_max(type, plo.CPUPlace(), sample, x, random)


@pytest.mark.parametrize("shape", [(0, 3, 5, 5), (2, 0, 5, 5)])
def test_no_batch_or_no_channels(place, shape):
    x, upstream = np.zeros(shape, np.float32), np.zeros((*shape[:2], 4, 4), np.float32)
    out, mask, gradient = runner("max_pool2d_with_index", place, x, {"ksize": 2}, upstream)()
    assert (out.shape, mask.shape, gradient.shape) == (upstream.shape, upstream.shape, shape)


@pytest.mark.parametrize(
    ("attrs", "declining_on_cpu", "declining_on_gpu"),
    [
        (
            {"ksize": 7, "paddings": 1},
            {"global", "disjoint", "flat", "lines", "nhwc"},
            {"global", "doubles", "scattering"},
        ),
        (
            {"global_pooling": True},
            {"global", "disjoint", "flat", "lines", "nhwc", "nchw"},
            {"sliding", "separable", "marching", "doubles"},
        ),
    ],
)
def test_a_gradient_without_offsets_reads_x(place, attrs, declining_on_cpu, declining_on_gpu):
    declining = declining_on_cpu if place == plo.CPUPlace() else declining_on_gpu
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 3, 20, 21)).astype(np.float32)
    _, mask = pooling_oracle.max_pool(x, attrs)
    upstream = random.standard_normal(mask.shape).astype(np.float32)
    type = "max_pool2d_with_index_grad"
    run = runner(type, place, x, attrs, None, upstream)
    results = dict(under_each_kernel(type, place, run))
    assert set(results) == set(kernels_on(type, place)) - declining
    for kernel, (gradient,) in results.items():
        np.testing.assert_allclose(
            gradient, pooling_oracle.scatter(x.shape, mask, upstream), atol=1e-5, err_msg=kernel
        )
