"""Tests and timings of ops and their kernels."""

from ._benchmark import benchmark
from ._check_op import check_op
from ._op_test import OpTest, convert_float_to_uint16, convert_uint16_to_float, skip_check_grad_ci

__all__ = [
    "OpTest",
    "benchmark",
    "check_op",
    "convert_float_to_uint16",
    "convert_uint16_to_float",
    "skip_check_grad_ci",
]
