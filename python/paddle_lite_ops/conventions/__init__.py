"""Other systems' pooling and resizing, by their own names and defaults.

Each function takes that system's name for an op and its parameters, and returns the attributes for
`ops.resize`, for `ops.pool2d` and its kin or, with `with_index=True`, for
`ops.max_pool2d_with_index` and its kin:

    ops.pool2d(x, **conventions.caffe("Pooling", pool="AVE", kernel_size=3, stride=2))

What cannot be reproduced exactly raises NotImplementedError.
"""

from ._masks import convert_mask
from ._onnx import onnx
from ._paddle import paddle
from ._pytorch import pytorch
from ._small_systems import aidge, caffe, darknet, singa
from ._tensorflow import tensorflow

__all__ = [
    "aidge",
    "caffe",
    "convert_mask",
    "darknet",
    "onnx",
    "paddle",
    "pytorch",
    "singa",
    "tensorflow",
]
