"""A model's own functions, and the order of its nodes."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_graphs import loaded_from, make_model, run_in_onnx_runtime
from paddle_lite_ops.onnx import backend
from samples import noise

X = np.float32([-4, 2])


def with_functions(body, *functions, opset=18, signature="(float[2] x) => (y)"):
    """A function is its text, or that and its opset."""
    text = (
        f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]> model {signature} {{ {body} }}'
    )
    for function in functions:
        source, own = (function, opset) if isinstance(function, str) else function
        text += f' <domain: "my", opset_import: ["" : {own}, "my" : 1]> {source}'
    return onnx.parser.parse_model(text)


LEAK = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
BARE = "Bare <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
RELAY = "Relay <k> (a) => (b) { b = my.Leak <slope: float = @k> (a) }"
OUTER = "Outer <k: float = 0.25> (a) => (b) { b = my.Relay <k: float = @k> (a) }"


@pytest.mark.parametrize(
    ("body", "slope"),
    [
        ("y = my.Leak(x)", 0.5),
        ("y = my.Leak <slope = 2.0> (x)", 2),
        ("y = my.Leak <slope = 0.0> (x)", 0),
        ("y = my.Bare(x)", 0.01),
        ("y = my.Relay(x)", 0.5),
        ("y = my.Outer(x)", 0.25),
        ("y = my.Outer <k = 3.0> (x)", 3),
        ("t = my.Leak <slope = 3.0> (x)  y = my.Leak(t)", 1.5),
    ],
)
def test_an_attribute_is_the_callers_else_the_functions_else_the_ops(body, slope):
    (y,) = backend.run_model(with_functions(body, LEAK, BARE, RELAY, OUTER), X)
    np.testing.assert_allclose(y, [-4 * slope, 2], 1e-6)


def test_a_default_may_be_a_tensor():
    shift = """Shift <by: tensor = float[2] {1, 2}> (a) => (b) {
        c = Constant <value: tensor = @by> ()  b = Add(a, c) }"""
    assert backend.run_model(with_functions("y = my.Shift(x)", shift), X).y.tolist() == [-3, 4]


@pytest.mark.parametrize(("outer", "inner"), [(18, 11), (11, 18)])
def test_each_node_is_read_in_its_own_opset(outer, inner):
    model = with_functions(
        "y = my.Soft(x)  z = Softmax(x)",
        ("Soft (a) => (b) { b = Softmax(a) }", inner),
        opset=outer,
        signature="(float[2, 3, 4] x) => (y, z)",
    )
    x = noise(2, 3, 4)
    for actual, opset in zip(backend.run_model(model, x), (inner, outer), strict=True):
        sums = np.exp(x).sum((1, 2) if opset < 13 else 2, keepdims=True)
        np.testing.assert_allclose(actual, np.exp(x) / sums, 1e-5)


def test_only_a_function_may_import_the_standard_ops():
    model = with_functions("y = my.Act(x)", "Act (a) => (b) { b = HardSwish(a) }")
    del model.opset_import[0]
    np.testing.assert_allclose(backend.run_model(model, X).y, [0, 5 / 3], 1e-6)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = my.Bound(x)", [-4, 2]),
        ('one = Constant <value_float = 1.0> ()  y = my.Bound(x, "", one)', [-4, 1]),
        ("y = my.Three(x)", [4, -2]),
        ('"", y = my.Three(x)', [-4, 2]),
        ("a, b, c = my.Three(x)  y = Sum(a, b, c)", [4, -2]),
        # The names inside are the function's own, at each call.
        ("t = my.Twice(x)  a = my.Twice(t)  y = Add(a, t)", [-24, 12]),
    ],
)
def test_inputs_and_outputs(body, expected):
    model = with_functions(
        body,
        "Bound (a, low, high) => (b) { b = Clip(a, low, high) }",
        "Three (a) => (b, a, b) { b = Neg(a) }",
        "Twice (a) => (x) { x = Add(t, a)  t = Identity(a) }",
    )
    assert backend.run_model(model, X).y.tolist() == expected


def test_a_name_inside_never_takes_one_of_the_models():
    model = with_functions("t = Neg(x)  y = my.F(t)", "F (a) => (b) { t = Relu(a)  b = Add(t, a) }")
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "F_0/t"
    assert backend.run_model(model, X).y.tolist() == [8, -2]


def test_overloads():
    model = with_functions(
        "t = my.F(x)  y = my.F(t)", "F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Relu(a) }"
    )
    with pytest.raises(ValueError, match="the function 'F' is defined twice"):
        backend.prepare(model)
    model.functions[1].overload = model.graph.node[1].overload = "rectified"
    assert backend.run_model(model, X).y.tolist() == [4, 0]


def chain(depth, body):
    calls = [f"F{n} (a) => (b) {{ {body.replace('F', f'my.F{n + 1}')} }}" for n in range(depth)]
    return [*calls, f"F{depth} (a) => (b) {{ b = Neg(a) }}"]


def test_calls_nest_deeper_than_pythons():
    model = with_functions("y = my.F0(x)", *chain(1500, "b = F(a)"))
    assert backend.run_model(model, X).y.tolist() == [4, -2]


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        ("y = my.F(x)", ["F (a) => (b) { b = my.F(a) }"], "the function 'F' calls itself"),
        (
            "y = my.F(x)",
            ["F (a) => (b) { b = my.G(a) }", "G (a) => (b) { b = my.F(a) }"],
            "the function '[FG]' calls itself",
        ),
        ("y = my.F0(x)", chain(40, "t = F(a)  b = F(t)"), "expand to more than 1000000 nodes"),
        ("y = my.Leak(x, x)", [LEAK], "Leak at node 0: the function has 1 inputs, got 2"),
        ("z, y = my.Leak(x)", [LEAK], "Leak at node 0: the function has 1 outputs, got 2"),
        ('y = my.Leak <slope = "steep"> (x)', [LEAK], "at node 0 in Leak at node 0: Mismatched"),
        ("y = my.F(x)", ["F (a) => (b) { b = Add(a, x) }"], "'F_0/x' is used before anything"),
    ],
)
def test_an_unsound_function(body, functions, message):
    with pytest.raises(ValueError, match=message):
        backend.prepare(with_functions(body, *functions))


def test_a_refusal_names_the_call():
    model = with_functions("t = Neg(x)  y = my.F(t)", "F (a) => (b) { b = Det(a) }")
    with pytest.raises(NotImplementedError, match=r"Det at node 0 in F at node 1$"):
        backend.prepare(model)


def test_nodes_may_come_in_any_order():
    for nodes in itertools.permutations(
        ["a = Neg(x)", "b = my.Leak(a)", "c = Mul(a, b)", "y = Add(c, a)"]
    ):
        assert backend.run_model(with_functions("  ".join(nodes), LEAK), X).y.tolist() == [20, 0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, y)", "cycle: Add at node 0 -> Add at node 0"),
        ("a = Neg(b)  b = Add(x, a)  y = Relu(b)", "cycle: (?=.*Neg at node 0)(?=.*Add at node 1)"),
        ("x = Neg(x)  y = Relu(x)", "'x' is defined twice"),
        ("a = Neg(x)  y = Relu(a)  a = Relu(x)", "'a' is defined twice"),
    ],
)
def test_a_graph_without_an_order(body, message):
    with pytest.raises(ValueError, match=message):
        backend.prepare(make_model(f"(float[2] x) => (y) {{ {body} }}"))


def test_a_subgraphs_own_names_make_no_cycle():
    branch = "g () => (float[2] y) { y = Identity(s) }"
    model = make_model(
        f"""(float[2] x, bool c) => (y) {{
            t = If <then_branch = {branch}, else_branch = {branch}> (c)  y = Neg(t)  s = Det(x) }}"""
    )
    with pytest.raises(NotImplementedError, match=r"Det at node 2; If at node 0$"):
        backend.prepare(model)


def test_what_onnx_runtimes_float16_converter_writes(tmp_path, place):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = make_model(
        "(float[n, 3, 4, 4] x) => (float[n, 2, 4, 4] y) { a = Conv(x, w)  y = Max(a, low) }",
        w=noise(2, 3, 1, 1),
        low=np.float32(-0.5),
    )
    for number, node in enumerate(model.graph.node):
        node.name = f"step{number}"
    x = noise(2, 3, 4, 4)
    (expected,) = run_in_onnx_runtime(model, {"x": x})
    narrow = convert_float_to_float16(model, keep_io_types=True)
    (actual,) = loaded_from(narrow, tmp_path, place)(x=x)
    np.testing.assert_allclose(actual, expected, atol=1e-2, strict=True)


def test_what_onnx_runtimes_optimizer_writes():
    """Its LayerNormalization in an opset that has none, and a tool's private attribute."""
    model = make_model("(float[2] x) => (y) { y = LayerNormalization(x, w) }", 12, w=X)
    model.graph.node[0].attribute.append(helper.make_attribute("__note", 1))
    np.testing.assert_allclose(backend.run_model(model, X).y, [4, 2], 1e-5)
