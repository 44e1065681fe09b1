"""What ONNX Runtime's optimizer and old exporters write."""

import numpy as np
import onnx
import onnxruntime
import pytest

from onnx_graphs import assert_as_onnx_runtime, loaded_from, make_model, run_in_onnx_runtime
from paddle_lite_ops.onnx import backend
from samples import noise

CONSTANTS = {
    "filter": noise(4, 4, 3, 3),
    "matrix": noise(6, 6),
    "scale": noise(6),
    "bias": -noise(6),
    **{name: np.float32(value) for name, value in {"one": 1, "two": 2, "half": 0.5, "tiny": 1e-5, "root": 2**0.5}.items()},
}  # fmt: skip
NORM = """m = ReduceMean <axes = [-1]> (z)  d = Sub(z, m)  p = Pow(d, two)  v = ReduceMean <axes = [-1]> (p)
    e = Add(v, tiny)  r = Sqrt(e)  q = Div(d, r)  s = Mul(q, scale)  y = Add(s, bias)"""
GELU = "d = Div(z, root)  e = Erf(d)  p = Add(e, one)  q = Mul(z, p)  y = Mul(q, half)"
# By the op that the optimizer makes of each.
PATTERNS = {
    "FusedConv": ("n, 4, h, w", "c = Conv(x, filter)  y = HardSigmoid <alpha = 0.1> (c)"),
    "FusedGemm": ("n, 6", "g = Gemm(x, matrix, bias)  y = LeakyRelu <alpha = 0.3> (g)"),
    "FusedMatMul": ("n, h, 6", "t = Transpose <perm = [0, 2, 1]> (x)  m = MatMul(x, t)  y = Mul(m, half)"),
    "Gelu": ("n, h, 6", f"z = Neg(x)  {GELU}"),
    "BiasGelu": ("n, h, 6", f"z = Add(x, bias)  {GELU}"),
    "QuickGelu": ("n, h, 6", "m = Mul(x, two)  g = Sigmoid(m)  y = Mul(x, g)"),
    "LayerNormalization": ("n, h, 6", f"z = Neg(x)  {NORM}"),
    "SkipLayerNormalization": ("n, h, 6", f"t = Tanh(x)  z = Add(x, t)  {NORM}"),
    "SimplifiedLayerNormalization": (
        "n, h, 6",
        "p = Pow(x, two)  v = ReduceMean <axes = [-1]> (p)  e = Add(v, tiny)  r = Sqrt(e)  q = Div(x, r)  y = Mul(q, scale)",
    ),
}  # fmt: skip


@pytest.mark.parametrize("op", PATTERNS)
def test_what_the_optimizer_writes(place, tmp_path, op):
    sizes, body = PATTERNS[op]
    model = make_model(f"(float[{sizes}] x) => (y) {{ {body} }}", 14, **CONSTANTS)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    fused = onnx.load(tmp_path / "fused.onnx")
    assert op in {node.op_type for node in fused.graph.node}
    shapes = [[int(one) if one.isdigit() else size for one in sizes.split(", ")] for size in (3, 5)]
    assert_as_onnx_runtime(fused, tmp_path, place, [{"x": noise(*shape)} for shape in shapes])


@pytest.mark.parametrize(
    "node",
    [
        "Affine <alpha = 2.0, beta = -1.0> (x)",
        "ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0]> (x)",
        "ParametricSoftplus <alpha = 2.0, beta = 3.0> (x)",
        "ScaledTanh <alpha = 2.0, beta = 3.0> (x)",
        "ThresholdedRelu <alpha = 0.5> (x)",
        "Crop <border = [1, 2, 0, 1]> (x)",
        "Crop <border = [1, 2, 0, 0], scale = [2, 3]> (x)",
        "DynamicSlice(x, k, l, l)",
        "BatchNormalization <spatial = 0> (x, each, each, each, each)",
    ],
)
def test_what_old_exporters_write(place, tmp_path, node):
    constants = {"k": np.int64([1]), "l": np.int64([3]), "each": 1 + abs(noise(3, 5, 6))}
    model = make_model(f"(float[n, 3, 5, 6] x) => (y) {{ y = {node} }}", 8, **constants)
    assert_as_onnx_runtime(model, tmp_path, place, [{"x": noise(2, 3, 5, 6)}])


def test_spatial_0_with_statistics_by_channel_is_an_ordinary_norm(place, tmp_path):
    text = (
        "(float[n, 3, h, w] x) => (y) {{ y = BatchNormalization <spatial = {}> (x, c, c, c, c) }}"
    )
    marked, plain = (make_model(text.format(flag), 8, c=np.float32([1, 2, 3])) for flag in (0, 1))
    x = noise(2, 3, 4, 5)
    expected = run_in_onnx_runtime(plain, {"x": x})[0]
    np.testing.assert_allclose(loaded_from(marked, tmp_path, place)(x=x)[0], expected, atol=1e-5)


def test_an_op_without_a_schema_has_its_inputs_counted():
    model = make_model("(float[2] x) => (y) { y = com.microsoft.QuickGelu(x, x) }")
    with pytest.raises(ValueError, match="QuickGelu at node 0: it must have from 1 to 1 inputs"):
        backend.prepare(model)
