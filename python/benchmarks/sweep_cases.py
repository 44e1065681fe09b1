"""Seeded random pooling layers, of the kinds that networks have. A new seed gives an untuned list."""

import math
import random

from pooling_cases import PASSES, Case

# Of the input. A GPU's are beyond its L2 cache.
_ELEMENTS = {"cpu": (1 << 19, 1 << 22), "cuda": (1 << 25, 1 << 27)}
_DTYPES = {
    "cpu": {"float32": 12, "bfloat16": 2, "float16": 1, "float64": 1},
    "cuda": {"float32": 6, "bfloat16": 6, "float16": 3, "float64": 1},
}
_CHANNELS = [1, 3, 4, 16, 21, 24, 32, 48, 58, 64, 64, 96, 128, 128, 192, 256, 512, 1024]
_SIDES = {1: (100, 16000), 2: (7, 320), 3: (6, 80)}
_LARGE_WINDOWS = {1: [5, 7, 9, 15, 31], 2: [5, 7, 9, 13, 31], 3: [5]}
FAMILIES = {"disjoint": 5, "overlapping": 5, "small at stride 1": 3, "large at stride 1": 2}
FAMILIES |= {"dilated": 1, "adaptive": 2, "global": 2}


def _one_of(draw: random.Random, weights: dict[str, int]) -> str:
    return draw.choices(list(weights), list(weights.values()))[0]


def _between(draw: random.Random, least: int, most: int) -> int:
    return round(least * math.pow(most / least, draw.random()))


def _window(draw: random.Random, family: str, rank: int) -> tuple[int, int, int, int]:
    """The size, stride, padding and dilation of every axis."""
    if family == "disjoint":
        size = draw.choice([2, 2, 2, 3, 4, 8][: 8 - rank])
        return size, size, 0, 1
    if family == "overlapping":
        size, stride = draw.choice([(3, 2), (3, 2), (3, 2), (4, 2), (5, 2), (5, 3), (7, 4)])
        return size, stride, draw.choice([0, size // 2]), 1
    if family == "dilated":
        return 3, draw.choice([1, 2]), 1, draw.choice([2, 3])
    size = draw.choice([2, 3, 3] if family.startswith("small") else _LARGE_WINDOWS[rank])
    return size, 1, size // 2, 1


def _case(draw: random.Random, device: str) -> Case:
    family, rank = _one_of(draw, FAMILIES), draw.choice([1, 2, 2, 2, 2, 3])
    kind = "max" if family == "dilated" else draw.choice(["max", "avg"])
    size, stride, pad, dilation = _window(draw, family, rank)
    if family in ("adaptive", "global"):
        kind, size = f"adaptive_{kind}", 1 if family == "global" else draw.choice([2, 3, 6, 7])
        stride, pad, dilation = 1, 0, 1
    elements = _between(draw, *_ELEMENTS[device])
    while True:
        side, channels = _between(draw, *_SIDES[rank]), draw.choice(_CHANNELS)
        sides = [round(side * draw.choice([1, 1, 1, 0.75, 1.3])) for _ in range(rank)]
        batch = elements // (channels * math.prod(sides))
        if 1 <= batch <= 4096 and min(sides) > size * dilation:
            break
    return Case(
        family,
        kind,
        (batch, channels, *sides),
        (size,) * rank,
        (stride,) * rank,
        (pad,) * rank,
        (dilation,) * rank,
        ceil_mode=stride > 1 and draw.random() < 0.25,
        dtype=_one_of(draw, _DTYPES[device]),
        device=device,
        layout=draw.choice(["first", "last"]),
        pass_name=draw.choice([name for name in PASSES if "max" in kind or name != "index"]),
    )


def draw_cases(seed: int, count: int, device: str) -> list[Case]:
    """A longer list begins with the shorter one. Each case is named after its family."""
    draw = random.Random(seed)
    return [_case(draw, device) for _ in range(count)]
