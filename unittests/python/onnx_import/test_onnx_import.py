"""`onnx.load` on small models, against ONNX Runtime; and what it says about bad ones."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import paddle_lite_ops as plo
from harness import kernels_run
from onnx_graphs import make_model, run_in_onnx_runtime
from samples import noise


@pytest.fixture
def load(tmp_path):
    """Gives a program and its scope."""

    def function(model, scope=None, **options):
        onnx.save(model, tmp_path / "model.onnx")
        scope = plo.Scope() if scope is None else scope
        return plo.onnx.load(tmp_path / "model.onnx", scope, **options), scope

    return function


def run(loaded, feed, place=None):
    program, scope = loaded
    return plo.Executor(place).run(program, feed, program.outputs, scope)


def assert_matches(loaded, model, feed, place, tolerance=1e-5):
    expected = run_in_onnx_runtime(model, feed)
    for actual, wanted in zip(run(loaded, feed, place), expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual, wanted, atol=tolerance * np.abs(wanted).max(initial=1))


def classifier(dtype="float32", opset=18):
    text = """(T[n, 3, h, w] image) => (T[n, 5] scores) {
        a = Conv <pads = [1, 1, 1, 1]> (image, filter)
        b = BatchNormalization (a, scale, bias, mean, variance)
        c = Relu (b)
        d = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (c)
        e = GlobalAveragePool (d)
        f = Flatten (e)
        scores = Gemm <transB = 1> (f, weight, offset)
    }"""
    values = {
        "filter": noise(8, 3, 3, 3),
        "scale": noise(8),
        "bias": noise(8)[::-1],
        "mean": -noise(8),
        "variance": 1 + noise(8) ** 2,
        "weight": noise(5, 8),
        "offset": noise(5),
    }
    element = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    values = {name: value.astype(dtype) for name, value in values.items()}
    return make_model(text.replace("T[", f"{element}["), opset, **values)


IMAGE = {"image": noise(2, 3, 9, 8)}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("opset", [9, 13, 21])
def test_one_program_serves_every_size(load, place, opset, optimize):
    model = classifier(opset=opset)
    loaded = load(model, optimize=optimize)
    assert [(one.name, one.shape) for one in loaded[0].inputs + loaded[0].outputs] == [
        ("image", (-1, 3, -1, -1)),
        ("scores", (-1, 5)),
    ]
    for shape in ((1, 3, 9, 8), (3, 3, 5, 12)):
        assert_matches(loaded, model, {"image": noise(*shape)}, place)
    assert run(loaded, {"image": noise(0, 3, 5, 5)}, place)[0].shape == (0, 5)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2), ("float64", 1e-6)]
)
def test_other_dtypes(load, place, dtype, tolerance):
    (expected,) = run_in_onnx_runtime(classifier(), IMAGE)
    image = IMAGE["image"].astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    (actual,) = run(load(classifier(dtype, 22)), {"image": image}, place)
    assert actual.dtype == image.dtype
    np.testing.assert_allclose(
        actual.astype(float), expected, atol=tolerance * np.abs(expected).max()
    )


def test_it_is_optimized_by_default(load):
    loaded = load(classifier())
    steps = [op for op, _ in kernels_run(lambda: run(loaded, IMAGE))]
    assert [op for op in steps if op != "copy"][:2] == ["fused_conv2d", "pool2d"]
    assert "variance" not in loaded[1]


def test_unoptimized_it_keeps_the_names_and_trains(load):
    program, scope = load(classifier(), optimize=False)
    assert [one.name for one in program.parameters()] == [
        "filter",
        "scale",
        "bias",
        "weight",
        "offset",
    ]
    assert program.var("c").shape == (-1, 8, -1, -1)
    startup, executor = plo.Program(), plo.Executor()
    with plo.program_guard(program, startup):
        loss = plo.ops.softmax_with_cross_entropy(
            program.outputs[0], plo.data("label", [None], "int64")
        )
        loss = plo.ops.mean(loss)
        plo.optimizer.SGD(0.01).minimize(loss)
    executor.run(startup, scope=scope)
    losses = [executor.run(program, IMAGE | {"label": [1, 3]}, loss, scope)[0] for _ in range(20)]
    assert losses[-1] < losses[0] / 2


def test_it_can_be_saved_and_loaded(load, tmp_path):
    loaded, scope = load(classifier()), plo.Scope()
    plo.save(loaded[0], tmp_path / "saved", scope=loaded[1])
    again = plo.load(tmp_path / "saved", scope), scope
    np.testing.assert_array_equal(run(again, IMAGE)[0], run(loaded, IMAGE)[0])


def test_models_share_a_scope_and_replace_nothing(load):
    text, scope = "(float[2] x) => (float[2] y) { y = Mul(x, w) }", plo.Scope()
    scope["w"] = np.int32([7])
    loaded = [load(make_model(text, w=np.float32([k, k])), scope) for k in (2, 3, 2)]
    assert [run(one, {"x": [1, 2]})[0].tolist() for one in loaded] == [[2, 4], [3, 6], [2, 4]]
    assert (list(scope), scope["w"]) == (["w", "w#2", "w#3"], 7)


def test_outputs_may_be_inputs_constants_or_one_another(load, place):
    model = make_model(
        """(float[2] x) => (float[2] x, float[2] y, float[2] z, float[2] w, float[2] v, int64[1] s) {
            y = Add(x, w)  z = Identity(y)  v = Identity(x)  s = Shape(x)
        }""",
        w=np.float32([5, 6]),
    )
    loaded = load(model)
    assert [one.name for one in loaded[0].outputs] == list("xyzwvs")
    results = [one.tolist() for one in run(loaded, {"x": [1, 2]}, place)]
    assert results == [[1, 2], [6, 8], [6, 8], [5, 6], [1, 2], [2]]


def test_initializers_listed_as_inputs_are_not_fed(load):
    loaded = load(
        make_model("(float[2] x, float[2] w) => (float[2] y) { y = Sub(x, w) }", w=noise(2))
    )
    assert [one.name for one in loaded[0].inputs] == ["x"]
    np.testing.assert_array_equal(run(loaded, {"x": [0, 0]})[0], -noise(2))


def test_sparse_initializers_and_local_functions(load):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        model (float[2, 2] x) => (float[2, 2] y) { y = local.Shifted(x, w) }
        <domain: "local", opset_import: ["" : 18]>
        Shifted (a, b) => (c) { t = Relu(a)  c = Add(t, b) }""")
    parts = numpy_helper.from_array(np.float32([9]), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert run(load(model), {"x": [[1, -1], [2, 3]]})[0].tolist() == [[1, 0], [11, 3]]


NUMBERS = {f"k{n}": np.int64([n]) for n in range(7)} | {
    "rest": np.int64([-1]),
    "first": np.int64(0),
}
# The bodies of graphs from x, whose batch, height and width are unknown, to y.
ON_UNKNOWN_SIZES = {
    "view": """s = Shape(x)  n = Gather(s, first)  u = Unsqueeze(n, k0)
        t = Concat <axis = 0> (u, rest)  y = Reshape(x, t)""",
    "channel shuffle": """s = Shape(x)  n = Slice(s, k0, k1)  c = Slice(s, k1, k2)  hw = Slice(s, k2, k4)
        g = Div(c, k2)  t = Concat <axis = 0> (n, k2, g, hw)  a = Reshape(x, t)
        b = Transpose <perm = [0, 2, 1, 3, 4]> (a)  u = Concat <axis = 0> (n, rest, hw)  y = Reshape(b, u)""",
    "products": """s = Shape <start = 2> (x)  p = ReduceProd(s)  q = Mul(p, k6)  r = Div(q, k2)
        t = Concat <axis = 0> (rest, r)  y = Reshape(x, t)""",
    "expand": """n = Shape <end = 1> (x)  t = Concat <axis = 0> (n, rest, k1, k1)  e = Equal(t, rest)
        u = Where(e, k1, t)  c = Constant <value = float[1, 1, 1, 2] {3, 4}> ()  y = Expand(c, u)""",
    "fill": "s = Shape(x)  y = ConstantOfShape <value = float[1] {2.5}> (s)",
    "flatten": "y = Flatten <axis = 3> (x)",
    "squeeze": "a = Unsqueeze(x, k0)  b = Unsqueeze(a, k3)  y = Squeeze(b, k0)",
    "mean": "a = Concat <axis = 0> (k0, k2)  y = ReduceMean <keepdims = 0> (x, a)",
    "sum": "y = ReduceSum(x)",
    "log softmax": "y = LogSoftmax <axis = 2> (x)",
    "slice": "y = Slice(x, rest, k0, k3, rest)",
    "split": "a, b = Split <axis = 1, num_outputs = 2> (x)  y = Div(a, b)",
    "gather": "i = Constant <value = int64[2, 2] {0, 1, -2, -1}> ()  y = Gather <axis = 2> (x, i)",
    "pad": 'p = Constant <value = int64[8] {0, 0, -1, 2, 0, 0, 1, 1}> ()  y = Pad <mode = "edge"> (x, p)',
    "indices": """p, i = MaxPool <kernel_shape = [2, 3], storage_order = 1> (x)  y = Cast <to = 1> (i)""",
    "unpool": """p, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  s = Shape(x)
        y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, i, s)""",
    "unpool by its window": """p, i = MaxPool <kernel_shape = [2, 1]> (x)
        y = MaxUnpool <kernel_shape = [2, 1]> (p, i)""",
    "relu6": """zero = Constant <value = float[1, 1, 1, 1, 1] {0}> ()  six = Constant <value_float = 0.6> ()
        a = Max(zero, x)  y = Min(a, six)""",
    "lrn": "y = LRN <size = 3, alpha = 0.5> (x)",
    "lp": "y = GlobalLpPool <p = 3> (x)",
}


@pytest.mark.parametrize("name", ON_UNKNOWN_SIZES)
def test_unknown_sizes(load, place, name):
    model = make_model(f"(float[n, 6, h, w] x) => (y) {{ {ON_UNKNOWN_SIZES[name]} }}", **NUMBERS)
    loaded = load(model)
    for shape in ((1, 6, 4, 4), (3, 6, 5, 7)):
        assert_matches(loaded, model, {"x": noise(*shape)}, place)


def test_shape_arithmetic_leaves_no_ops_and_loses_no_size(load):
    model = make_model(f"(float[n, 6, 2, 2] x) => (y) {{ {ON_UNKNOWN_SIZES['view']} }}", **NUMBERS)
    loaded = load(model)
    assert loaded[0].outputs[0].shape == (-1, 24)
    assert [op for op, _ in kernels_run(lambda: run(loaded, {"x": noise(2, 6, 2, 2)}))] == [
        "reshape"
    ]
    assert not loaded[1]


def test_input_shapes_settle_what_depends_on_the_sizes(load):
    model = make_model("(float[n] x) => (y) { y = Squeeze(x) }")
    with pytest.raises(
        NotImplementedError, match=r"Squeeze with .* unknown until the run \(input_shapes"
    ):
        load(model)
    assert run(load(model, input_shapes={"x": [1]}), {"x": [3]})[0].tolist() == 3
    assert plo.onnx.backend.run_model(model, np.float32([1, 2])).y.tolist() == [1, 2]
    for shapes, message in (({"z": [3]}, "has no input 'z'"), ({"x": [3, 1]}, "does not fit")):
        with pytest.raises(ValueError, match=message):
            load(model, input_shapes=shapes)


OLD = noise(2, 3, 4)


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (1, "Relu <consumed_inputs = [0]> (x)", np.maximum(OLD, 0)),
        (1, "Reshape <shape = [0, -1]> (x)", OLD.reshape(2, 12)),
        (1, "Concat (x, x)", np.concatenate([OLD, OLD], 1)),
        (1, 'Cast <to = "DOUBLE"> (x)', OLD.astype("float64")),
        (1, "Pad <paddings = [0, 0, 1, 0, 0, 2]> (x)", np.pad(OLD, [(0, 0), (0, 0), (1, 2)])),
        (6, "Mul <broadcast = 1, axis = 1> (x, w)", OLD * noise(3)[:, None]),
        (6, "PRelu (x, w)", np.where(OLD > 0, OLD, OLD * noise(3)[:, None])),
        (6, "Dropout <is_test = 1> (x)", OLD),
        (6, "Clip <max = 0.5> (x)", np.minimum(OLD, 0.5)),
        (9, "Slice <starts = [1], ends = [99], axes = [2]> (x)", OLD[..., 1:]),
        (9, "Softmax (x)", np.exp(OLD) / np.exp(OLD).sum((1, 2), keepdims=True)),
        (11, "ReduceMean <axes = [-1], keepdims = 0> (x)", OLD.mean(-1)),
    ],
)
def test_old_opsets(load, opset, node, expected):
    model = make_model(f"(float[2, 3, 4] x) => (y) {{ y = {node} }}", opset, w=noise(3))
    np.testing.assert_allclose(run(load(model), {"x": OLD})[0], expected, 1e-5, strict=True)


def test_transposed_convolutions_against_onnx_runtime(place):
    random, device = np.random.default_rng(0), "CPU" if place == plo.CPUPlace() else "CUDA"
    for number in range(90):
        size, stride, dilation = (random.integers(1, high, 2) for high in (6, 4, 3))
        size, taps = size + 2, stride + random.integers(0, 3, 2)
        attrs = {
            "strides": stride,
            "dilations": dilation,
            "output_padding": random.integers(stride),
        }
        if number % 3 == 0:
            attrs["pads"] = random.integers(0, 2, 4)
        if number % 3 == 1:
            attrs["output_shape"] = (size - 1) * stride + taps - random.integers(0, 3, 2)
        attrs = {name: value.tolist() for name, value in attrs.items()}
        if number % 3 == 2 or (number % 3 == 1 and number % 2):
            attrs["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER"]))
        model = make_model(
            "(float[n, c, h, v] x) => (y) { y = ConvTranspose(x, w, b) }",
            w=noise(2, 3, *taps),
            b=noise(3),
        )
        model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attrs.items())
        feed = {"x": noise(2, 2, *size)}
        (actual,), (expected,) = (
            plo.onnx.backend.run_model(model, feed, device),
            run_in_onnx_runtime(model, feed),
        )
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=str(attrs), strict=True)


def test_one_error_lists_all_that_is_unsupported(load):
    model = make_model(
        """(float[1, 2, 4] x, string[1] text, int64[3] shape) => (y, text) {
            a = Det(x)  b = Relu(a)  c = Det(b)  d = com.example.Magic(c)
            e = MaxPool <kernel_shape = [2], flavour = 3> (d)
            z, f, h = BatchNormalization <training_mode = 1> (x, w, w, w, w)
            g = Unsqueeze(x, shape)  unused = Tan(x)  y = Sum(e, f, g)
        }""",
        w=noise(2),
    )
    for node in model.graph.node[1:]:
        node.name = f"/{node.output[0]}"
    scope = plo.Scope()
    with pytest.raises(NotImplementedError) as caught:
        load(model, scope)
    assert str(caught.value).split("model.onnx': not supported: ")[1].split("; ") == [
        "an input of object at 'text'",
        "Det at node 0, '/c'",
        "com.example.Magic at '/d'",
        "MaxPool with the attribute flavour at '/e'",
        "BatchNormalization with training mode at '/z'",
        "Unsqueeze with axes from the input 'shape', not a constant at '/g'",
    ]
    assert not scope


def test_an_integer_is_not_rounded_on_its_way_to_an_attribute(load):
    model = make_model("(int64[2] x) => (y) { y = Pad(x, p, v) }", p=[1, 1], v=2**53 + 1)
    with pytest.raises(NotImplementedError, match="constant_value that float64 cannot hold"):
        load(model)


def test_an_opset_from_the_future_is_refused(load):
    with pytest.raises(NotImplementedError, match="Relu of opset 999"):
        load(make_model("(float[2] x) => (y) { y = Relu(x) }", 999))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "Relu at node 0: 'z' is used before anything defines it"),
        ("y = Relu(x)  y = Relu(x)", "'y' is defined twice"),
        ("z = Relu(x)", "'y' is used before anything defines it"),
        ("y = Relu(x, x)", "Relu at node 0: .*input size 2"),
        ("y = MaxPool(x)", "'kernel_shape' is missing"),
        ('y = MaxPool <kernel_shape = "big"> (x)', "Mismatched attribute type"),
        ("y = MaxPool <kernel_shape = [2]> (x)", r"kernel_shape must have 2 entries, got \[2\]"),
        ("y = MaxPool <kernel_shape = [9, 9]> (x)", "X must be large enough for the window"),
        ('y = Conv <auto_pad = "SIDEWAYS"> (x, w)', "auto_pad must be one of"),
        ('y = Conv <auto_pad = "VALID", pads = [1, 1, 1, 1]> (x, w)', "pads must be 0 under"),
        ("y = Conv <kernel_shape = [2, 2]> (x, w)", r"kernel_shape must be the filter's, \[3, 3\]"),
        ("y = Conv <group = 2> (x, w)", "Filter must have the channels of Input over groups"),
        ("y = Transpose <perm = [0, 0, 1, 2]> (x)", "no axis may be named twice"),
        ("y = Squeeze(x, k1)", "must have size 1"),
        ("y = Reshape(x, k5)", "must hold as many elements"),
        ("y = Div(k1, k0)", "Div at node 0: .*zero"),
    ],
)
def test_an_unsound_graph(load, body, message):
    model = make_model(f"(float[1, 2, 4, 4] x) => (y) {{ {body} }}", w=noise(2, 2, 3, 3), **NUMBERS)
    with pytest.raises(ValueError, match=f"^cannot load '.*model.onnx': .*{message}[^\n]*$"):
        load(model)


def test_an_error_in_a_run_names_the_node(load):
    with pytest.raises(ValueError, match=r"(?s)large enough.*MaxPool node 3 of '.*model.onnx'"):
        run(load(classifier()), {"image": noise(1, 3, 2, 2)})


def test_no_cut_or_damaged_file_gets_past_a_one_line_error(tmp_path):
    model = make_model(
        f"(float[n, 6, h, w] x) => (y) {{ {ON_UNKNOWN_SIZES['channel shuffle']} }}", **NUMBERS
    )
    random, path = np.random.default_rng(0), tmp_path / "model.onnx"
    for content in (classifier().SerializeToString(), model.SerializeToString()):
        for length in range(0, len(content), 3):
            path.write_bytes(content[:length])
            with pytest.raises(
                ValueError, match=r"^cannot load '.*': it is .*(empty|truncated).*$"
            ):
                plo.onnx.load(path, plo.Scope())
        refused = 0
        for _ in range(600):
            damaged = bytearray(content)
            damaged[random.integers(len(content))] = random.choice([0, 1, 2, 7, 127, 255, 65])
            path.write_bytes(damaged)
            try:
                plo.onnx.load(path, plo.Scope())
            except (ValueError, NotImplementedError) as error:
                assert str(error).startswith("cannot load ")
                refused += 1
        assert refused > 50


@pytest.fixture
def external(tmp_path):
    """A model's path. Its weights are beside it, in data/weights."""
    path = tmp_path / "folder/model.onnx"
    (path.parent / "data").mkdir(parents=True)
    onnx.save(
        classifier(), path, save_as_external_data=True, location="data/weights", size_threshold=0
    )
    return path


def test_external_data(external, monkeypatch):
    monkeypatch.chdir(external.parent.parent)
    scope = plo.Scope()
    assert_matches((plo.onnx.load("folder/model.onnx", scope), scope), classifier(), IMAGE, None)
    with pytest.raises(ValueError, match="is not loaded, and the model's folder is not known"):
        plo.onnx.backend.prepare(onnx.load(external, load_external_data=False))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "gone", "'gone', is missing from"),
        ("location", "data", "is missing from"),
        ("location", "../copy", "is outside the model's folder"),
        ("location", "link", "is outside the model's folder"),
        ("location", "{root}/copy", "is outside the model's folder"),
        ("offset", "99999", "is truncated"),
        ("offset", "-4", "no count of bytes"),
        ("length", "8", r"does not fit float32\[8, 3, 3, 3\]"),
    ],
)
def test_bad_external_data(external, tmp_path, key, value, message):
    (tmp_path / "copy").write_bytes((external.parent / "data/weights").read_bytes())
    (external.parent / "link").symlink_to(tmp_path / "copy")
    model = onnx.load(external, load_external_data=False)
    (entry,) = (one for one in model.graph.initializer[0].external_data if one.key == key)
    entry.value = value.format(root=tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=f"'filter'.* {message}"):
        plo.onnx.load(external, plo.Scope())


def test_onnx_is_imported_only_on_use():
    code = """if True:
        import sys, paddle_lite_ops as plo
        assert "onnx" not in sys.modules
        sys.modules["onnx"] = None
        plo.onnx.load"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith("needs the onnx package: pip install onnx\n")
