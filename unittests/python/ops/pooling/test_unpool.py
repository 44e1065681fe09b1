import math

import numpy as np
import pytest

import paddle_lite_ops as plo
import samples
from harness import assert_same_bits, runner

TYPES = {1: "unpool1d", 2: "unpool", 3: "unpool3d"}


def unpool(x, indices, upstream):
    """One element at a time, channels first."""
    out, gradient = np.zeros_like(upstream), np.zeros_like(x)
    for plane in np.ndindex(x.shape[:2]):
        winners = {index: place for place, index in enumerate(indices[plane].flat) if index != -1}
        for index, place in winners.items():
            out[plane].flat[index] = x[plane].flat[place]
            gradient[plane].flat[place] = upstream[plane].flat[index]
    return out, gradient


@pytest.mark.parametrize("rank", TYPES)
def test_random_cases(place, rank):
    random = np.random.default_rng(rank)
    for _ in range(80):
        spatial, ksize, strides = (
            random.integers(low, high, rank) for low, high in [(1, 6), (3, 5), (1, 4)]
        )
        paddings = random.integers(0, 2, (rank, 2))
        attrs = {"ksize": ksize, "strides": strides, "paddings": paddings.ravel()}
        size, source = (spatial - 1) * strides - paddings.sum(1) + ksize, random.integers(3)
        if source > 0:
            attrs["output_size"] = size = random.integers(1, 9, rank)
        if source > 1:
            size = random.integers(1, 9, rank)
        layout = str(random.choice(["first", "last", "strided"]))
        attrs["data_format"] = "NHWC" if layout == "last" else "NCHW"
        planes, dtype = (
            (random.integers(3), random.choice([1, 3, 17, 40])),
            samples.FLOATS[random.integers(4)],
        )
        x, upstream = (random.standard_normal((*planes, *s)).astype(dtype) for s in (spatial, size))
        indices = random.integers(-1, math.prod(size), x.shape).astype(
            random.choice(["int32", "int64"])
        )
        sample = samples.Sample(x.shape, attrs, layout)
        more = [indices, upstream] if source > 1 else [indices]
        results = runner(
            TYPES[rank],
            place,
            sample.place_in(x),
            attrs,
            sample.place_in(upstream),
            *map(sample.place_in, more),
        )()
        for actual, expected in zip(results, unpool(x, indices, upstream), strict=True):
            assert_same_bits(sample.take_out(actual), expected, str(sample))


def test_one_program_pools_and_unpools_any_size(program, place):
    x = plo.data("x", [None, 3, None, None])
    out, mask = plo.ops.max_pool2d_with_index(x, ksize=2, strides=2)
    back = plo.ops.unpool(out, mask, like=x)
    (dx,) = plo.gradients(back, x)
    for height, width in [(60, 45), (64, 64)]:
        image = np.random.default_rng(0).permutation(3 * height * width).reshape(
            1, 3, height, width
        ) + np.float32(1)
        cells = image[..., : width // 2 * 2].reshape(1, 3, height // 2, 2, width // 2, 2)
        is_maximum = np.isin(image, cells.max(axis=(3, 5)))
        result, gradient = plo.Executor(place).run(program, {x: image}, [back, dx])
        np.testing.assert_array_equal(result, np.where(is_maximum, image, 0))
        np.testing.assert_array_equal(gradient, is_maximum)


@pytest.mark.parametrize("index", [3, -2, 2**40])
def test_an_index_out_of_range_raises_and_spoils_nothing(program, place, index):
    out = plo.ops.unpool1d(
        plo.data("x", [1, 1, 2], "int8"), plo.data("indices", [1, 1, 2], "int64"), ksize=2
    )
    executor = plo.Executor(place)
    with pytest.raises(ValueError, match=f"Indices must be .*, got {index}"):
        executor.run(program, {"x": [[[5, 7]]], "indices": [[[0, index]]]}, out)
    assert executor.run(program, {"x": [[[5, 7]]], "indices": [[[0, 2]]]}, out)[0].tolist() == [
        [[5, 0, 7]]
    ]


@pytest.mark.parametrize(
    ("indices", "attrs", "kind", "text"),
    [
        (
            np.int32([[[0]]]),
            {"ksize": 2},
            ValueError,
            r"Indices must have the shape of X, \[1, 1, 2\], got the shape \[1, 1, 1\]",
        ),
        (
            np.float32([[[0, 1]]]),
            {"ksize": 2},
            TypeError,
            "Indices must have one of the dtypes int32, int64, got float32",
        ),
        (
            np.int32([[[0, 1]]]),
            {},
            ValueError,
            "ksize is required unless Like or output_size is given",
        ),
        (
            np.int32([[[0, 1]]]),
            {"ksize": 2, "paddings": 2},
            ValueError,
            "paddings must leave an output, but axis 2 would have size -1",
        ),
        (np.int32([[[0, 1]]]), {"like": np.ones((1, 4))}, ValueError, "Like must have 3 axes"),
    ],
)
def test_bad_arguments(indices, attrs, kind, text):
    with pytest.raises(kind, match=f"unpool1d: {text}"):
        plo.ops.unpool1d(np.ones((1, 1, 2)), indices, **attrs)
