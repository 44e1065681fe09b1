"""pool1d to pool3d: every type, kernel and attribute against the NumPy oracle."""

import numpy as np
import pytest

import paddle_lite_ops as plo
import pooling_oracle
import samples
from harness import (
    LIBRARIES,
    assert_same_bits,
    is_installed,
    kernels_on,
    runner,
    under_each_kernel,
)
from pooling_checks import check_pool

ROUNDS = 45


def draw_type(random):
    return [
        {"pooling_type": "max", "nan_policy": str(random.choice(["propagate", "ignore"]))},
        {"pooling_type": "avg", "exclusive": bool(random.integers(2))},
        {
            "pooling_type": "avg",
            "exclusive": bool(random.integers(2)),
            "divisor_override": int(random.choice([0, 7])),
        },
        {"pooling_type": "lp", "norm_type": float(random.choice([1, 2, 2, 0.5, 3.5]))},
    ][random.integers(4)]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_cases(place, rank):
    type, ran, random = f"pool{rank}d", set(), np.random.default_rng(10 + rank)
    for family in samples.families(ROUNDS):
        sample = samples.draw(random, rank, family)
        sample.attrs |= draw_type(random)
        dtype = samples.FLOATS[random.choice([0, 0, 1, 2, 3])]
        x = samples.values(
            random, sample.shape, dtype, special=sample.attrs["pooling_type"] == "max"
        )
        ran |= check_pool(type, place, sample, x, random)
    assert ran == {
        (op, kernel)
        for op in (type, f"{type}_grad")
        for kernel in kernels_on(op, place)
        if is_installed(kernel)
    }


def our_results(type, place, x, attrs, upstream=None):
    run = runner(type, place, x, attrs, upstream)
    op = type if upstream is None else f"{type}_grad"
    return [
        (kernel, results)
        for kernel, results in under_each_kernel(op, place, run)
        if kernel not in LIBRARIES
    ]


@pytest.mark.parametrize("dtype", samples.INTEGERS, ids=str)
def test_only_max_takes_integers(place, dtype):
    x = samples.values(np.random.default_rng(0), (2, 3, 5, 40), dtype, special=False)
    for kernel, (out,) in our_results("pool2d", place, x, {"ksize": 3, "paddings": 3}):
        assert_same_bits(out, pooling_oracle.max_pool(x, {"ksize": 3, "paddings": 3})[0], kernel)
    with pytest.raises(
        TypeError,
        match="pool2d: X must have one of the dtypes float32, float64, float16, bfloat16, got",
    ):
        plo.ops.pool2d(x, pooling_type="avg", ksize=2)


@pytest.mark.parametrize("dtype", samples.FLOATS[1:3], ids=str)
@pytest.mark.parametrize("channels", [1, 8])
def test_sixteen_bit_types_sum_in_float32(place, dtype, channels):
    ones = np.ones((1, 64, 64, channels), dtype)
    attrs = {"pooling_type": "avg", "data_format": "NHWC", "adaptive": True}
    for kernel, (out,) in under_each_kernel(
        "pool2d", place, runner("pool2d", place, ones, attrs | {"ksize": 1})
    ):
        assert out.ravel().tolist() == [1] * channels, kernel
    for size in (64, 32):  # The tuned kernels leave 4096 terms to the last resort.
        for kernel, (_, gradient) in our_results(
            "pool2d", place, ones[:, :1, :1], attrs | {"ksize": size}, ones[:, :size, :size]
        ):
            assert gradient.ravel().tolist() == [size * size] * channels, kernel


@pytest.mark.parametrize("channels", [1, 4])
def test_long_sums_go_in_blocks(place, channels):
    x = np.full((1, 2048, 2048, channels), 0.1, np.float32)
    for kernel, (out,) in our_results(
        "pool2d", place, x, {"pooling_type": "avg", "global_pooling": True, "data_format": "NHWC"}
    ):
        np.testing.assert_allclose(out, np.float32(0.1), rtol=2e-5, err_msg=kernel)


@pytest.mark.parametrize(("p", "scale"), [(2, 1e30), (2, 1e-30), (40, 100), (1, 1e30)])
@pytest.mark.parametrize("ksize", [2, 64])
def test_a_norm_survives_powers_out_of_range(place, p, scale, ksize):
    x = np.random.default_rng(0).standard_normal((1, 2, 128))
    attrs = {"pooling_type": "lp", "norm_type": p, "ksize": ksize, "strides": ksize}
    upstream = np.ones((1, 2, 128 // ksize), np.float32)
    out, gradient = pooling_oracle.pool(x, upstream, attrs)
    for kernel, results in our_results("pool1d", place, np.float32(x * scale), attrs, upstream):
        np.testing.assert_allclose(results[0], out * scale, rtol=1e-5, err_msg=kernel)
        np.testing.assert_allclose(results[1], gradient, rtol=1e-4, atol=1e-6, err_msg=kernel)


@pytest.mark.parametrize("pooling_type", ["avg", "lp"])
@pytest.mark.parametrize(
    "attrs",
    [{"ksize": 3, "paddings": 1}, {"ksize": 7, "paddings": 3}, {"ksize": 2, "adaptive": True}],
)
def test_nan_and_infinity_reach_only_their_own_windows(place, pooling_type, attrs):
    x = np.ones((1, 3, 20, 40), np.float32)
    x[0, 0, 0, -1], x[0, 1, -1, 0] = np.nan, np.inf
    attrs = attrs | {"pooling_type": pooling_type}
    with np.errstate(invalid="ignore"):
        out, _ = pooling_oracle.pool(
            x, np.ones((1, 3, *pooling_oracle.output_shape(x.shape[2:], attrs))), attrs
        )
    for kernel, (actual,) in under_each_kernel("pool2d", place, runner("pool2d", place, x, attrs)):
        np.testing.assert_allclose(actual, out, rtol=1e-6, err_msg=kernel)


@pytest.mark.parametrize("pooling_type", ["max", "avg"])
def test_a_huge_window_costs_only_its_real_taps(place, pooling_type):
    x = np.arange(6000, dtype=np.float32).reshape(1, 1000, 6)
    attrs = {"ksize": 2**27, "dilations": 2, "strides": 2**26, "paddings": 2**28}
    expected = x[..., 4] if pooling_type == "max" else x[..., 2]
    for kernel, (out,) in under_each_kernel(
        "pool1d", place, runner("pool1d", place, x, attrs | {"pooling_type": pooling_type})
    ):
        np.testing.assert_array_equal(out[..., 2], expected, kernel)


OVERLAPPING = [
    ((2, 16, 60, 70), {"ksize": 3, "strides": 2, "paddings": 1}),
    ((2, 16, 40, 50), {"ksize": 7, "paddings": 3}),
    ((1, 16, 50, 61), {"ksize": [7, 9], "adaptive": True}),
    ((1, 8, 12, 20, 30), {"ksize": 3, "paddings": 1}),
    ((1, 1, 100_000), {"ksize": 5, "strides": 2, "dilations": 2}),
]


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize("pooling_type", ["max", "avg", "lp", "with_index", "unpool"])
@pytest.mark.parametrize(("shape", "attrs"), OVERLAPPING)
def test_every_backward_repeats_its_bits(place, threads, layout, pooling_type, shape, attrs):
    random, rank, lay = (
        np.random.default_rng(0),
        len(shape) - 2,
        samples.Sample(shape, attrs, layout).place_in,
    )
    x = random.standard_normal(shape).astype(np.float32)
    upstream = random.standard_normal(
        shape[:2] + pooling_oracle.output_shape(shape[2:], attrs)
    ).astype(np.float32)
    if pooling_type == "unpool":
        type = ["unpool1d", "unpool", "unpool3d"][rank - 1]
        run = runner(
            type, place, lay(upstream), {}, lay(x), lay(pooling_oracle.max_pool(x, attrs)[1]), x
        )
    elif pooling_type == "with_index":
        type = f"max_pool{rank}d_with_index"
        run = runner(type, place, lay(x), attrs, lay(upstream))
    else:
        type = f"pool{rank}d"
        run = runner(type, place, lay(x), attrs | {"pooling_type": pooling_type}, lay(upstream))

    def bits():
        return {
            kernel: [r.tobytes() for r in results]
            for kernel, results in under_each_kernel(f"{type}_grad", place, run)
        }

    threads(1)
    first = bits()
    for count in [2, 3] if place == plo.CPUPlace() else [1] * 19:
        threads(count)
        assert [kernel for kernel, results in bits().items() if results != first[kernel]] == []


@pytest.mark.parametrize(
    ("attrs", "text"),
    [
        ({"pooling_type": "min"}, "pooling_type must be one of 'max', 'avg', 'lp', got 'min'"),
        ({"norm_type": 0}, "norm_type must be greater than 0.0, got 0.0"),
        ({"norm_type": np.inf}, "norm_type must be finite, got inf"),
        ({"divisor_override": -1}, "divisor_override must be at least 0, got -1"),
    ],
)
def test_bad_attributes(attrs, text):
    with pytest.raises(ValueError, match=f"pool1d: {text}"):
        plo.ops.pool1d(np.ones((1, 1, 4)), ksize=2, **attrs)
