"""Each system's rules, without the system. unittests/conformance runs the real ones."""

import itertools
import re

import numpy as np
import pytest

import paddle_lite_ops as plo
from paddle_lite_ops import conventions as c

ROW = np.float32([1, 2, 3, 4, 5, 6]).reshape(1, 1, 1, 6)


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        (c.pytorch("max_pool2d", kernel_size=(1, 2)), [2, 4, 6]),
        (
            c.pytorch("AvgPool2d", kernel_size=(1, 3), stride=2, padding=(0, 1), ceil_mode=True),
            [1, 3, 5, 3],
        ),
        (c.pytorch("LPPool2d", norm_type=1, kernel_size=(1, 3)), [6, 15]),
        (c.pytorch("adaptive_avg_pool2d", output_size=(1, 4)), [1.5, 2.5, 4.5, 5.5]),
        (c.paddle("avg_pool2d", kernel_size=(1, 3), stride=2, padding=[0, 1]), [1.5, 3, 5]),
        (c.paddle("MaxPool2D", kernel_size=1, stride=3, ceil_mode=True), [1, 4, -np.inf]),
        (
            c.paddle("max_pool2d", kernel_size=(1, 4), padding=[[0, 0], [0, 0], [0, 0], [2, 0]]),
            [2, 6],
        ),
        (c.paddle("pool2d", ksize=[1, 5], pooling_type="max"), [5, 6]),
        (c.caffe("Pooling", pool="AVE", kernel_h=1, kernel_w=3, stride=2), [2, 4, 5.5]),
        (c.caffe("Pooling", kernel_size=1, stride=3), [1, 4, -np.inf]),
        (c.caffe("Pooling", kernel_h=2, kernel_w=1, stride=3, pad_h=1, pad_w=0), [1, 4]),
        (c.caffe("Pooling", kernel_h=1, kernel_w=3, stride=2, round_mode="FLOOR"), [3, 5]),
        (c.darknet("maxpool", size=2), [2, 3, 4, 5, 6, 6]),
        (c.darknet("maxpool", size=3, stride_x=2), [2, 4, 6]),
        (c.darknet("local_avgpool", size=3, stride=2), [1.5, 3, 5]),
        (c.darknet("avgpool"), [3.5]),
        (c.singa("AvgPool2d", kernel_size=(1, 3), padding=(0, 1)), [1.5, 4]),
        (
            c.aidge("MaxPooling2D", kernel_dims=[1, 1], stride_dims=[1, 3], ceil_mode=True),
            [1, 4, -np.inf],
        ),
        (
            c.tensorflow(
                "max_pool2d", ksize=[1, 1, 1, 3], strides=2, padding="SAME", data_format="NCHW"
            ),
            [3, 5, 6],
        ),
        (
            c.tensorflow(
                "AveragePooling2D", pool_size=(1, 4), padding="same", data_format="channels_first"
            ),
            [2, 5],
        ),
        (c.onnx("MaxPool", kernel_shape=[1, 3], strides=[1, 2], auto_pad=b"SAME_LOWER"), [2, 4, 6]),
        (
            c.onnx(
                "AveragePool",
                kernel_shape=[1, 4],
                strides=[1, 4],
                pads=[0, 2, 0, 0],
                count_include_pad=1,
            ),
            [0.75, 4.5],
        ),
        (c.onnx("GlobalLpPool", p=1), [21]),
    ],
)
def test_one_row(attrs, expected):
    np.testing.assert_allclose(plo.ops.pool2d(ROW, **attrs).ravel(), expected, rtol=1e-6)


def test_nan_and_index_dtype_follow_the_system():
    x = np.float32([[[[1, np.nan], [3, 2]]]])
    out, mask = plo.ops.max_pool2d_with_index(
        x, **c.pytorch("max_pool2d", kernel_size=2, return_indices=True)
    )
    assert (np.isnan(out).all(), mask.item(), mask.dtype) == (True, 1, np.int64)
    out, mask = plo.ops.max_pool2d_with_index(
        x, **c.caffe("Pooling", with_index=True, kernel_size=2)
    )
    assert (out.item(), mask.item(), mask.dtype) == (3, 2, np.int32)
    back = plo.ops.unpool(
        out, mask, **c.pytorch("max_unpool2d", kernel_size=2, output_size=x.shape)
    )
    assert back.ravel().tolist() == [0, 0, 3, 0]


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (
            lambda: c.pytorch("maxpool2d"),
            ValueError,
            "pytorch: there is no op 'maxpool2d'; did you mean",
        ),
        (
            lambda: c.pytorch("max_pool2d", kernel_size=2, strides=2),
            TypeError,
            "no parameter 'strides'; did you mean 'stride'?",
        ),
        (lambda: c.pytorch("max_pool2d"), TypeError, "pytorch max_pool2d: kernel_size is required"),
        (
            lambda: c.pytorch("max_pool2d", kernel_size=(2, 2, 2)),
            ValueError,
            "kernel_size must have 2 entries",
        ),
        (
            lambda: c.pytorch("avg_pool2d", with_index=True, kernel_size=2),
            ValueError,
            "only max pooling gives indices",
        ),
        (
            lambda: c.pytorch("adaptive_max_pool2d", output_size=(None, 2)),
            NotImplementedError,
            "None in output_size",
        ),
        (
            lambda: c.caffe("Pooling", kernel_h=2),
            ValueError,
            "give either kernel_size, or both kernel_h and kernel_w",
        ),
        (
            lambda: c.caffe("Pooling", pool="MEDIAN", kernel_size=2),
            ValueError,
            "pool must be one of",
        ),
        (
            lambda: c.tensorflow("max_pool", ksize=[1, 2, 2, 2], strides=1, padding="SAME"),
            NotImplementedError,
            "must be 1 for the batch and the channels",
        ),
        (
            lambda: c.paddle("avg_pool2d", kernel_size=3, padding=1, divisor_override=2),
            NotImplementedError,
            "no fixed divisor",
        ),
        (
            lambda: c.convert_mask([[[9]]], [1, 1, 4], "plo", "onnx"),
            ValueError,
            "9 at [0, 0, 0] is no plo index",
        ),
        (
            lambda: c.convert_mask([[[0]]], [1, 2, 4], "plo", "onnx"),
            ValueError,
            "mask must have the rank, batch and channels",
        ),
        (
            lambda: c.convert_mask([[[0]]], [1, 1, 4], "singa", "onnx"),
            ValueError,
            "source must be one of",
        ),
    ],
)
def test_refusals(call, kind, text):
    with pytest.raises(kind, match=re.escape(text)):
        call()


def test_each_numbering_points_at_the_maximum():
    x = np.random.default_rng(0).standard_normal((2, 3, 4, 6))
    out, mask = plo.ops.max_pool2d_with_index(x, ksize=2, paddings=[2, 0, 0, 0])
    last = np.moveaxis(x, 1, -1)
    for system, options, flat in [
        ("darknet", {}, x),
        ("onnx", {}, x),
        ("onnx", {"storage_order": 1}, x.swapaxes(2, 3)),
        ("tensorflow", {"include_batch_in_index": True, "data_format": "NCHW"}, last),
    ]:
        converted = c.convert_mask(mask, x.shape, "plo", system, **options)
        np.testing.assert_array_equal(
            np.where(converted == -1, -np.inf, flat.ravel()[converted]), out
        )
        np.testing.assert_array_equal(
            c.convert_mask(converted, x.shape, system, "pytorch", **options),
            mask.astype(np.int64),
            strict=True,
        )
    converted = c.convert_mask(np.moveaxis(mask, 1, -1), last.shape, "plo", "tensorflow")
    for n, channel in itertools.product(range(2), range(3)):
        np.testing.assert_array_equal(
            last[n].ravel()[converted[n, 1:, :, channel]], out[n, channel, 1:]
        )
