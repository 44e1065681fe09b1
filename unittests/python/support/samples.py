"""Seeded random arrays and pooling cases. Each family aims at some kernels' loop boundaries."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import pooling_oracle

FLOATS = [np.dtype(t) for t in (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)]
INTEGERS = [np.dtype(t) for t in (np.int8, np.uint8, np.int32, np.int64)]
# Around the widths of every instruction set's vectors, and of four of them.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 72]


def integers(random, low, high, count):
    return [int(n) for n in random.integers(low, high + 1, count)]


def noise(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def _last_wide(random, rank, high, scale=1):
    return [
        *integers(random, 1, high, rank - 1),
        int(random.choice(WIDTHS)) * scale + int(random.integers(2)),
    ]


def any_attributes(random, rank):
    return _last_wide(random, rank, 9), {
        "ksize": integers(random, 1, 4, rank),
        "strides": integers(random, 1, 5, rank),
        "dilations": integers(random, 1, int(random.choice([1, 3])), rank),
        "paddings": integers(
            random, 0, int(random.choice([1, 6])), rank * int(random.integers(1, 3))
        ),
        "padding_algorithm": str(random.choice(["EXPLICIT"] * 5 + ["VALID", "SAME", "SAME_LOWER"])),
        "ceil_mode": bool(random.integers(2)),
        "keep_last_window": bool(random.integers(2)),
    }


def common_windows(random, rank):
    k, s = [(2, 2), (3, 2), (3, 1), (4, 4), (2, 1), (5, 1)][random.integers(6)]
    attrs = {
        "ksize": k,
        "strides": s,
        "paddings": integers(random, 0, k, 2 * rank),
        "ceil_mode": bool(random.integers(2)),
    }
    return _last_wide(random, rank, 20 if rank == 2 else 9, s), attrs


def windows_side_by_side(random, rank):
    ksize = [*integers(random, 1, 3, rank - 1), int(random.integers(2, 5))]
    strides = [k + int(random.integers(4) == 0) for k in ksize[:-1]] + ksize[-1:]
    return _last_wide(random, rank, 9, ksize[-1]), {"ksize": ksize, "strides": strides}


def large_overlapping_windows(random, rank):
    deep = rank == 3 and random.integers(2)
    ksize = [3 if deep else 1, *integers(random, 4, int(random.choice([7, 19])), 2)][-rank:]
    spatial = [4 if deep else 1, *integers(random, 4, int(random.choice([24, 24, 150])), 2)][-rank:]
    attrs = {"ksize": ksize, "paddings": [int(random.integers(k)) for k in ksize for _ in range(2)]}
    if random.integers(4) == 0:
        attrs |= {
            "strides": integers(random, 1, 2, rank),
            "dilations": integers(random, 1, 2, rank),
        }
    return spatial, attrs


def large_separate_windows(random, rank):
    ksize = integers(random, *[(30, 300), (5, 18), (3, 7)][rank - 1], rank)
    spatial = [int(k * random.uniform(1, 3.5)) for k in ksize]
    attrs = {
        "ksize": ksize,
        "strides": ksize,
        "paddings": integers(random, 0, 3, rank),
        "ceil_mode": True,
    }
    return spatial, attrs | {"dilations": int(random.choice([1, 1, 1, 2]))}


def global_or_adaptive(random, rank):
    spatial = integers(random, 1, [1500, 45, 12][rank - 1], rank)
    if random.integers(3) == 0:
        return spatial, {"global_pooling": True, "adaptive": bool(random.integers(2)), "ksize": 2}
    return spatial, {
        "adaptive": True,
        "ksize": integers(random, 1, int(random.choice([3, 7, 20])), rank),
        "strides": 3,
    }


def windows_that_keep_the_size(random, rank):
    """Mostly centred, and in a volume often on one slab."""
    ksize, dilations = (random.choice(each, rank) for each in ([1, 2, 3, 3, 3, 5, 5], [1, 1, 1, 2]))
    spatial = integers(random, 2, 15, rank)
    if rank == 3 and random.random() < 0.5:
        spatial[0] = ksize[0] = 1
    before = np.where(random.random(rank) < 0.8, ksize // 2, random.integers(ksize))
    paddings = np.stack([before, ksize - 1 - before], 1) * dilations[:, None]
    attrs = {"ksize": ksize, "dilations": dilations, "paddings": paddings.ravel()}
    return spatial, {name: value.tolist() for name, value in attrs.items()} | {"strides": 1}


def long_rows(random, rank):
    spatial = [*integers(random, 1, 3, rank - 1), int(random.integers(500, 2200))]
    return spatial, {
        "ksize": integers(random, 1, 3, rank),
        "strides": integers(random, 1, 3, rank),
        "paddings": 1,
    }


FAMILIES = [
    any_attributes,
    common_windows,
    any_attributes,
    common_windows,
    windows_side_by_side,
    large_overlapping_windows,
    large_separate_windows,
    global_or_adaptive,
    long_rows,
]


def families(rounds):
    return [*FAMILIES * rounds, *[windows_that_keep_the_size] * rounds]


def values(random, shape, dtype, *, special):
    """Often with many ties; if `special`, often with NaN, infinities and both zeros too."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        few = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
        return random.choice(few[: random.integers(1, 7)], shape)
    x = random.standard_normal(shape)
    style = random.integers(5)
    if style >= 2:
        x = np.round(x)  # Gives -0 too.
    if style == 3:
        x = np.minimum(x, 0.0 * x)
    if special and random.integers(2):
        for odd in (np.nan, -np.inf, np.inf):
            x[random.random(shape) < random.choice([0, 0, 0.002, 0.05, 0.8])] = odd
    return x.astype(dtype)


@dataclass
class Sample:
    shape: tuple  # Channels first.
    attrs: dict
    layout: str  # "first"; "last" by data_format; or "strided", which is channels-last memory.

    def place_in(self, array):
        """A channels-first array as the op is to be given it."""
        if self.layout == "first":
            return array
        last = np.ascontiguousarray(np.moveaxis(array, 1, -1))
        return last if self.layout == "last" else np.moveaxis(last, -1, 1)

    def take_out(self, array):
        return np.moveaxis(array, -1, 1) if self.layout == "last" else array


def draw(random, rank, family):
    while True:
        spatial, attrs = family(random, rank)
        axes = pooling_oracle.windows(spatial, attrs)
        taps = math.prod(sum(map(len, listed)) for listed, _ in axes)
        if 0 < taps <= 1_500_000:
            break
    layout = str(random.choice(["first", "first", "last", "strided"]))
    room = 1_500_000 // max(taps, math.prod(spatial))
    choices = [1, 2, 3, 5, 9, 17, 70] if layout == "first" else [*WIDTHS, 8, 8, 16, 32, 40, 136]
    channels = int(random.choice([c for c in choices if c <= max(room, 1)]))
    batch = int(random.integers(1, max(min(room // channels, 5), 1) + 1))
    if layout == "last":
        attrs["data_format"] = "NHWC"
    return Sample((batch, channels, *spatial), attrs, layout)
