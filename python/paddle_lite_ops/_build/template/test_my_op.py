"""Builds the op and tests it, on the GPU too if there is one. Run it with Python, or with pytest."""

import unittest
from pathlib import Path

import numpy as np

import paddle_lite_ops as plo

TYPE = "mylib__my_op"
plo.cpp_extension.load(TYPE, Path(__file__).with_name("my_op.cc"))


class TestOp(plo.testing.OpTest):
    def setUp(self) -> None:
        x = np.random.default_rng(0).standard_normal((4, 3, 25), np.float32)
        self.op_type = TYPE
        self.inputs = {"X": x}
        self.attrs = {"beta": 1.5}
        self.outputs = {"Out": x / (1 + np.exp(-1.5 * x))}

    def test_output(self) -> None:
        self.check_output()

    def test_gradient(self) -> None:
        self.check_grad(["X"], "Out")

    def test_all_that_needs_no_expected_values(self) -> None:
        print("", *plo.testing.check_op(TYPE, self.inputs, self.attrs), sep="\nchecked ")


if __name__ == "__main__":
    unittest.main()
