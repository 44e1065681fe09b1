"""Small ONNX models from text, and ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

import paddle_lite_ops as plo


def make_model(graph, opset=18, **initializers):
    """From a graph in ONNX's text syntax, less its name."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> model {graph}')
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def run_in_onnx_runtime(model, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 2
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feed)


def loaded_from(model, folder, place=None, **options):
    """By `onnx.load`, which unlike the backend cannot wait for the sizes. Gives a function of a feed."""
    onnx.save(model, folder / "model.onnx")
    scope, executor = plo.Scope(), plo.Executor(place)
    program = plo.onnx.load(folder / "model.onnx", scope, **options)
    return lambda **feed: executor.run(program, feed, program.outputs, scope)


def assert_as_onnx_runtime(model, folder, place, feeds, tolerance=1e-5, label=""):
    """One program, on each of the feeds."""
    run = loaded_from(model, folder, place)
    for feed in feeds:
        for actual, expected in zip(run(**feed), run_in_onnx_runtime(model, feed), strict=True):
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance, err_msg=label, strict=True
            )
