"""Winograd's kernel: the edges of its quads, blocks and parts, its accuracy, and when it is chosen."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from conv_cases import draw
from harness import assert_rounds_to, assert_same_bits, differentiate, kernels_on, kernels_run
from paddle_lite_ops import ops
from samples import integers, noise

CPU = plo.CPUPlace()
kernels = pytest.mark.parametrize(
    "kernel", [name for name in kernels_on("conv2d", CPU) if "winograd" in name]
)
# The input's shape, the outputs, and attributes.
LAYERS = {
    "one quad": ((1, 3, 3, 4), 2, {}),
    "odd sides": ((3, 70, 7, 7), 128, {"paddings": 1}),
    "several tasks": ((1, 16, 40, 50), 33, {"paddings": [1, 0, 2, 1]}),
    "several chunks and parts": ((2, 300, 6, 9), 150, {"paddings": 1}),
    "weights that are kept for several chunks": ((1, 140, 20, 22), 40, {"paddings": 1}),
    "and for several sets of blocks": ((1, 72, 19, 20), 280, {"paddings": 1}),
    "too many weights to keep": ((1, 270, 18, 20), 136, {"paddings": 1}),
    "dilated": ((2, 20, 17, 11), 24, {"dilations": [4, 2], "paddings": [4, 2]}),
    "more padding than window": ((1, 9, 5, 6), 17, {"paddings": 4}),
    "a volume": ((2, 44, 5, 6, 7), 20, {"paddings": 1}),
}


def whole(*shape):
    """Small integers, whose sums and halves are exact."""
    return np.round(noise(*shape))


def last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def under(kernel, type, run):
    with plo.use_kernel(kernel, type), plo.use_kernel(kernel, f"{type}_grad"):
        return run()


def three_by_three(random, rank):
    attrs = {
        "strides": 1,
        "dilations": integers(random, 1, int(random.choice([1, 1, 4])), rank),
        "paddings": integers(random, 0, 3, 2 * rank),
    }
    ksize = [*integers(random, 1, 3, rank - 2), 3, 3]
    channels = map(int, random.choice([1, 5, 8, 16, 31, 48, 65], 2))
    return integers(random, 1, [20, 8][rank - 2], rank), ksize, [1, *channels], attrs


@kernels
@pytest.mark.parametrize("type", ["conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose"])
def test_random_cases(type, kernel):
    random = np.random.default_rng([*type.encode()])
    for _ in range(40):
        case = draw(random, type, three_by_three, np.dtype("float32"))
        case.arrays = [np.round(2 * array) for array in case.arrays]
        results = under(kernel, type, case.runner(CPU, bool(random.integers(2))))
        for actual, exact in zip(results, case.expected(), strict=True):
            np.testing.assert_array_equal(actual, exact, str(case.sample))


@kernels
@pytest.mark.parametrize("order", [np.asarray, last])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradients_on_any_threads(name, order, kernel, threads):
    shape, outputs, attrs = LAYERS[name]
    type = f"conv{len(shape) - 2}d"
    inputs = [order(whole(*shape)), order(whole(outputs, shape[1], *[3] * (len(shape) - 2)))]
    upstream = order(whole(*getattr(ops, type)(*inputs, **attrs).shape))
    run = differentiate(type, CPU, [*inputs, whole(outputs)], attrs, upstream)
    rounding = differentiate(type, CPU, [inputs[0] / 7, inputs[1] / 3], attrs, upstream)
    expected, found = under("reference", type, run), []
    for count in (1, 3, 16):
        threads(count)
        for actual, exact in zip(under(kernel, type, run), expected, strict=True):
            np.testing.assert_array_equal(actual, exact)
        found.append(under(kernel, type, rounding))
        assert_same_bits(found[-1][0], found[0][0])
        assert_same_bits(found[-1][1], found[0][1])


@kernels
@pytest.mark.parametrize("name", LAYERS)
def test_a_fused_layer(name, kernel, threads):
    shape, outputs, attrs = LAYERS[name]
    rank = len(shape) - 2
    x, filter, bias = whole(*shape), whole(outputs, shape[1], *[3] * rank), whole(outputs)
    with plo.use_kernel("reference"):
        sums = getattr(ops, f"conv{rank}d")(x, filter, bias, **attrs)
    fused, residual = getattr(ops, f"fused_conv{rank}d"), whole(*sums.shape)
    for count in (1, 5):
        threads(count)
        with plo.use_kernel(kernel, f"fused_conv{rank}d"):
            clipped = fused(x, filter, bias, residual, min=-3, max=9, **attrs)
            leaky = fused(x, filter, bias, activation="leaky_relu", alpha=0.5, max=9, **attrs)
            gated = fused(x, filter, bias, gate=np.full((*shape[:2], *[1] * rank), 2, "f"), **attrs)
        np.testing.assert_array_equal(clipped, np.clip(sums + residual, -3, 9))
        np.testing.assert_array_equal(leaky, np.minimum(np.where(sums > 0, sums, sums / 2), 9))
        np.testing.assert_array_equal(gated, 2 * sums - bias.reshape(-1, *[1] * rank))


@kernels
def test_it_writes_into_a_concatenation(kernel, program):
    x, filters = whole(2, 8, 9, 9), [whole(outputs, 8, 3, 3) for outputs in (5, 64, 19)]
    image = plo.data("x", x.shape)
    feed = {plo.data(f"filter{len(one)}", one.shape): one for one in filters}
    parts = [ops.fused_conv2d(image, one, activation="leaky_relu", alpha=0.5) for one in feed]
    total = ops.abs(ops.concat(parts, axis=1))
    with plo.use_kernel(kernel, "fused_conv2d"):
        (result,) = plo.Executor().run(program, feed | {image: x}, total)
    sums = np.concatenate([ops.conv2d(x, one) for one in filters], 1)
    np.testing.assert_array_equal(result, np.where(sums > 0, sums, -sums / 2))


@kernels
@pytest.mark.parametrize("offset", [0, 10])
def test_it_rounds_no_more_than_a_direct_sum_may(kernel, offset):
    arrays = [noise(2, 96, 20, 20) + offset, noise(80, 96, 3, 3), noise(2, 80, 20, 20)]

    def run(kernel, change):
        *inputs, upstream = map(change, arrays)
        return under(
            kernel, "conv2d", differentiate("conv2d", CPU, inputs, {"paddings": 1}, upstream)
        )

    exact = run("reference", np.float64)
    sizes = run("reference", lambda array: np.abs(np.float64(array)))
    for each in zip(run(kernel, np.float32), exact, sizes, strict=True):
        assert_rounds_to(*each)


@kernels
@pytest.mark.parametrize("dilation", [1, 3])
def test_a_huge_value_changes_no_bit_outside_its_windows(kernel, dilation):
    x, filter = noise(1, 16, 14, 15), noise(16, 16, 3, 3)
    attrs = {"dilations": dilation, "paddings": dilation}
    for at in ((0, 3, 6, 6), (0, 9, 7, 8), (0, 0, 13, 14)):
        spike = np.zeros_like(x)
        spike[at] = 1e30
        with plo.use_kernel(kernel, "conv2d"):
            plain, spiked = (ops.conv2d(each, filter, **attrs) for each in (x, x + spike))
        outside = ops.conv2d(np.sign(spike), np.ones_like(filter), **attrs) == 0
        assert_same_bits(spiked[outside], plain[outside])


@kernels
@pytest.mark.parametrize("extreme", [np.inf, -np.inf, np.nan, 3e38])
def test_extremes_give_what_the_definition_does(kernel, extreme):
    # Two such inputs overflow as a term, though no sum of products does.
    x, filter, upstream = whole(2, 8, 6, 6), noise(8, 8, 3, 3) / 99, noise(2, 8, 4, 4) / 99
    x[1, 2, 1:3, 3] = extreme
    for image, gradient in ((x, upstream), (x[:1] / 99, x[1:, :, :4, :4])):
        run = differentiate("conv2d", CPU, [image, filter], {}, gradient)
        (*images, taps), (*exact_images, exact_taps) = (
            under(each, "conv2d", run) for each in (kernel, "reference")
        )
        for actual, exact in zip(images, exact_images, strict=True):
            np.testing.assert_allclose(actual, exact, 1e-4, 1e-5)
        # The nine taps of a filter's gradient share their terms, and so their rounding.
        largest = np.abs(np.nan_to_num(exact_taps, posinf=0, neginf=0)).max((2, 3), keepdims=True)
        scale = np.maximum(largest, 1)
        np.testing.assert_allclose(taps / scale, exact_taps / scale, 0, 1e-5)
    with plo.use_kernel(kernel, "fused_conv2d"):
        clipped = ops.fused_conv2d(x, filter, min=0, max=6)
    with plo.use_kernel("reference"):
        np.testing.assert_allclose(clipped, np.clip(ops.conv2d(x, filter), 0, 6), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "outputs", "attrs", "is_chosen"),
    [
        ((1, 64, 28, 28), 64, {"paddings": 1}, True),
        ((8, 64, 7, 7), 64, {"paddings": 1}, True),
        ((1, 32, 33, 33), 32, {"paddings": 2, "dilations": 2}, True),
        ((1, 32, 33, 33), 32, {"paddings": 12, "dilations": 12}, False),
        ((1, 64, 28, 28), 64, {"strides": 2}, False),
        ((1, 3, 28, 28), 64, {}, False),
        ((1, 64, 28, 28), 4, {}, False),
        ((1, 64, 4, 4), 64, {}, False),
    ],
)
def test_the_usual_choice(shape, outputs, attrs, is_chosen):
    inputs = [noise(*shape), noise(outputs, shape[1], 3, 3)]
    run = differentiate("conv2d", CPU, inputs, attrs, ops.conv2d(*inputs, **attrs))
    ran = kernels_run(lambda: (run(), ops.fused_conv2d(*inputs, **attrs)))
    assert ["winograd" in kernel for op, kernel in ran if "conv2d" in op] == [is_chosen] * 3
