"""The kernels for inference at the edges of their tiles, blocks and chunks, and `fused_linear`."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits, kernels_on, under_each_kernel
from paddle_lite_ops import _core, ops
from samples import FLOATS, noise

PACKED = [name for name in kernels_on("fused_conv2d", plo.CPUPlace()) if "packed" in name]
UNFUSED = {"silu": ops.swish, "gelu": ops.gelu, "hard_swish": ops.hard_swish, "leaky_relu": ops.leaky_relu}  # fmt: skip
# The input's shape, the filter's, and attributes.
LAYERS = {
    "a stem": ((2, 3, 23, 41), (20, 3, 7, 7), {"strides": 2, "paddings": 3}),
    "wide blocks": ((1, 70, 7, 7), (128, 70, 3, 3), {"paddings": 1}),
    "several tasks": ((1, 16, 40, 50), (33, 16, 3, 3), {"paddings": [1, 0, 2, 1]}),
    "long segments": ((3, 700, 3, 5), (50, 700, 1, 1), {}),
    "many blocks": ((1, 200, 5, 5), (800, 200, 1, 1), {}),
    "one pixel": ((1, 300, 1, 1), (5, 300, 1, 1), {}),
    "mostly padding": ((1, 20, 9, 9), (8, 20, 3, 3), {"dilations": 12, "paddings": 12}),
    "only padding": ((1, 2, 2, 2), (8, 2, 2, 2), {"paddings": 5, "strides": 3}),
    "groups": ((2, 12, 9, 9), (60, 4, 3, 3), {"groups": 3, "paddings": 1}),
    "depthwise": ((2, 64, 13, 17), (64, 1, 5, 5), {"groups": 64, "paddings": 2}),
    "ragged depthwise": ((1, 75, 30, 21), (75, 1, 3, 3), {"groups": 75, "strides": 2}),
    "a large window": ((1, 48, 16, 16), (48, 1, 15, 15), {"groups": 48, "paddings": 7}),
}


def whole(*shape):
    """Small integers, whose sums are exact."""
    return np.round(noise(*shape))


@pytest.mark.parametrize("kernel", PACKED)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, kernel, threads):
    x, filter, attrs = whole(*LAYERS[name][0]), whole(*LAYERS[name][1]), LAYERS[name][2]
    bias = whole(len(filter))
    with plo.use_kernel("reference", "conv2d"):
        sums = ops.conv2d(x, filter, bias, **attrs)
    residual, results = whole(*sums.shape), []
    for count in (1, 3, 16):
        threads(count)
        with plo.use_kernel(kernel, "fused_conv2d"):
            np.testing.assert_array_equal(ops.fused_conv2d(x, filter, bias, **attrs), sums)
            clipped = ops.fused_conv2d(x, filter, bias, residual, min=-3, max=9, **attrs)
            np.testing.assert_array_equal(clipped, np.clip(sums + residual, -3, 9))
            results.append(ops.fused_conv2d(x / 7, filter, activation="silu", max=2, **attrs))
        assert_same_bits(results[-1], results[0])
    expected = np.minimum(ops.swish(ops.conv2d(x / 7, filter, **attrs)), 2)
    np.testing.assert_allclose(results[0], expected, atol=1e-4)


DENSE = {name: layer for name, layer in LAYERS.items() if "groups" not in layer[2]} | {
    "large tiles": ((1, 72, 65, 67), (130, 72, 3, 3), {"paddings": 1}),
    "large tiles, each whole": ((3, 24, 100, 100), (70, 24, 3, 3), {"paddings": 1}),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", DENSE)
def test_a_layer_on_the_gpu(name, program):
    x, filter, attrs = whole(*DENSE[name][0]), whole(*DENSE[name][1]), DENSE[name][2]
    bias = whole(len(filter))
    sums = ops.conv2d(x, filter, bias, **attrs)
    arrays = x, filter, bias, whole(*sums.shape)
    feed = {plo.data(str(at), one.shape): one for at, one in enumerate(arrays)}
    fetches = [ops.fused_conv2d(*[*feed][:3], **attrs), ops.fused_conv2d(*feed, min=-3, **attrs)]
    with plo.use_kernel("tiled", "fused_conv2d"):
        plain, clipped = plo.Executor(plo.CUDAPlace(0)).run(program, feed, fetches)
    np.testing.assert_array_equal(plain, sums)
    np.testing.assert_array_equal(clipped, np.maximum(sums + arrays[3], -3))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("activation", UNFUSED)
def test_every_kernel_gates_and_activates(place, activation, dtype):
    shapes = (2, 19, 3, 5), (21, 19, 1, 1), (21,), (2, 21, 3, 5), (2, 19, 1, 1)
    x, filter, bias, residual, gate = arrays = [whole(*shape).astype(dtype) for shape in shapes]
    sums = ops.conv2d(x * gate, filter, bias) + residual
    program = plo.Program()
    with plo.program_guard(program):
        feed = {plo.data(str(at), one.shape, dtype): one for at, one in enumerate(arrays)}
        y = ops.fused_conv2d(*feed, activation=activation, max=8)
    expected = np.minimum(UNFUSED[activation](sums).astype(float), 8)
    tolerance = {"bfloat16": 2.0**-7, "float16": 2.0**-10}.get(dtype.name, 2e-6)
    run = lambda: plo.Executor(place).run(program, feed, y)[0]  # noqa: E731
    for kernel, result in under_each_kernel("fused_conv2d", place, run):
        np.testing.assert_allclose(result.astype(float), expected, tolerance, 1e-6, err_msg=kernel)


@pytest.mark.parametrize("activation", UNFUSED)
def test_an_activation_at_the_extremes(activation):
    x = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 100, -100, -87, 0]).reshape(1, 1, 1, -1)
    fused = ops.fused_conv2d(x, np.ones((1, 1, 1, 1), "float32"), activation=activation)
    np.testing.assert_allclose(fused, UNFUSED[activation](x), 2e-6, 1e-37)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("shape", [(7,), (1, 500), (3, 5, 40), (0, 4), (3, 0)])
def test_linear(place, shape, dtype):
    x, weight = whole(*shape).astype(dtype), whole(67, shape[-1]).astype(dtype)
    bias, residual = whole(67).astype(dtype), whole(*shape[:-1], 67).astype(dtype)
    program = plo.Program()
    with plo.program_guard(program):
        arrays = enumerate((x, weight, bias, residual))
        feed = {plo.data(str(at), one.shape, dtype): one for at, one in arrays}
        y = ops.fused_linear(*feed, activation="leaky_relu", alpha=0.5, max=20)
    sums = x @ weight.T + bias + residual
    expected = np.minimum(np.where(sums > 0, sums, sums / 2), 20)
    run = lambda: plo.Executor(place).run(program, feed, y)[0]  # noqa: E731
    for kernel, result in under_each_kernel("fused_linear", place, run):
        np.testing.assert_array_equal(result, expected, kernel, strict=True)


@pytest.mark.parametrize("also_read", [False, True])
def test_the_parts_of_a_concatenation_are_written_into_it(also_read):
    program, x = plo.Program(), whole(2, 8, 9, 9)
    filters = [whole(outputs, 8, 1, 1) for outputs in (5, 64, 19)]
    with plo.program_guard(program):
        image = plo.data("x", x.shape)
        feed = {plo.data(f"filter{len(one)}", one.shape): one for one in filters}
        parts = [ops.fused_conv2d(image, one, activation="hard_swish") for one in feed]
        joined = ops.concat([parts[0], image, *parts[1:]], axis=1)
        fetches = [ops.relu(joined), *[ops.relu(parts[1])] * also_read]
    feed[image] = x
    expected = [ops.hard_swish(ops.conv2d(x, one)) for one in filters]
    results = plo.Executor().run(program, feed, fetches)
    wanted = np.concatenate([expected[0], x, *expected[1:]], 1), expected[1]
    for result, one in zip(results, wanted, strict=False):
        np.testing.assert_allclose(result, np.maximum(one, 0), 1e-6)


def test_such_parts_take_no_memory_of_their_own():
    def bytes_with(op):
        program = plo.Program()
        with plo.program_guard(program):
            x, filter = plo.data("x", [1, 32, 32, 2]), plo.data("filter", [64, 2, 1, 1])
            y = ops.mean(ops.concat([op(x, filter, data_format="NHWC") for _ in range(2)], axis=3))
        feeds = [(one._id, _core.Tensor.from_numpy(noise(*one.shape))) for one in (x, filter)]
        return _core.activation_bytes(
            program._core, feeds, [y._id], _core.Context(-1, 0, None, None)
        )

    assert bytes_with(ops.fused_conv2d) < 0.55 * bytes_with(ops.conv2d)
