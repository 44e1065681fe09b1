"""Ops tested as in Paddle, and OpTest's own power to catch faults."""

import numpy as np
import pytest

import paddle_lite_ops as plo
import pooling_oracle
from paddle_lite_ops.testing import OpTest, convert_float_to_uint16, convert_uint16_to_float


class TestMaxPoolWithIndex(OpTest):
    op_type = "max_pool3d_with_index"
    shape = (2, 3, 5, 5, 5)
    dtype = np.float64

    def setUp(self):
        # Few distinct values: most windows have ties.
        x = np.round(np.random.default_rng(0).random(self.shape) * 4).astype(np.float32)
        self.attrs = {
            "ksize": 3,
            "strides": 2,
            "paddings": 1,
            "global_pooling": False,
            "use_cudnn": False,
        }
        out, mask = pooling_oracle.max_pool(x, self.attrs)
        convert = (
            convert_float_to_uint16 if self.is_bfloat16_op() else lambda a: a.astype(self.dtype)
        )
        self.inputs = {"X": convert(x)}
        self.outputs = {"Out": convert(out), "Mask": mask.astype("int32")}

    def test_check_output(self):
        self.check_output(check_pir=True)

    def test_check_grad(self):
        self.check_grad({"X"}, ["Out"], check_dygraph=False)


class TestMaxPool2dFloat16(TestMaxPoolWithIndex):
    op_type, shape, dtype = "max_pool2d_with_index", (2, 3, 7, 7), np.float16


class TestMaxPool1dBFloat16(TestMaxPoolWithIndex):
    op_type, shape, dtype = "max_pool1d_with_index", (2, 3, 17), np.uint16

    def test_with_place(self):
        self.check_output_with_place(plo.CPUPlace(), atol=1e-3, no_check_set=["Mask"])
        self.check_grad_with_place(plo.CPUPlace(), "X", "Out", max_relative_error=0.07)


class TestAveragePoolFloat16(OpTest):
    def setUp(self):
        x = np.random.default_rng(0).random((2, 7, 7, 3)).astype(np.float16)
        self.op_type = "pool2d"
        self.inputs = {"X": OpTest.np_dtype_to_base_dtype(x)}
        self.attrs = {
            "pooling_type": "avg",
            "ksize": [3, 3],
            "strides": [5, 5],
            "data_format": "NHWC",
            "use_mkldnn": False,
        }
        self.outputs = {"Out": np.sum(x[:, :3, :3], axis=(1, 2), keepdims=True) / 9}

    def test_check_output(self):
        self.check_output()

    def test_check_grad(self):
        self.check_grad({"X"}, "Out")


class TestMean(OpTest):
    def setUp(self):
        self.op_type = "mean"
        self.inputs = {"X": np.random.default_rng(0).random((10, 10)).astype(np.float32)}
        self.outputs = {"Out": self.inputs["X"].mean()}

    def test_check_output(self):
        self.check_output()

    def test_check_grad(self):
        self.check_grad(["X"], "Out")
        self.check_grad(["X"], "Out", user_defined_grads=[np.full((10, 10), 0.01)])


class TestSum(OpTest):
    def setUp(self):
        terms = np.random.default_rng(0).random((11, 3, 4))
        self.op_type = "sum"
        self.inputs = {"X": [(f"x{i}", term) for i, term in enumerate(terms)]}
        self.outputs = {"Out": terms.sum(0)}

    def test_check_output(self):
        self.check_output()

    def test_check_grad(self):
        self.check_grad(["x0", "x10"], "Out", no_grad_set={"x1"})


def make(op_type, x, out, **attrs):
    test = OpTest()
    test.op_type, test.inputs, test.outputs, test.attrs = op_type, {"X": x}, {"Out": out}, attrs
    return test


def test_a_failure_shows_the_worst_element_and_the_kernel(sample_ops):
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    make("sample__copy", x[:1], x[:1]).check_output()  # The faulty kernel declines.
    with pytest.raises(
        AssertionError,
        match=r"Out from the kernel lossy .* 1 of 8 .* at \[1, 3\], is .*, expected 7.0",
    ):
        make("sample__copy", x, x).check_output()


@pytest.mark.parametrize(
    ("bug", "x", "found"),
    [
        (
            "shifted",
            [0.3, 0.9, 0.1, 0.5],
            "against differences",
        ),  # A uniform gradient would hide it.
        ("shifted", [1, 1, 1, 1], "with ties broken"),
        ("both_ties", [1, 1, 2, 2, 0.5], "equal elements moved together"),
    ],
)
def test_a_wrong_gradient_is_caught(sample_ops, bug, x, found):
    x = np.float32(x)
    make("sample__pair_max", x, x).check_grad("X", "Out")
    with pytest.raises(AssertionError, match=f"the gradient of X .*{found}"):
        make("sample__pair_max", x, x, bug=bug).check_grad("X", "Out")


def test_misspellings_are_not_passed_over():
    x = np.float32([1, 3])
    with pytest.raises(TypeError, match="'atoll'"):
        make("mean", x, 2).check_output(atoll=1)
    with pytest.raises(TypeError, match="there is no attribute 'axis'"):
        make("mean", x, 2, axis=0).check_output()


def test_bfloat16_bits_convert_both_ways():
    assert convert_float_to_uint16([1.0, -2.0]).tolist() == [0x3F80, 0xC000]
    assert convert_uint16_to_float([0x3F80, 0xC000]).tolist() == [1, -2]


@plo.testing.skip_check_grad_ci(reason="the checker is what is tested")
class TestCustomized(plo.testing.OpTest):
    def setUp(self):
        self.op_type, self.inputs = "top_k", {"X": np.float32([[1, 3, 2]])}
        self.attrs, self.outputs = {"k": 2}, {"Out": np.zeros((1, 2)), "Indices": np.zeros((1, 2))}

    def test_the_checker_sees_the_outputs(self):
        seen = []
        self.check_output_customized(seen.append, check_pir_onednn=self.check_pir_onednn)
        assert seen and self.no_need_check_grad
        for results in (*seen, self.calc_output(plo.CPUPlace())):
            assert [each.tolist() for each in results] == [[[3, 2]], [[1, 2]]]

    def test_paddles_names_for_a_slice(self):
        self.op_type, self.inputs = "strided_slice", {"Input": np.arange(4.0)}
        self.attrs = {"axes": [0], "starts": [1], "ends": [3], "infer_flags": [1]}
        self.outputs = {"Out": np.array([1.0, 2.0])}
        self.check_output()
        self.check_grad(["Input"], "Out")
