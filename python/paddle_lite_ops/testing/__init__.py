"""Unit tests for ops, by Paddle's conventions."""

from ._op_test import OpTest, convert_float_to_uint16, convert_uint16_to_float

__all__ = ["OpTest", "convert_float_to_uint16", "convert_uint16_to_float"]
