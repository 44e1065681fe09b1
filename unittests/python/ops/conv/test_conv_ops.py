"""What the convolution ops promise beyond their values: sizes, orders, flags and errors."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import differentiate, kernels_run, under_each_kernel
from paddle_lite_ops import _core


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def flags():
    yield plo.set_flags
    plo.set_flags(allow_tf32=False, autotune=False)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("groups", "ksize", "stride"), [(1, 3, 1), (1, 5, 1), (64, 3, 1), (64, 3, 2)]
)
def test_a_value_that_is_not_finite_reaches_only_what_depends_on_it(
    place, groups, ksize, stride, layout, bad
):
    side = (14 - ksize) // stride + 1
    x, upstream = noise(4, 64, 14, 14), noise(4, 64, side, side)
    x[1, 2, -1, -1] = x[2, 5, 0, 0] = upstream[3, 7, 2, 2] = bad
    if layout == "NHWC":
        x, upstream = (np.moveaxis(value, 1, -1).copy() for value in (x, upstream))
    attrs = {"groups": groups, "strides": stride, "data_format": layout}
    inputs = [x, noise(64, 64 // groups, ksize, ksize)]
    with plo.use_kernel("reference"):
        expected = differentiate("conv2d", plo.CPUPlace(), inputs, attrs, upstream)()
    assert all(np.isfinite(value).mean() > 0.9 for value in expected)
    run = differentiate("conv2d", place, inputs, attrs, upstream)
    for kernel, results in under_each_kernel("conv2d", place, run):
        for result, exact in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, exact, atol=2e-3, err_msg=kernel)


@pytest.mark.parametrize("algorithm", ["EXPLICIT", "VALID", "SAME", "SAME_LOWER"])
def test_sizes_are_poolings_and_like_brings_them_back(program, algorithm):
    attrs = {
        "strides": [2, 3],
        "dilations": [2, 1],
        "paddings": [1, 0, 2, 1],
        "padding_algorithm": algorithm,
    }
    x, filter = plo.data("x", [None, 2, None, None]), plo.data("filter", [4, 2, 3, 2])
    y = plo.ops.conv2d(x, filter, **attrs)
    back = plo.ops.conv2d_transpose(y, filter, like=x, **attrs)
    (gradient,) = plo.gradients(y, x, y)
    assert (y.shape, back.shape) == ((-1, 4, -1, -1), (-1, 2, -1, -1))
    fetches = [y, plo.ops.pool2d(x, ksize=[3, 2], **attrs), back, gradient]
    for size in range(5, 12):
        feed = {x: noise(1, 2, size, size + 1), filter: noise(4, 2, 3, 2)}
        shrunk, pooled, grown, expected = plo.Executor().run(program, feed, fetches)
        assert shrunk.shape[2:] == pooled.shape[2:]
        np.testing.assert_array_equal(grown, expected, strict=True)
        sized = plo.ops.conv2d_transpose(
            shrunk, feed[filter], output_size=[size, size + 1], **attrs
        )
        np.testing.assert_array_equal(sized, expected, strict=True)


def test_depthwise_has_a_group_per_channel_unless_told():
    x, filter = noise(2, 3, 5, 5), noise(6, 1, 2, 2)
    y = plo.ops.depthwise_conv2d(x, filter)
    np.testing.assert_array_equal(y, plo.ops.conv2d(x, filter, groups=3))
    np.testing.assert_array_equal(
        plo.ops.depthwise_conv2d_transpose(y, filter), plo.ops.conv2d_transpose(y, filter, groups=6)
    )


def test_results_keep_their_inputs_memory_order():
    x, filter = (np.moveaxis(noise(*shape), -1, 1) for shape in [(2, 5, 5, 3), (4, 2, 2, 3)])
    results = differentiate("conv2d", plo.CPUPlace(), [x, filter], {}, noise(2, 4, 4, 4))()
    assert [result.strides[1] for result in results] == [4, 4, 4]


def test_a_gradient_needs_only_what_it_reads(program, place):
    x, filter, bias = plo.data("x", [1, 2, 4]), plo.data("filter", [3, 2, 2]), plo.data("bias", [3])
    y = plo.ops.conv1d(plo.ops.relu(x), plo.ops.scale(filter), bias)
    gradients = plo.gradients(y, [filter, bias])
    feed = {variable: ones(*variable.shape) for variable in program.inputs}
    for gradient, steps, value in zip(
        gradients,
        (["relu", "fill_any_like", "conv1d_grad", "scale"], ["fill_any_like", "conv1d_grad"]),
        (3 * ones(3, 2, 2), 3 * ones(3)),
        strict=True,
    ):

        def run(fetch=gradient):
            return plo.Executor(place).run(program, feed, fetch)[0]

        assert [op for op, _ in kernels_run(run)] == steps
        np.testing.assert_array_equal(run(), value)


@pytest.mark.parametrize(
    ("shapes", "attrs", "cpu", "gpu"),
    [
        ([(2, 8, 9, 9), (8, 1, 3, 3)], {"groups": 8}, "depthwise", "depthwise"),
        (
            [(2, 16, 9, 9), (16, 16, 3, 3)],
            {"strides": 2, "paddings": [0, 1, 0, 1]},
            ("onednn", "eigen"),
            "cudnn",
        ),
    ],
)
def test_the_kernels_chosen(place, shapes, attrs, cpu, gpu):
    inputs = [noise(*shape) for shape in shapes]
    run = differentiate("conv2d", place, inputs, attrs, plo.ops.conv2d(*inputs, **attrs))
    wanted = gpu if isinstance(place, plo.CUDAPlace) else cpu
    assert [kernel.startswith(wanted) for _, kernel in kernels_run(run)] == [True, True]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("type", "shapes"),
    [("conv2d", [(32, 64, 28, 28), (64, 64, 1, 1)]), ("matmul", [(512, 512), (512, 512)])],
)
def test_float32_is_strict_unless_tf32_is_allowed(flags, type, shapes):
    inputs = [noise(*shape) for shape in shapes]
    exact = getattr(plo.ops, type)(*(array.astype(np.float64) for array in inputs))
    run = differentiate(type, plo.CUDAPlace(0), inputs, {}, exact.astype(np.float32))

    def error():
        return np.linalg.norm(run()[0] - exact) / np.linalg.norm(exact)

    assert error() < 1e-6
    flags(autotune=True)
    assert error() < 1e-6
    # Timing may well find that a strict algorithm is the fastest.
    flags(allow_tf32=True, autotune=False)
    if "T4" not in _core.gpu_name(0):  # sm_75 has no TF32.
        assert 1e-5 < error() < 1e-3
    flags(allow_tf32=False)
    assert error() < 1e-6


def test_a_flag_is_part_of_a_plans_key(flags):
    plo.empty_cache()
    for setting in ({}, {"allow_tf32": True}, {"autotune": True}, {}):
        flags(**setting)
        plo.ops.relu(ones(2))
    assert (_core.cached_plan_count(), _core.get_flags()) == (3, (True, True))
    with pytest.raises(TypeError, match="set_flags: autotune must be a bool, got 'no'"):
        flags(allow_tf32=False, autotune="no")
    assert _core.get_flags() == (True, True)


X = ones(1, 4, 5, 5)


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "error", "message"),
    [
        ("conv2d", [X, ones(2, 3, 1, 1)], {}, ValueError, "Filter must have the channels of Input over groups, 4 / 1, on axis 1, got the shape [2, 3, 1, 1]"),
        ("conv2d", [X, ones(3, 2, 1, 1)], {"groups": 2}, ValueError, "Filter must have a multiple of groups (2) on axis 0"),
        ("conv2d", [X, ones(3, 1, 1, 1)], {"groups": 3}, ValueError, "Input must have a multiple of groups (3) channels"),
        ("conv2d", [X, ones(2, 4, 1)], {}, ValueError, "Filter must have 4 axes"),
        ("conv2d", [X, ones(2, 4, 0, 1)], {}, ValueError, "Filter must have spatial sizes of at least 1"),
        ("conv2d", [X, ones(2, 4, 6, 1)], {}, ValueError, "on axis 2, size 5 with ksize 6, stride 1"),
        ("conv2d", [X, ones(2, 4, 1, 1), ones(3)], {}, ValueError, "Bias must have the shape [2], got the shape [3]"),
        ("conv2d", [X, ones(2, 4, 1, 1, dtype="float64")], {}, TypeError, "Filter must have the dtype float32, got float64"),
        ("conv2d", [X.astype("int32"), X], {}, TypeError, "Input must have one of the dtypes"),
        ("conv2d", [X, X], {"groups": 0}, ValueError, "groups must be greater than 0"),
        ("conv2d_transpose", [X, ones(3, 1, 1, 1)], {}, ValueError, "Filter must have the 4 channels of Input on axis 0"),
        ("conv2d_transpose", [X, ones(4, 1, 2, 2)], {"strides": 2, "output_padding": 2}, ValueError, "output_padding must be below the larger of stride and dilation"),
        ("conv2d_transpose", [X, ones(4, 1, 2, 2)], {"strides": 2, "output_size": 12}, ValueError, "output_size must have a size from 10 to 11 for axis 2 of Input, got [12, 12]"),
        ("conv2d_transpose", [X, ones(4, 1, 2, 2), None, X], {}, ValueError, "Like must have a size from 6 to 6"),
        ("conv2d_transpose", [X, ones(4, 1, 1, 1), None, X], {"output_size": 5}, ValueError, "at most one of output_padding, output_size and Like"),
        ("conv2d_transpose", [X, ones(4, 1, 1, 1)], {"paddings": 3}, ValueError, "paddings must leave an output"),
        ("conv2d_transpose", [X, ones(4, 1, 1, 1)], {"strides": 2, "output_padding": 1, "padding_algorithm": "SAME"}, ValueError, "output_padding must be 0 under SAME"),
    ],
)  # fmt: skip
def test_errors(type, inputs, attrs, error, message):
    with pytest.raises(error) as caught:
        getattr(plo.ops, type)(*inputs, **attrs)
    assert str(caught.value).startswith(f"{type}: ")
    assert message in str(caught.value)
