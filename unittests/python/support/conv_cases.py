"""Random convolutions of several kinds."""

import math
from dataclasses import dataclass

import numpy as np

import conv_oracle
from harness import (
    differentiate,
)
from samples import WIDTHS, Sample, integers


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


def channel_multipliers(random, rank):
    sizes, ksize, (groups, *_), attrs = depthwise(random, rank)
    # A transposed convolution has its multiplier on the other side.
    sides = random.permutation([1, random.integers(2, 5)]).tolist()
    return sizes, ksize, [min(groups + 1, 12), *sides], attrs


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
    channel_multipliers,
    channel_multipliers,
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
