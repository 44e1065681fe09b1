"""cudnn and onednn: faults that other projects' wrappers have had, and where the libraries differ."""

import numpy as np
import pytest

import paddle_lite_ops as plo
import pooling_oracle
from harness import is_installed, kernels_run, runner

NAN, INF = np.nan, np.inf


@pytest.fixture
def kernel(place):
    name = "onednn" if place == plo.CPUPlace() else "cudnn"
    if name not in plo.kernels("pool2d") or not is_installed(name):
        pytest.skip(f"there is no {name}")
    return name


def check(kernel, place, shape, attrs, dtype=np.float32):
    random, type = np.random.default_rng(0), f"pool{len(shape) - 2}d"
    x = random.standard_normal(shape).astype(dtype)
    upstream = random.standard_normal(
        shape[:2] + pooling_oracle.output_shape(shape[2:], attrs)
    ).astype(dtype)
    run, results = runner(type, place, x, attrs, upstream), []
    with plo.use_kernel(kernel):
        assert kernels_run(lambda: results.extend(run())) == [
            (type, kernel),
            (f"{type}_grad", kernel),
        ]
    for actual, expected in zip(results, pooling_oracle.pool(x, upstream, attrs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=np.finfo(dtype).eps * 16, rtol=0)


def test_it_is_never_chosen_unasked(kernel, place):
    assert [
        name
        for name in plo.kernels("pool2d")
        if name.device == ("CPU" if kernel == "onednn" else "CUDA")
    ][-1] == kernel
    assert kernels_run(runner("pool2d", place, np.ones((1, 1, 4, 4)), {"ksize": 2}))[0][1] != kernel


@pytest.mark.parametrize(
    "kind", [{}, {"pooling_type": "avg"}, {"pooling_type": "avg", "exclusive": False}]
)
def test_unequal_windows_paddings_and_strides_are_not_swapped(kernel, place, kind):
    check(
        kernel,
        place,
        (2, 3, 11, 14),
        kind | {"ksize": [3, 5], "paddings": [1, 2], "strides": [2, 3]},
    )
    check(
        kernel,
        place,
        (2, 3, 7, 11, 14),
        kind | {"ksize": [2, 3, 5], "paddings": [0, 1, 2], "strides": [1, 2, 3]},
    )


@pytest.mark.parametrize(
    ("attrs", "cudnn_reason", "onednn_reason"),
    [
        ({"paddings": [0, 2, 1, 0]}, "pads both sides alike", None),
        ({"strides": 2, "ceil_mode": True}, "rounds down", None),
        ({"dilations": [2, 1]}, "no dilation", None),
        ({"paddings": 3}, "only padding", "only padding"),
        ({"ksize": 65536, "padding_algorithm": "SAME"}, "mostly padding", "mostly padding"),
        ({"adaptive": True}, "uneven", "uneven"),
        ({"pooling_type": "lp"}, "no Lp", "no Lp"),
        ({"pooling_type": "avg", "divisor_override": 2}, "divisor_override", "divisor_override"),
        (
            {"pooling_type": "avg", "exclusive": False, "strides": 2, "ceil_mode": True},
            "ceil_mode adds",
            "ceil_mode adds",
        ),
    ],
)
def test_nothing_is_dropped_silently(kernel, place, attrs, cudnn_reason, onednn_reason):
    reason, attrs = cudnn_reason if kernel == "cudnn" else onednn_reason, {"ksize": 3} | attrs
    if reason is None:
        check(kernel, place, (1, 2, 8, 10), attrs)
    else:
        with pytest.raises(NotImplementedError, match=f"{kernel} declines: .*{reason}"):
            check(kernel, place, (1, 2, 8, 10), attrs)


def test_float64_is_right_or_declined(kernel, place):
    attrs = {"pooling_type": "avg", "ksize": 3}
    if kernel == "cudnn":
        check(kernel, place, (1, 2, 5, 6), attrs, np.float64)
    else:
        with pytest.raises(NotImplementedError, match="does not take float64"):
            check(kernel, place, (1, 2, 5, 6), attrs, np.float64)


def test_no_descriptor_goes_stale(kernel, place, program):
    x = plo.data("x", [None] * 4)
    variants = [
        {"ksize": 2},
        {"ksize": 3},
        {"ksize": 3, "strides": 2},
        {"ksize": 3, "pooling_type": "avg"},
    ]
    outputs = [plo.ops.pool2d(x, **attrs) for attrs in variants]
    for shape in [(1, 2, 6, 9), (1, 2, 9, 6), (3, 1, 6, 9), (1, 2, 6, 9)]:
        image = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
        with plo.use_kernel(kernel):
            results = plo.Executor(place).run(program, {x: image}, outputs)
        for attrs, actual in zip(variants, results, strict=True):
            np.testing.assert_allclose(
                actual, pooling_oracle.pool(image, actual, attrs)[0], atol=1e-6
            )


def test_a_batch_beyond_one_call(kernel, place):
    check(kernel, place, (3, 30_000, 2, 3), {"ksize": 2})


LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize(
    ("window", "nan_policy", "by_cudnn", "by_onednn"),
    [
        ([2, 2, 1], "propagate", (2, [1, 0, 0]), (2, [1, 0, 0])),
        ([1, NAN, 2], "propagate", (NAN, [0, 1, 0]), (2, [0, 0, 1])),
        ([1, NAN, 2], "ignore", (2, [0, 0, 1]), (2, [0, 0, 1])),
        ([NAN, NAN, NAN], "ignore", (LOWEST, [0, 0, 0]), (LOWEST, [1, 0, 0])),
        ([-INF, -INF, -INF], "propagate", (LOWEST, [0, 0, 0]), (LOWEST, [1, 0, 0])),
        ([1, INF, INF], "propagate", (INF, [0, 1, 0]), (INF, [0, 1, 0])),
    ],
)
@pytest.mark.parametrize("channels", [1, 16])
def test_odd_values_are_treated_as_the_docs_say(
    kernel, place, channels, window, nan_policy, by_cudnn, by_onednn
):
    x = np.tile(np.float32(window)[None, None, :, None], channels)
    attrs = {"ksize": [1, 3], "nan_policy": nan_policy, "data_format": "NHWC"}
    with plo.use_kernel(kernel):
        out, gradient = runner(
            "pool2d", place, x, attrs, np.ones((1, 1, 1, channels), np.float32)
        )()
    np.testing.assert_equal(
        (out.flat[0], gradient[0, 0, :, 0].tolist()), by_cudnn if kernel == "cudnn" else by_onednn
    )
