import numpy as np
import onnxruntime
import pytest
from onnx import helper
from peers import agree, draws, pool, pool_with_index, unpool

from paddle_lite_ops.conventions import convert_mask, onnx


def run(op, parameters, *inputs, outputs=1):
    feed = {f"in{i}": value for i, value in enumerate(inputs)}
    names = [f"out{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, list(feed), names, **parameters)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in names],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def window(d):
    # ONNX Runtime departs from the specification on auto_pad with ceil_mode or dilation, and on
    # SAME with a window smaller than the stride.
    if d.flag():
        strides = np.minimum(d.strides, d.ksize).tolist()
        return {
            "kernel_shape": d.ksize,
            "strides": strides,
            "auto_pad": d.pick("VALID", "SAME_UPPER", "SAME_LOWER"),
        }
    pads = d.pads + d.random.integers(0, d.ksize).tolist()
    return {
        "kernel_shape": d.ksize,
        "strides": d.strides,
        "pads": pads,
        "dilations": d.pick(d.dilations, [1] * d.rank),
        "ceil_mode": int(d.flag()),
    }


@pytest.mark.parametrize(
    ("op", "name", "values"),
    [
        ("MaxPool", "storage_order", [0]),
        ("AveragePool", "count_include_pad", [0, 1]),
        ("LpPool", "p", [1, 2, 3]),
    ],
)
def test_pooling(op, name, values):
    for d in draws(1, 2, 3):
        parameters = window(d) | {name: d.pick(*values)}
        agree(
            pool(d.x, onnx(op, **parameters))[0],
            run(op, parameters, d.x)[0],
            (op, d.x.shape, parameters),
        )


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_global_pooling(op):
    for d in draws(1, 2, 3):
        agree(pool(d.x, onnx(op))[0], run(op, {}, d.x)[0], op)


def test_indices():
    for d in draws(1, 2, 3):
        parameters = window(d) | {"storage_order": int(d.flag())}
        mask = pool_with_index(d.x, onnx("MaxPool", with_index=True, **parameters)).mask
        ours = convert_mask(
            mask, d.x.shape, "plo", "onnx", storage_order=parameters["storage_order"]
        )
        agree(ours, run("MaxPool", parameters, d.x, outputs=2)[1], (d.x.shape, parameters))


def test_unpooling():
    for d in draws(1, 2, 3):
        parameters = {"kernel_shape": d.ksize, "strides": d.strides}
        fitted = [
            (n - k) // s * s + k for n, k, s in zip(d.x.shape[2:], d.ksize, d.strides, strict=True)
        ]
        x = d.x[(..., *map(slice, fitted))].copy()
        out, indices = run("MaxPool", parameters, x, outputs=2)
        ours = unpool(
            out, convert_mask(indices, x.shape, "onnx", "plo"), onnx("MaxUnpool", **parameters)
        )
        agree(ours[0], run("MaxUnpool", parameters, out, indices)[0], parameters)
