"""Every convolution op, kernel and attribute against the NumPy oracle."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import conv_oracle
import paddle_lite_ops as plo
from harness import (
    assert_rounds_to,
    assert_same_bits,
    differentiate,
    is_installed,
    kernels_on,
    under_each_kernel,
)
from samples import FLOATS, WIDTHS, Sample, integers

ROUNDS = 14


def any_attributes(random, rank):
    groups = int(random.choice([1, 1, 2, 3]))
    attrs = {
        "strides": integers(random, 1, 4, rank),
        "dilations": integers(random, 1, int(random.choice([1, 3])), rank),
        "paddings": integers(
            random, 0, int(random.choice([1, 5])), rank * int(random.integers(1, 3))
        ),
        "padding_algorithm": str(random.choice(["EXPLICIT"] * 5 + ["VALID", "SAME", "SAME_LOWER"])),
    }
    return (
        integers(random, 1, 10, rank),
        integers(random, 1, 4, rank),
        [groups, *integers(random, 1, 5, 2)],
        attrs,
    )


def network_layers(random, rank):
    k = int(random.choice([1, 2, 3, 3, 5]))
    channels = [int(random.choice([1, 1, 2])), *map(int, random.choice([3, 8, 16, 17, 32], 2))]
    attrs = {"strides": int(random.choice([1, 2])), "paddings": k // 2}
    return integers(random, 2, [300, 24, 7][rank - 1], rank), [k] * rank, channels, attrs


def depthwise(random, rank):
    ksize = integers(random, 1, [17, 9, 4][rank - 1], rank)
    attrs = {
        "strides": integers(random, 1, int(random.choice([1, 2, 2, 3])), rank),
        "dilations": integers(random, 1, int(random.choice([1, 1, 3])), rank),
        "paddings": [int(random.integers(k + 1)) for k in ksize for _ in range(2)],
    }
    sizes = [*integers(random, 1, [1, 20, 7][rank - 1], rank - 1), int(random.choice(WIDTHS[:14]))]
    return sizes, ksize, [int(random.choice([*WIDTHS[:14], 4, 8, 12, 164])), 1, 1], attrs


def large_depthwise_planes(random, rank):
    attrs = {"strides": int(random.choice([1, 2])), "paddings": 1}
    sizes = integers(random, *[(4000, 9000), (60, 130), (14, 24)][rank - 1], rank)
    return sizes, [3] * rank, [int(random.choice([2, 4])), 1, 1], attrs


FAMILIES = [
    any_attributes,
    depthwise,
    any_attributes,
    network_layers,
    depthwise,
    large_depthwise_planes,
]


@dataclass
class Case:
    type: str
    sample: Sample
    arrays: list  # The input, filter, bias and upstream gradient, channels first.

    def runner(self, place, filter_last=False):
        x, filter, bias, upstream = self.arrays
        filter = Sample((), {}, "strided" if filter_last else "first").place_in(filter)
        inputs = [self.sample.place_in(x), filter, bias]
        run = differentiate(
            self.type, place, inputs, self.sample.attrs, self.sample.place_in(upstream)
        )

        def channels_first():
            output, input_gradient, *rest = run()
            return [self.sample.take_out(output), self.sample.take_out(input_gradient), *rest]

        return channels_first

    def expected(self, prepare=np.asarray):
        return conv_oracle.conv(
            *map(prepare, self.arrays), self.sample.attrs, self.type.endswith("transpose")
        )


def draw(random, type, family, dtype, batch=None):
    rank, transposed = int(type.split("conv")[1][0]), type.endswith("transpose")
    while True:
        sizes, ksize, (groups, inputs, outputs), attrs = family(random, rank)
        if transposed and not attrs.get("padding_algorithm", "").startswith("SAME"):
            room = np.broadcast_to(np.maximum(attrs["strides"], attrs.get("dilations", 1)), rank)
            attrs["output_padding"] = random.integers(room).tolist()
        results = conv_oracle.output_sizes(sizes, ksize, attrs, transposed)
        work = groups * inputs * outputs * math.prod(ksize) * max(map(math.prod, (sizes, results)))
        if min(results) > 0 and work < 4e6:
            break
    layout = str(random.choice(["first", "first", "last", "strided"]))
    attrs |= {"groups": groups} | ({"data_format": "NHWC"} if layout == "last" else {})
    batch = int(random.choice([1, 2, 3, 9 if work < 3e5 else 1])) if batch is None else batch
    rows = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    shapes = [
        (batch, groups * inputs, *sizes),
        (*rows, *ksize),
        (groups * outputs,),
        (batch, groups * outputs, *results),
    ]
    arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    return Case(type, Sample(shapes[0], attrs, layout), arrays)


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
    for family in FAMILIES * (ROUNDS if dtype == np.float32 and type in TYPES else 3):
        ran |= check(draw(random, type, family, dtype), place, bool(random.integers(2)))
    if dtype == np.float32:
        ops = (type, f"{type}_grad")
        assert ran >= {
            (op, kernel) for op in ops for kernel in kernels_on(op, place) if is_installed(kernel)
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
