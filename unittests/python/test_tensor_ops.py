"""Functions of elements, the ops that pick by position, and channel scaling, against NumPy."""

import math
import re

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, differentiate, runner, under_each_kernel
from samples import FLOATS, Sample, integers, noise

FUNCTIONS = {
    "abs": (np.abs, np.sign),
    "erf": (np.vectorize(math.erf), lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "pow": (lambda x: x**3, lambda x: 3 * x * x),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 / np.cosh(x / 2) ** 2),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
}


def in_any_order(random, array):
    last = array.ndim >= 3 and random.integers(2)
    return Sample((), {}, "strided" if last else "first").place_in(array)


def any_array(random, least=0):
    shape = integers(random, least, 5, random.integers(4)) + integers(random, least, 40, 1)
    dtype = random.choice(["float32", "float16", "float64", "uint8", "int64", "bool"])
    return in_any_order(random, random.integers(0, 3, shape).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("type", FUNCTIONS)
def test_functions(place, type, dtype):
    x = np.linspace(0.01 if type in ("log", "sqrt") else -4, 4, 101).astype(dtype)
    results = runner(type, place, x, {"factor": 3} if type == "pow" else {}, np.full_like(x, 2))()
    value, slope = (function(x.astype(np.float64)) for function in FUNCTIONS[type])
    for actual, exact in zip(results, (value, 2 * slope), strict=True):
        assert_rounds_to(actual, exact, 2 * np.abs(exact))


def test_every_sigmoid_kernel_on_every_length(place):
    x = np.append(np.linspace(-80, 80, 70001), [-np.inf, np.inf, -1e30, 1e30]).astype("float32")
    exact = np.exp(-np.logaddexp(0, -x.astype(np.float64)))
    for kernel, (whole,) in under_each_kernel("sigmoid", place, runner("sigmoid", place, x, {})):
        np.testing.assert_allclose(whole, exact, rtol=1e-6, atol=1e-38, err_msg=kernel)
        with plo.use_kernel(kernel):
            for part in (slice(35001, 35001 + length) for length in range(35)):
                assert_same_bits(runner("sigmoid", place, x[part], {})()[0], whole[part], kernel)


def test_sigmoid_and_clip_at_the_extremes(place):
    x = np.float32([-np.inf, -200, 0, 6, 200, np.inf, np.nan])
    for type, attrs, values, slopes in (
        (
            "sigmoid",
            {},
            [0, 0, 0.5, 0.997527, 1, 1, np.nan],
            [0, 0, 0.25, 0.00246651, 0, 0, np.nan],
        ),
        ("clip", {"min": -1, "max": 6}, [-1, -1, 0, 6, 6, 6, np.nan], [0, 0, 1, 0, 0, 0, 1]),
        ("clip", {"min": 3, "max": 2}, [2] * 6 + [np.nan], [0] * 6 + [1]),
        ("clip", {}, x, [1] * 7),
    ):
        np.testing.assert_allclose(
            runner(type, place, x, attrs, np.ones_like(x))(), [values, slopes], 1e-5
        )


@pytest.mark.parametrize(
    "shapes", [[(3, 5), (3, 5)], [(3, 1), (3, 5)], [(3, 5), (5,)], [(3, 1), (5,)]]
)
def test_division(place, shapes):
    x, y, upstream = noise(*shapes[0]), 2 + noise(*shapes[1]) ** 2, noise(3, 5)[::-1]
    out, *gradients = differentiate("elementwise_div", place, [x, y], {}, upstream)()
    assert_same_bits(out, x / y)
    for actual, terms in zip(gradients, (upstream / y, -upstream * x / y / y), strict=True):
        axes = tuple(axis for axis, size in enumerate((1, *actual.shape)[-2:]) if size == 1)
        np.testing.assert_allclose(actual, terms.sum(axes).reshape(actual.shape), atol=1e-6)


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
    [("constant", "constant"), ("replicate", "edge"), ("reflect", "reflect"), ("circular", "wrap")],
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


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_flatten_mask(place, rank, column_major):
    x = noise(2, 3, *(4, 5, 3)[:rank])
    mask = getattr(plo.ops, f"max_pool{rank}d_with_index")(
        x, ksize=2, paddings=2, mask_dtype="int64"
    ).mask
    expected = plo.conventions.convert_mask(
        mask, x.shape, "plo", "onnx", storage_order=column_major
    )
    assert_same_bits(
        runner("flatten_mask", place, mask, {"column_major": column_major}, None, x)()[0], expected
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", ["first", "last", "strided"])
def test_lrn_and_affine_channel(place, layout, dtype):
    x, sample = noise(2, 7, 3, 5).astype(dtype), Sample((), {}, layout)
    wide, named = x.astype(np.float64), "NHWC" if layout == "last" else "NCHW"
    for n, beta in ((1, 0.75), (4, 0.75), (5, 0.4), (20, 2)):
        sums = [(wide[:, max(c - (n - 1) // 2, 0) : c + n // 2 + 1] ** 2).sum(1) for c in range(7)]
        exact = wide / (2 + 0.5 * np.stack(sums, 1)) ** beta
        attrs = {"n": n, "alpha": 0.5, "beta": beta, "data_format": named}
        assert_rounds_to(
            sample.take_out(runner("lrn", place, sample.place_in(x), attrs)()[0]), exact, 1
        )
    scale, bias = noise(2, 7).astype("float64" if dtype == np.float64 else "float32")
    attrs = {"min": 0, "data_layout": named}
    (out,) = runner("affine_channel", place, sample.place_in(x), attrs, None, scale, bias)()
    assert_rounds_to(
        sample.take_out(out), np.maximum(wide * scale[:, None, None] + bias[:, None, None], 0), 4
    )


def test_borrowed_sizes_cancel(program):
    x = plo.data("x", [None, 6, None])
    rows = plo.ops.reshape_as(x, [x], shape=[2, -1], factors=[0, 0, 0, 0, 0, 2])
    filled = plo.ops.fill_as([x, rows], shape=[1, 2], factors=[0, 1, 0, 1, 0, 1], value=3)
    assert (rows.shape, filled.shape) == ((-1, 3), (-1, 12))
    for value in (noise(4, 6, 5), noise(0, 6, 5)):
        results = plo.Executor().run(program, {x: value}, [rows, filled])
        assert_same_bits(results[0], value.reshape(-1, 3))
        assert_same_bits(results[1], np.full((10 * len(value), 12), 3, "float32"))


X = np.ones((2, 3, 4), np.float32)
CUT = {"axes": [0], "starts": [0], "ends": [1]}


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "message"),
    [
        ("clip", [X], {"min": np.nan}, "min must not be NaN"),
        ("elementwise_div", [X.astype("int32")] * 2, {}, "X must have one of the dtypes float32"),
        ("transpose", [X], {"axis": [0, 1]}, "axis must name all 3 axes of X"),
        ("transpose", [X], {"axis": [0, 1, 1]}, "axis must not name an axis twice"),
        ("strided_slice", [X], CUT | {"axes": [3]}, "axes must be from -3 to 2"),
        ("strided_slice", [X], CUT | {"ends": [1, 2]}, "ends must have an entry for each of the 1 axes"),
        ("strided_slice", [X], CUT | {"strides": [0]}, "strides must not hold 0"),
        ("pad", [X], {"paddings": [1, 1]}, "paddings must have 2 entries for each of the 3 axes"),
        ("pad", [X[0, 0, :0]], {"paddings": [1, 1], "mode": "reflect"}, "something to repeat on axis 0"),
        ("pad", [np.uint8([1])], {"paddings": [1, 1], "pad_value": -1}, "a whole number that uint8 holds"),
        ("reshape_as", [X, [X]], {"shape": [5, -1], "factors": [0, 0, 0]}, "must have the elements of"),
        ("reshape_as", [X], {"shape": [0, -1]}, "must have the elements of"),
        ("reshape_as", [X, [X]], {"shape": [1], "factors": [0, 1, 0]}, "must name sizes that"),
        ("fill_as", [[X]], {"shape": [1], "factors": [0, 0]}, "factors must hold triples"),
        ("flatten_mask", [X.astype("int64"), X[:1]], {}, "must have the batch and the channels of Mask"),
        ("affine_channel", [X, X[0, 0], X[0, 0]], {}, "Scale must have the shape [3]"),
        ("lrn", [X[0, 0]], {}, "X must have a batch axis and a channel axis"),
        ("fused_conv1d", [X, X, None, X], {}, "Residual must have the shape of Output, [2, 2, 1]"),
    ],
)  # fmt: skip
def test_errors(type, inputs, attrs, message):
    with pytest.raises((ValueError, TypeError), match=f"^{type}: .*{re.escape(message)}"):
        getattr(plo.ops, type)(*inputs, **attrs)
