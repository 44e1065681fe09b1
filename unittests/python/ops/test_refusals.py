"""What the ordinary ops say to bad arguments."""

import re

import numpy as np
import pytest

import paddle_lite_ops as plo

F32 = np.ones((2, 3), np.float32)


X = np.ones((2, 3, 4), np.float32)


CUT = {"axes": [0], "starts": [0], "ends": [1]}


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "error", "message"),
    [
        ("relu", [F32.astype("int32")], {}, TypeError, "X must have one of the dtypes"),
        ("cast", [F32], {"out_dtype": "int8", "in_dtype": "int8"}, TypeError, "X must have the dtype int8"),
        ("elementwise_add", [F32, F32.T], {}, ValueError, "Y must match the shape of X, [2, 3], except where either has size 1, got the shape [3, 2]"),
        ("elementwise_add", [F32, F32[0]], {"axis": 2}, ValueError, "axis must be at most the difference of the ranks, 1, got 2"),
        ("elementwise_mul", [F32, F32.astype("float64")], {}, TypeError, "Y must have the dtype float32"),
        ("matmul", [F32, F32], {}, ValueError, "Y must have 3 rows, to match X of [2, 3]"),
        ("matmul", [F32[0, 0], F32], {}, ValueError, "X must have an axis"),
        ("matmul", [np.ones((2, 1, 1)), np.ones((3, 1, 1))], {}, ValueError, "Y must match the batch of X"),
        ("batch_norm", [F32, *[F32[:, 0]] * 4], {}, ValueError, "Scale must have the shape [3]"),
        ("batch_norm", [F32[0], *[F32[0]] * 4], {}, ValueError, "X must have a batch axis and a channel axis"),
        ("reshape", [F32], {"shape": [4, -1]}, ValueError, "shape must hold as many elements as X, of [2, 3], got [4, -1]"),
        ("reshape", [F32], {"shape": [-1, -1]}, ValueError, "at most one -1"),
        ("reshape", [F32], {"shape": [6, 1, 0]}, ValueError, "may have a 0 only where X"),
        ("concat", [[F32, F32.T]], {}, ValueError, "X must hold tensors that differ only on axis 0"),
        ("concat", [[F32, F32[0]]], {"axis": 1}, ValueError, "X must hold tensors of one rank"),
        ("softmax", [F32], {"axis": 2}, ValueError, "axis must be from -2 to 1, as X has 2 axes, got 2"),
        ("arg_max", [F32[:, :0]], {}, ValueError, "X must have something to choose from"),
        ("softmax_with_cross_entropy", [F32, np.zeros(3, "int64")], {}, ValueError, "Label must have the shape [2, 1] or [2]"),
        ("softmax_with_cross_entropy", [F32, F32], {}, TypeError, "Label must have one of the dtypes int32, int64"),
        ("uniform_random", [], {"shape": [1], "min": 2}, ValueError, "max must be at least min, 2"),
        ("gaussian_random", [], {"shape": [1], "std": np.inf}, ValueError, "std must be finite"),
        ("assign_value", [], {"shape": [3], "values": [1, 2]}, ValueError, "shape must hold the 2 values"),
        ("sgd", [F32, F32, F32], {}, ValueError, "LearningRate must have one element"),
        ("momentum", [F32, F32, F32.T, F32[0, 0]], {}, ValueError, "Velocity must have the shape of Param"),
    ],
)  # fmt: skip
def test_an_error_has_its_type_and_names_the_op(program, type, inputs, attrs, error, message):
    with pytest.raises(error) as caught:
        getattr(plo.ops, type)(*inputs, **attrs)
    assert str(caught.value).startswith(f"{type}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "message"),
    [
        ("reduce_sum", [X], {"dim": [3]}, "dim must be from -3 to 2"),
        ("reduce_sum", [X], {"dim": [1, -2]}, "dim must not name an axis twice"),
        ("reduce_sum", [X], {"out_dtype": "float64"}, "out_dtype must be the dtype of X, float32"),
        ("reduce_max", [X[:0]], {}, "X must have something to choose from on axis 0"),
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
def test_an_error_names_the_op_and_the_rule(type, inputs, attrs, message):
    with pytest.raises((ValueError, TypeError), match=f"^{type}: .*{re.escape(message)}"):
        getattr(plo.ops, type)(*inputs, **attrs)
