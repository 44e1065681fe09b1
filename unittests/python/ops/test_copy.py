"""The ops that only move elements, against NumPy."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits, differentiate, runner
from operands import any_array, channels_last, every_float, in_any_order, noise_and_exact
from samples import noise


def test_transpose(place):
    random = np.random.default_rng(0)
    for _ in range(60):
        x = any_array(random)
        axes = random.permutation(x.ndim)
        assert_same_bits(runner("transpose", place, x, {"axis": axes})()[0], x.transpose(axes))


def test_strided_slice(place):
    random = np.random.default_rng(0)
    limits = [*range(-7, 8), 0, 0, 30, 2**63 - 1, 2**63 - 1, -(2**63), -(2**63)]
    for _ in range(300):
        x = any_array(random)
        axes = random.permutation(x.ndim)[:2]
        starts, ends = (random.choice(limits, len(axes)).tolist() for _ in range(2))
        steps = random.choice([1, 1, 2, 3, -1, -2, 2**62, -(2**63)], len(axes)).tolist()
        cuts = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
        index = tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))
        attrs = {"axes": axes - x.ndim, "starts": starts, "ends": ends, "strides": steps}
        upstream = x[index] + 1 if x.dtype.kind == "f" else None
        out, *gradients = runner("strided_slice", place, x, attrs, upstream)()
        assert_same_bits(out, x[index], str(attrs))
        for gradient in gradients:
            expected = np.zeros_like(x)
            expected[index] = upstream
            assert_same_bits(gradient, expected, str(attrs))


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [
        ("constant", "constant"),
        ("replicate", "edge"),
        ("reflect", "reflect"),
        ("circular", "wrap"),
        ("symmetric", "symmetric"),
    ],
)
def test_pad(place, mode, numpy_mode):
    random = np.random.default_rng(0)
    for _ in range(60):
        x = any_array(random, least=int(mode != "constant"))
        cells = random.integers(0, 7, (x.ndim, 2)) * (random.random((x.ndim, 1)) < 0.5)
        # Each cell's source, from 1; 0 for the constant.
        sources = np.pad(np.arange(1, x.size + 1).reshape(x.shape), cells, numpy_mode)
        attrs = {"paddings": cells.ravel(), "mode": mode, "pad_value": 1}
        upstream = (
            random.integers(0, 2, sources.shape).astype(x.dtype)
            if x.dtype.itemsize > 2 and x.dtype.kind == "f"
            else None
        )
        out, *gradients = runner("pad", place, x, attrs, upstream)()
        assert_same_bits(out, np.append(np.ones(1, x.dtype), x)[sources], str(attrs))
        for gradient in gradients:
            sums = np.bincount(sources.ravel(), upstream.ravel(), x.size + 1)
            np.testing.assert_array_equal(gradient, sums[1:].reshape(x.shape), str(attrs))


def test_reshape(program, place):
    x = plo.data("x", [None, 2, 3, 4])
    flat = plo.ops.reshape(x, shape=[0, -1])
    assert (flat.shape, plo.ops.reshape(x, shape=[-1, 6]).shape) == ((-1, 24), (-1, 6))
    fetches = [flat, *plo.gradients(flat, x, flat)]
    for batch in (0, 5):
        value = channels_last(noise_and_exact((batch, 2, 3, 4), np.float32)[0])
        out, gradient = plo.Executor(place).run(program, {x: value}, fetches)
        assert_same_bits(out, value.reshape(batch, 24))
        assert_same_bits(gradient, value)


def test_borrowed_sizes_cancel(program):
    x = plo.data("x", [None, 6, None])
    rows = plo.ops.reshape_as(x, [x], shape=[2, -1], factors=[0, 0, 0, 0, 0, 2])
    filled = plo.ops.fill_as([x, rows], shape=[1, 2], factors=[0, 1, 0, 1, 0, 1], value=3)
    assert (rows.shape, filled.shape) == ((-1, 3), (-1, 12))
    for value in (noise(4, 6, 5), noise(0, 6, 5)):
        results = plo.Executor().run(program, {x: value}, [rows, filled])
        assert_same_bits(results[0], value.reshape(-1, 3))
        assert_same_bits(results[1], np.full((10 * len(value), 12), 3, "float32"))


@every_float
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concat(place, dtype, axis):
    whole = noise_and_exact((6, 6, 6, 6), dtype)[0]
    parts = np.split(whole, [1, 1, 4], axis)
    for inputs in (parts, [*parts[:3], channels_last(parts[3])]):
        out, *gradients = differentiate("concat", place, inputs, {"axis": axis}, whole)()
        for actual, expected in zip([out, *gradients], [whole, *parts], strict=True):
            assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_concat_of_many_parts(place, axis, dtype):
    random, program, feed = np.random.default_rng(0), plo.Program(), {}
    with plo.program_guard(program):
        for number in range(70):
            shape = np.insert([40, 33], axis, random.integers(5))
            value = in_any_order(random, random.integers(0, 99, shape).astype(dtype))
            feed[plo.data(str(number), shape, dtype)] = value
        out = plo.ops.concat(list(feed), axis=axis)
    assert_same_bits(
        plo.Executor(place).run(program, feed, out)[0], np.concatenate([*feed.values()], axis)
    )


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pad2d_has_paddles_order(place, mode):
    x, attrs = np.arange(24.0).reshape(1, 2, 3, 4), {"paddings": [1, 0, 2, 3], "mode": mode}
    expected = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 3)], mode)
    assert_same_bits(runner("pad2d", place, x, attrs)()[0], expected)
    (last,) = runner("pad2d", place, np.moveaxis(x, 1, -1), attrs | {"data_format": "NHWC"})()
    assert_same_bits(np.moveaxis(last, -1, 1), expected)


@pytest.mark.parametrize("shape", [(2, 18, 3, 4), (2, 9, 3, 4), (2, 18, 1, 1)])
@pytest.mark.parametrize("layout", ["first", "last", "named last"])
def test_pixel_shuffle_and_its_inverse(place, shape, layout):
    n, c, h, w = shape
    deep = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    wide = (
        deep.reshape(n, -1, 3, 3, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // 9, 3 * h, 3 * w)
    )
    turn = {"first": np.asarray, "last": channels_last}.get(layout, lambda a: np.moveaxis(a, 1, -1))
    attrs = {"data_format": "NHWC" if layout == "named last" else "NCHW"}
    (up,) = runner("pixel_shuffle", place, turn(deep), attrs | {"upscale_factor": 3})()
    (down,) = runner("pixel_unshuffle", place, turn(wide), attrs | {"downscale_factor": 3})()
    np.testing.assert_equal([up, down], [turn(wide), turn(deep)])
