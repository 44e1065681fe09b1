"""Corners of the ops' specifications, on known and on open sizes."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from onnx_graphs import loaded_from, make_model, run_in_onnx_runtime
from paddle_lite_ops.onnx import backend
from samples import noise

INF = np.inf
ELEMENTS = {"float32": "float", "float64": "double"}


def model_on(x, body, opset=21, *, open=False, **constants):
    sizes = ", ".join(f"n{axis}" if open else str(size) for axis, size in enumerate(x.shape))
    element = ELEMENTS.get(x.dtype.name, x.dtype.name)
    return make_model(f"({element}[{sizes}] x) => (y) {{ {body} }}", opset, **constants)


@pytest.fixture(params=["known", "open"])
def result(request, tmp_path, place):
    """y, from the body of a graph that reads x."""

    def function(x, body, opset=21, **constants):
        model = model_on(x, body, opset, open=request.param == "open", **constants)
        return loaded_from(model, tmp_path, place)(x=x)[0]

    return function


def folded(body, opset=21, **constants):
    return backend.run_model(make_model(f"() => (y) {{ {body} }}", opset, **constants), []).y


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("step", [-2, -1, 2])
def test_slice_clamps_as_onnx_runtime_does(tmp_path, place, step):
    body = "y = Slice(x, starts, ends, axes, steps)"
    for start, end in itertools.product([-(2**63), -4, -2, -1, 0, 5], repeat=2):
        lists = {"starts": [start, -9], "ends": [end, -9], "axes": [0, -1], "steps": [step, -1]}
        model = model_on(noise(1, 2), body, open=True, **lists)
        run = loaded_from(model, tmp_path, place)
        for length in range(1, 5):
            x = noise(length, 2)
            (expected,) = run_in_onnx_runtime(model, {"x": x})
            assert_same(run(x=x)[0], expected)
            assert_same(folded(body, x=x, **lists), expected)
        assert run(x=noise(0, 2))[0].shape == (0, 1)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_an_absent_bound_of_clip_is_the_largest_number(result, dtype):
    x, top = np.array([-INF, 1, INF], dtype), float(ml_dtypes.finfo(dtype).max)
    for inputs, expected in (
        ("x", [-top, 1, top]),
        ("x, k", [2, 2, top]),
        ('x, "", k', [-top, 1, 2]),
    ):
        actual = result(x, f"y = Clip({inputs})", k=np.array(2, dtype))
        assert_same(actual, np.array(expected, dtype))


def test_clips_attributes_default_to_the_largest_float32(result):
    actual = result(np.float64([-1, 1e300]), "y = Clip <min = 0.0> (x)", 6)
    assert_same(actual, np.float64([0, np.finfo("float32").max]))


def test_a_fused_clip_keeps_its_absent_bound(result):
    x, w = np.float32([[[-1, 3e38]]]), np.float32([[[2]]])
    actual = result(x, "a = Conv(x, w)  y = Clip(a, k)", w=w, k=np.float32(0))
    assert_same(actual, np.float32([[[0, np.finfo("float32").max]]]))


@pytest.mark.parametrize(
    "body",
    [
        "y = Identity(s)",
        "y = Size(x)",
        "y = Cast <to = 6> (s)",
        "y = Cast <to = 9> (s)",
        "y = Cast <to = 2> (s)",
        "t = Cast <to = 6> (s)  y = Gather(t, one)",
        "t = Cast <to = 6> (s)  y = CastLike(x, t)",
        "t = Cast <to = 6> (s)  y = CastLike(one, t)",
        "t = Cast <to = 6> (s)  u = Mul(t, two)  v = Concat <axis = 0> (u, t)  y = Gather(v, one)",
        "t = Cast <to = 6> (s)  u = Cast <to = 7> (t)  y = Reshape(x, u)",
        "t = Cast <to = 6> (s)  u = Shape(t)  y = Identity(u)",
        "n = Size(x)  f = Cast <to = 1> (n)  y = Div(x, f)",
        "i = Cast <to = 7> (x)  n = Shape <end = 1> (x)  y = Add(i, n)",
    ],
)
def test_open_sizes_keep_their_dtype_and_serve_as_data(tmp_path, place, body):
    model = make_model(
        f"(float[n, 3] x) => (y) {{ s = Shape(x)  {body} }}", one=np.int64(1), two=np.int32(2)
    )
    run = loaded_from(model, tmp_path, place)
    for x in (noise(0, 3), noise(2, 3), noise(300, 3)):
        (expected,) = run_in_onnx_runtime(model, {"x": x})
        np.testing.assert_allclose(run(x=x)[0], expected, 1e-6, strict=True)


def test_a_shape_from_sizes_cast_to_uint64_waits_for_them(tmp_path):
    model = make_model(
        """(float[n] x) => (y) {
            s = Shape(x)  f = Cast <to = 13> (s)  t = Cast <to = 7> (f)  y = Reshape(x, t) }"""
    )
    with pytest.raises(NotImplementedError, match="input_shapes can fix them"):
        loaded_from(model, tmp_path)
    assert_same(backend.run_model(model, noise(3)).y, noise(3))


@pytest.mark.parametrize(
    ("mode", "pads", "expected"),
    [
        ("reflect", [-3, 4], [3, 4, 5, 4, 3, 2, 1]),
        ("reflect", [4, -4], [4, 3, 2, 1, 0, 1]),
        ("reflect", [-5, 2], [5, 4, 3]),
        ("reflect", [-1, 2], [1, 2, 3, 4, 5, 4, 3]),
        ("edge", [2, -5], [0, 0, 0]),
        ("wrap", [-2, 3], [2, 3, 4, 5, 2, 3, 4]),
        ("constant", [-7, 3], [0, 0]),
    ],
)
def test_a_pad_that_crops_gives_pytorchs_numbers(result, mode, pads, expected):
    actual = result(np.arange(6, dtype="float32"), f'y = Pad <mode = "{mode}"> (x, p)', p=pads)
    assert actual.tolist() == expected


def test_batch_normalization_takes_a_vector_as_one_channel(result):
    values = {name: np.float32([k]) for name, k in zip("sbmv", (3, 1, 2, 4), strict=True)}
    body = "y = BatchNormalization <epsilon = 0.0> (x, s, b, m, v)"
    assert_same(result(np.float32([0, 2, 6]), body, **values), np.float32([-2, 1, 7]))


@pytest.mark.parametrize("shape", [(5, 3), (1, 3, 8), (2, 3, 4, 5)])
def test_batch_normalization_in_training_mode_takes_its_inputs_statistics(result, shape):
    x, scale, bias = noise(*shape) + 4, np.float32([1, -2, 3]), np.float32([0, 5, -1])
    body = "y, m, v = BatchNormalization <training_mode = 1, epsilon = 0.1> (x, w, b, b, b)"
    lines = np.moveaxis(x, 1, -1).astype("float64")
    axes = tuple(range(x.ndim - 1))
    expected = (lines - lines.mean(axes)) / np.sqrt(lines.var(axes) + 0.1) * scale + bias
    actual = result(x, body, w=scale, b=bias)
    np.testing.assert_allclose(actual, np.moveaxis(expected, -1, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "asked", "allowzero", "expected"),
    [
        ((2, 3), (0, 3), 0, (2, 3)),
        ((2, 0), (0, 0), 0, (2, 0)),
        ((0, 3), (0, 0), 0, (0, 3)),
        ((0, 3), (3, 0), 0, None),
        ((0,), (3, 0), 0, None),
        ((0, 3), (3, 0), 1, (3, 0)),
        ((2, 3), (0, 3), 1, None),
    ],
)
def test_an_open_size_of_zero_in_a_reshape(tmp_path, place, shape, asked, allowzero, expected):
    body = f"s = Shape(z)  y = Reshape <allowzero = {allowzero}> (x, s)"
    axes = ", ".join("ab"[: len(shape)])
    model = make_model(f"(float[{axes}] x, float[c, d] z) => (y) {{ {body} }}")
    run, feed = loaded_from(model, tmp_path, place), {"x": noise(*shape), "z": noise(*asked)}
    if expected is None:
        with pytest.raises(ValueError, match=r"must have the elements|may have a 0 only"):
            run(**feed)
    else:
        np.testing.assert_array_equal(run(**feed)[0], feed["x"].reshape(expected), strict=True)


def test_batch_normalizations_further_outputs_ask_for_training_even_unread():
    body = "y, a, b, c, d = BatchNormalization(x, w, w, w, w)"
    with pytest.raises(NotImplementedError, match="training mode"):
        backend.prepare(model_on(noise(2, 1), body, 9, w=np.float32([1])))


@pytest.mark.parametrize("value", [3.3, 1e6 + 0.1, -3e38])
@pytest.mark.parametrize("node", ["LayerNormalization(x, w)", "InstanceNormalization(x, w, b)"])
def test_equal_values_are_normalized_to_zero(result, node, value):
    x = np.full((2, 1, 777), value, "float32")
    assert_same(result(x, f"y = {node}", w=np.float32([2]), b=np.float32([0])), np.zeros_like(x))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_log_softmax_keeps_its_digits_near_zero(result, dtype, tolerance):
    x = np.array([[0, -gap, -INF] for gap in (0, 0.25, 1, 5, 12, 17, 40, 80)], dtype)
    exact = x.astype("float64")
    expected = exact - np.log1p(np.exp(exact[:, 1:2]))
    np.testing.assert_allclose(result(x + 2, "y = LogSoftmax(x)"), expected, tolerance)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("y = Mean(x, x)", [60000], [60000]),
        ("n = Neg(x)  y = Sum(x, x, n)", [60000], [60000]),
        ("y = ReduceSum(x, axes)", [[[60000, -60000]], [[60000, -59904]]], [[[96]]]),
        ("y = Gelu(x)", [-3], [-0.004049694]),
    ],
)
def test_float16_is_rounded_once(result, body, x, expected):
    assert_same(result(np.float16(x), body, axes=[0, 2]), np.float16(expected))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceSum(x, axes)", np.zeros((2, 1))),
        ("y = ReduceMax <keepdims = 0> (x, axes)", [-INF, -INF]),
        ("y = LogSoftmax(x)", np.zeros((2, 0))),
    ],
)
@pytest.mark.parametrize("open", [False, True])
def test_an_empty_axis(body, expected, open):
    model = model_on(noise(2, 0), body, open=open, axes=[1])
    assert_same(backend.run_model(model, noise(2, 0)).y, np.float32(expected))


def test_some_ops_let_an_axis_be_named_twice(result):
    x = np.float32([[1, 2]])
    assert_same(result(x, "y = Squeeze(x, axes)", axes=[0, -2]), x[0])
    assert_same(result(x, "y = ReduceSum(x, axes)", axes=[1, -1]), np.float32([[3]]))


@pytest.mark.parametrize(
    ("node", "constants", "expected"),
    [
        (
            "Pow(a, b)",
            {"a": np.int32([2, -1, 1, 3]), "b": [-1, -3, -2, 2]},
            np.int32([0, -1, 1, 9]),
        ),
        ("Clip(a, b, c)", {"a": [0, 2**60], "b": 1, "c": 2**53 + 1}, np.int64([1, 2**53 + 1])),
        ("Range(a, b, c)", {"a": 0, "b": 2**60 + 1, "c": 2**60}, np.int64([0, 2**60])),
        ("ReduceMax(a)", {"a": np.int32([])}, np.int32([-(2**31)])),
        ("ReduceMax(a)", {"a": [False, True]}, np.array([True])),
        ("Unsqueeze(a, b)", {"a": 7, "b": 0}, np.int64([7])),
    ],
)
def test_integer_constants(node, constants, expected):
    assert_same(folded(f"y = {node}", **constants), expected)


@pytest.mark.parametrize(
    ("shape", "body", "message"),
    [
        ((2, 3), "y = GlobalAveragePool(x)", "must have 3 axes or more"),
        ((3,), "y = GlobalMaxPool(x)", "must have 3 axes or more"),
        ((2, 3), "y = InstanceNormalization(x, w, w)", "must have 3 axes or more"),
        ((2, 3), "y = LRN <size = 3> (x)", "must have 3 axes or more"),
        ((2, 3), "i = Cast <to = 7> (x)  y = MaxUnpool <kernel_shape = [1]> (x, i)", "3 axes"),
        ((1, 1, 2), "y = MaxUnpool <kernel_shape = [1]> (x, pair)", "indices must have the shape"),
        ((1, 3), "y = Gemm(x, square, square)", r"C must broadcast to the shape \[1, 3\]"),
        ((3,), "y = LayerNormalization(x, square)", "Scale must broadcast to the shape"),
        ((1, 3), "y = LayerNormalization(x, w, square)", "B must broadcast to the shape"),
        ((3,), "y = Concat <axis = 1> (x)", "an axis must be from -1 to 0"),
        ((3,), 'y = Concat <axis = 0> (x, "")', "none of its inputs may be absent"),
        ((1,), "y = Reshape(x, one)", r"a shape must be a list of integers, got int64\[\]"),
        ((3,), "y = ReduceSum(x, w)", r"axes must be a list of integers, got float32\[3\]"),
        ((3,), "y = Gather(x, w)", "indices must be integers"),
        ((3,), "y, z = Split(x)", "must split 3 into 2 equal parts"),
        ((1,), "y, a, b = Split <num_outputs = 3> (x)", "must split 1 into its 3 outputs"),
        ((3,), "y = Pad(x, pair)", "pads must not crop more than axis 0 has, 3"),
        ((3,), "y = Add(w, one)", "must have one dtype, got float32, int64"),
        ((3,), "y = Concat <axis = 0> (w, pair)", "must have one dtype"),
        ((3,), "y = Mod(one, zero)", "must not be divided by zero"),
        ((3,), "y = Range(zero, one, zero)", "delta must not be 0"),
    ],
)
def test_what_the_specification_forbids(shape, body, message):
    constants = {"w": noise(3), "square": noise(3, 3), "pair": [-2, -2], "one": 1, "zero": 0}
    with pytest.raises(ValueError, match=message):
        backend.prepare(model_on(noise(*shape), body, **constants))


def test_a_bias_cannot_make_an_open_batch_grow(tmp_path):
    model = model_on(noise(1, 3), "y = Gemm(x, w, w)", open=True, w=noise(3, 3))
    run, x = loaded_from(model, tmp_path), noise(3, 3)
    np.testing.assert_allclose(run(x=x)[0], x @ x + x, atol=1e-5)
    with pytest.raises(ValueError, match=r"(?s)elements.*Gemm node 0"):
        run(x=noise(1, 3))


@pytest.mark.parametrize(
    ("equation", "other"),
    [
        ("bchw,bkw->bkch", (2, 5, 3)),
        ("...ij,jk", (3, 2)),
        ("abii,ci->cab", (5, 3)),
        ("a...c,...->c...a", (1, 3)),
        ("abcd,Zd", (7, 1)),
        ("abcd,dd->", (3, 3)),
    ],
)
def test_einsum(result, equation, other):
    x, w = noise(2, 4, 3, 3), noise(*other)
    actual = result(x, f'y = Einsum <equation = "{equation}"> (x, w)', w=w)
    np.testing.assert_allclose(actual, np.einsum(equation, x, w), 1e-5, 1e-5, strict=True)
