"""Every convolution op, kernel and attribute against the NumPy oracle."""

import numpy as np
import pytest

import conv_oracle
import paddle_lite_ops as plo
from conv_cases import FAMILIES, Case, depthwise, draw, large_depthwise_planes, network_layers
from harness import (
    assert_rounds_to,
    assert_same_bits,
    is_installed,
    kernels_on,
    under_each_kernel,
)
from samples import FLOATS, Sample

ROUNDS = 14


def check(case, place, filter_last=False):
    """Returns the (op, kernel) pairs that ran."""
    expected, magnitudes, ran = case.expected(), list(case.expected(np.abs)), set()
    if case.arrays[0].itemsize == 2:
        # The bias is added to a result that may have been rounded already.
        spacing = 2.0**-8 if case.arrays[0].dtype.name == "bfloat16" else 2.0**-11
        bias = case.arrays[2].astype(np.float64).reshape(-1, *[1] * (expected[0].ndim - 2))
        magnitudes[0] = magnitudes[0] + 2.0**19 * 1.01 * spacing * np.abs(expected[0] - bias)
    run = case.runner(place, filter_last)
    for op, checked in ((case.type, slice(1)), (f"{case.type}_grad", slice(1, 4))):
        for kernel, results in under_each_kernel(op, place, run):
            label = f"{op} by {kernel} on {results[0].dtype} {case.sample} {case.arrays[1].shape}"
            for actual, exact, size in list(zip(results, expected, magnitudes, strict=True))[
                checked
            ]:
                # Winograd's and Fourier's algorithms spread the error over a tile.
                spread = size.max(initial=0) if kernel == "cudnn" else 0
                assert_rounds_to(actual, exact, size + spread, label)
            ran.add((op, kernel))
    return ran


TYPES = [f"conv{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_transpose")]
DEPTHWISE_TYPES = ["depthwise_conv2d", "depthwise_conv2d_transpose"]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("type", TYPES + DEPTHWISE_TYPES)
def test_random_cases(place, type, dtype):
    random, ran = np.random.default_rng([*type.encode(), dtype.itemsize, len(dtype.name)]), set()
    for family in FAMILIES * (ROUNDS if dtype == np.float32 else 3):
        ran |= check(draw(random, type, family, dtype), place, bool(random.integers(2)))
    if dtype == np.float32:
        ops = (type, f"{type}_grad")
        wanted = {(op, kernel) for op in ops for kernel in kernels_on(op, place)}
        # Few cases have Winograd's window, so it has its own file.
        assert ran >= {
            pair for pair in wanted if is_installed(pair[1]) and "winograd" not in pair[1]
        }


@pytest.mark.parametrize("type", TYPES + DEPTHWISE_TYPES)
def test_an_empty_batch_gives_zero_gradients_on_every_kernel(place, type):
    random = np.random.default_rng(0)
    for family in FAMILIES:
        ran = check(draw(random, type, family, np.dtype("float32"), batch=0), place)
        assert len(ran) == 2 * len(kernels_on(type, place))


@pytest.mark.parametrize(
    ("shape", "ksize", "stride", "outputs", "dtype"),
    [
        ((2, 3, 20, 20), 1, 2, 3, "float32"),
        ((1, 8, 1, 264), 1, 2, 8, "float32"),
        ((9, 10, 1, 3), 3, 4, 10, "bfloat16"),
    ],
)
def test_filter_gradients_that_onednn_gets_wrong(shape, ksize, stride, outputs, dtype):
    attrs = {"strides": stride, "paddings": ksize // 2}
    sizes = conv_oracle.output_sizes(shape[2:], [ksize] * 2, attrs, False)
    shapes = [shape, (outputs, shape[1], ksize, ksize), (outputs,), (shape[0], outputs, *sizes)]
    arrays = [np.random.default_rng(0).standard_normal(shape).astype(dtype) for shape in shapes]
    ran = check(Case("conv2d", Sample(shape, attrs, "strided"), arrays), plo.CPUPlace())
    assert ("conv2d_grad", "onednn") not in ran


@pytest.mark.parametrize("type", ["conv2d", "conv2d_transpose"])
@pytest.mark.parametrize(("inputs", "outputs"), [(0, 3), (3, 0)])
def test_no_channels(place, type, inputs, outputs):
    rows = (inputs, outputs) if type.endswith("transpose") else (outputs, inputs)
    shapes = [(2, inputs, 4, 5), (*rows, 3, 3), (outputs,), (2, outputs, 4, 5)]
    arrays = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]
    assert check(Case(type, Sample(shapes[0], {"paddings": 1}, "first"), arrays), place)


@pytest.mark.parametrize("family", [network_layers, depthwise, large_depthwise_planes])
@pytest.mark.parametrize("type", ["conv2d", "conv3d_transpose"])
def test_repeats_give_the_same_bits_whatever_the_alignment(place, type, family):
    case = draw(np.random.default_rng(3), type, family, np.dtype("float32"), batch=6)
    first = case.runner(place)()
    for index, array in enumerate(case.arrays):
        case.arrays[index] = np.empty(array.size + 1, array.dtype)[1:].reshape(array.shape)
        case.arrays[index][...] = array
    run = case.runner(place)
    for _ in range(5):
        for actual, expected in zip(run(), first, strict=True):
            assert_same_bits(actual, expected)
