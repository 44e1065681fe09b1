"""The onnx package's own backend tests."""

import re
import unittest
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import paddle_lite_ops as plo
from harness import ROOT
from onnx_graphs import loaded_from, make_model, run_in_onnx_runtime
from paddle_lite_ops import _core
from paddle_lite_ops.onnx import backend
from paddle_lite_ops.onnx._builder import BUILDERS
from paddle_lite_ops.onnx._model import is_supported
from paddle_lite_ops.onnx._sizes import NeedsInputs

WINDOWS = re.compile(r"Conv|ConvTranspose|(Global)?(Max|Average|Lp)Pool|MaxUnpool")
# Each is wrong in some releases of onnx: the first divides by cells that only ceil_mode adds, the
# second numbers its indices in a smaller output than output_shape asks for, and the rest align
# corners to a size that is not whole.
DISPUTED = [
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
]
# These spell LogSoftmax as log(sum(exp(x))), yet expect the digits that this sum rounds away.
# ONNX's own evaluator fails them too. The last expects to one bit a softmax whose every step was
# rounded to float16; the case with the Attention op itself passes.
SELF_DEFEATING = re.compile(
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?|test_attention_4d_causal_fp16_expanded"
)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    SUITE = onnx.backend.test.BackendTest(backend, __name__).tests()
    KINDS = {"node", *(one.name for one in Path(onnx.backend.test.__file__).parent.glob("data/*"))}
    CASES = {
        case.name: case
        for kind in sorted(KINDS - {"light", "real"})
        for case in load_model_tests(kind=kind)
    }
LIGHT = sorted(case.name for case in load_model_tests(kind="real") if "/light/" in case.url)


@cache
def model_of(name):
    return CASES[name].model or onnx.load(Path(CASES[name].model_dir, "model.onnx"))


def ops_in(name):
    return {node.op_type for node in model_of(name).graph.node}


def data_of(name):
    """The inputs and the expected outputs."""
    if CASES[name].data_sets:
        sides = CASES[name].data_sets[0]
    else:
        folder = Path(CASES[name].model_dir, "test_data_set_0")
        sides = [
            map(onnx.load_tensor, sorted(folder.glob(f"{side}_*"))) for side in ("input", "output")
        ]
    return [
        [
            numpy_helper.to_array(one) if isinstance(one, onnx.TensorProto) else np.asarray(one)
            for one in side
        ]
        for side in sides
    ]


def device_of(place):
    return "CPU" if place == plo.CPUPlace() else "CUDA"


def run_case(name, place):
    """By ONNX's runner, which skips a model that the backend calls incompatible."""
    method = f"{name}_{device_of(place).lower()}"
    try:
        getattr(SUITE, method)()
    except unittest.SkipTest as skip:
        raise NotImplementedError(skip) from None


WINDOW_CASES = sorted(name for name in CASES if any(map(WINDOWS.fullmatch, ops_in(name))))


def test_the_suite_was_found():
    assert len(WINDOW_CASES) >= 70
    assert len(LIGHT) == 9


@pytest.mark.parametrize("name", [name for name in WINDOW_CASES if name not in DISPUTED])
def test_convolution_and_pooling(place, name):
    run_case(name, place)


@pytest.mark.parametrize("name", DISPUTED)
def test_a_disputed_case_gives_what_onnx_runtime_does(place, name):
    model, (inputs, _) = model_of(name), data_of(name)
    feed = {given.name: value for given, value in zip(model.graph.input, inputs, strict=True)}
    (actual,) = backend.run_model(model, feed, device_of(place))
    np.testing.assert_allclose(actual, run_in_onnx_runtime(model, feed)[0], atol=1e-6)


@pytest.mark.parametrize("name", LIGHT)
def test_light_models(place, name, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_MODELS", str(tmp_path))
    run_case(name, place)


def cases_with(op):
    return [
        name
        for name in CASES
        if op in ops_in(name) and ops_in(name) <= BUILDERS.keys()
        if name not in DISPUTED and not SELF_DEFEATING.fullmatch(name)
        if all(given.type.HasField("tensor_type") for given in model_of(name).graph.input)
    ]


def run_folded(name):
    """With every input as an initializer."""
    model = onnx.ModelProto()
    model.CopyFrom(model_of(name))
    inputs, expected = data_of(name)
    for given, value in zip(model.graph.input, inputs, strict=False):
        model.graph.initializer.append(numpy_helper.from_array(value, given.name))
    case, actual = CASES[name], backend.run_model(model, [])
    onnx.backend.test.BackendTest.assert_similar_outputs(expected, actual, case.rtol, case.atol)


def run_with_open_sizes(name, place, folder):
    """By `load`, which reads at each run the inputs that hold sizes. Other lists become constants."""
    model = onnx.ModelProto()
    model.CopyFrom(model_of(name))
    (inputs, expected), case, feed = data_of(name), CASES[name], {}
    for given, value in zip(model.graph.input, inputs, strict=False):
        feed[given.name] = value
        for size in (
            given.type.tensor_type.shape.dim if value.ndim > 1 and value.dtype.kind == "f" else ()
        ):
            size.dim_param = "open"
    while True:
        try:
            actual = loaded_from(model, folder, place)(**feed)
            break
        except NeedsInputs as error:
            assert error.values, error
            constants = (numpy_helper.from_array(feed.pop(one), one) for one in error.values)
            model.graph.initializer.extend(constants)
    onnx.backend.test.BackendTest.assert_similar_outputs(expected, actual, case.rtol, case.atol)


REFUSED = {
    "test_batchnorm_epsilon_training_mode": "BatchNormalization with training mode",
    "test_batchnorm_example_training_mode": "BatchNormalization with training mode",
    "test_roialign_mode_max": "RoiAlign with the mode 'max'",
    "test_training_dropout": "Dropout with training mode",
    "test_training_dropout_default": "Dropout with training mode",
    "test_training_dropout_default_mask": "Dropout with training mode",
    "test_training_dropout_mask": "Dropout with training mode",
}


def has_another_dtype(name):
    """An input or an output that no tensor of ours can be."""
    return not all(is_supported(one.dtype) for side in data_of(name) for one in side)


def check_case(name, place, folder):
    if name in REFUSED or has_another_dtype(name):
        with pytest.raises(NotImplementedError, match=REFUSED.get(name, "an input of|dtype")):
            backend.run_model(model_of(name), data_of(name)[0], device_of(place))
        return False
    run_case(name, place)
    run_folded(name)
    run_with_open_sizes(name, place, folder)
    return True


STANDARD = sorted(op for op in BUILDERS if onnx.defs.has(op) and not WINDOWS.fullmatch(op))


@pytest.mark.parametrize("op", STANDARD)
def test_every_other_case_passes_unless_it_is_pinned(place, op, tmp_path):
    names, ran = cases_with(op), False
    if not names:
        pytest.skip("this release of onnx has no test of that op")
    for name in names:
        # Each case runs once, under the first of its ops, unless the op has no other.
        if min(ops_in(name)) == op or not ran:
            try:
                ran |= check_case(name, place, tmp_path)
            except Exception as error:
                raise AssertionError(name) from error
    assert ran


def test_the_docs_list_the_ops():
    page = (ROOT / "docs/onnx.md").read_text().split("\n## Ops\n")[1].split("\nWhere ONNX")[0]
    rows = [line.split("|")[2] for line in page.splitlines() if line.startswith("| ")]
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == {op.split(".")[-1] for op in BUILDERS}


X = np.float32([[1, -2, 3], [-4, 5, -6]])


def test_devices():
    assert backend.supports_device("CPU")
    assert (
        backend.supports_device("CUDA")
        == backend.supports_device("CUDA:0")
        == bool(_core.gpu_count())
    )
    assert not backend.supports_device("CUDA:99")
    assert not backend.supports_device("TPU")
    model = make_model("(float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }")
    with pytest.raises(ValueError, match="must be 'CPU', 'CUDA' or 'CUDA:N', got 'TPU'"):
        backend.prepare(model, "TPU")
    with pytest.raises(RuntimeError):
        backend.prepare(model, "CUDA:99")
    assert backend.is_compatible(model)
    assert not backend.is_compatible(make_model("(float[2] x) => (float[2] y) { y = Det(x) }"))


def test_inputs_go_by_position_or_name_and_so_do_outputs(place):
    model = make_model(
        "(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Relu(x) z = Neg(x) }"
    )
    prepared = backend.prepare(model, device_of(place))
    for inputs in (X, [X], (X,), {"x": X}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], np.maximum(X, 0))
        np.testing.assert_array_equal(outputs["z"], -X)
    for inputs, error, message in (
        ([X, X], ValueError, r"there must be 1 inputs \(x\), got 2"),
        ({}, ValueError, r"needs the input 'x' \(float32\[\?, 3\]\)"),
        ({"w": X}, ValueError, "has no input 'w'"),
        (X.T, ValueError, r"'x' must have the shape \[\?, 3\], got \[3, 2\]"),
        (X.astype("float64"), TypeError, "'x' must have the dtype float32, got float64"),
    ):
        with pytest.raises(error, match=message):
            prepared.run(inputs)


def test_an_initializer_that_is_an_input_can_be_replaced():
    model = make_model("(float[2, 3] x, float[2, 3] w) => (float[2, 3] y) { y = Add(x, w) }", w=X)
    prepared = backend.prepare(model)
    for inputs, expected in (([X], 2 * X), ({"x": X, "w": 2 * X}, 3 * X), ([X], 2 * X)):
        np.testing.assert_array_equal(prepared.run(inputs).y, expected)


def test_a_shape_that_is_an_input_may_change_between_runs(place):
    model = make_model(
        "(float[2, 3] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    )
    prepared, shape = backend.prepare(model, device_of(place)), np.int64([0, 0])
    for shape[:] in ([3, 2], [3, 2], [1, 6]):
        np.testing.assert_array_equal(prepared.run([X, shape]).y, X.reshape(shape), strict=True)


def test_run_node(place):
    node = helper.make_node("Softmax", ["x"], ["y"], axis=0)
    powers = np.exp(X)
    for keywords, sums in (({}, powers.sum(0)), ({"opset_version": 11}, powers.sum())):
        (actual,) = backend.run_node(node, [X], device_of(place), **keywords)
        np.testing.assert_allclose(actual, powers / sums, 1e-5)
