"""Bad input gets a clear error as early as it can be known, and spoils nothing."""

import re

import numpy as np
import pytest

import paddle_lite_ops as plo
from paddle_lite_ops import _core

OP = "max_pool2d_with_index"
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)

BAD_ATTRIBUTES = [
    ({"ksize": [3, 3, 3]}, ValueError, "ksize must have 2 entries (height, width), got [3, 3, 3]"),
    ({"ksize": []}, ValueError, "ksize must have 2 entries (height, width), got []"),
    ({"ksize": None}, ValueError, "ksize is required unless global_pooling is set"),
    ({"ksize": (2, 0)}, ValueError, "each entry of ksize must be greater than 0, got [2, 0]"),
    ({"ksize": 2**40}, ValueError, "each entry of ksize must be at most 2147483647"),
    ({"ksize": 2**70}, ValueError, f"ksize must fit 64 bits, got {2**70}"),
    ({"ksize": 2.5}, TypeError, "ksize must be an integer or a list of them, got 2.5"),
    ({"ksize": True}, TypeError, "ksize must be an integer or a list of them, got True"),
    ({"ksize": [2, "2"]}, TypeError, "ksize must be an integer or a list of them, got [2, '2']"),
    ({"ksize": [[2, 2]]}, TypeError, "ksize must be an integer or a list of them, got [[2, 2]]"),
    ({"strides": -1}, ValueError, "each entry of strides must be greater than 0, got [-1, -1]"),
    (
        {"dilations": [1, 0]},
        ValueError,
        "each entry of dilations must be greater than 0, got [1, 0]",
    ),
    ({"paddings": [1, 1, 1]}, ValueError, "paddings must have 2 or 4 entries"),
    ({"paddings": -1}, ValueError, "each entry of paddings must be at least 0, got [-1, -1]"),
    ({"nan_policy": "\ud800"}, TypeError, "nan_policy must be a string, got"),
    ({"ceil_mode": "yes"}, TypeError, "ceil_mode must be a bool, got 'yes'"),
    (
        {"nan_policy": "skip"},
        ValueError,
        "nan_policy must be one of 'propagate', 'ignore', got 'skip'",
    ),
    (
        {"data_format": "NCDHW"},
        ValueError,
        "data_format must be one of 'NCHW', 'NHWC', 'AnyLayout', got 'NCDHW'",
    ),
    (
        {"mask_dtype": np.float32},
        ValueError,
        "mask_dtype must be one of 'int32', 'int64', got 'float32'",
    ),
    ({"mask_dtype": "long"}, TypeError, "mask_dtype must be a dtype (float32, "),
    ({"stride": 2}, TypeError, "there is no attribute 'stride'; did you mean 'strides'?"),
    ({"kernel_size": 2}, TypeError, "there is no attribute 'kernel_size'; did you mean 'ksize'?"),
    (
        {"ksize": 5},
        ValueError,
        "X must be large enough for the window: on axis 2, size 4 with ksize 5, stride 1, dilation 1 and padding 0 + 0 gives 0 outputs, got the shape [1, 1, 4, 4]",
    ),
    ({"paddings": 2**31 - 1}, ValueError, "size arithmetic on"),
]
BAD_INPUTS = [
    (
        IMAGE[0],
        ValueError,
        "X must have 4 axes (batch, channels, height, width), got the shape [1, 4, 4]",
    ),
    (
        IMAGE[..., :0],
        ValueError,
        "X must have spatial sizes of at least 1, got the shape [1, 1, 4, 0]",
    ),
    (
        IMAGE > 0,
        TypeError,
        "X must have one of the dtypes float32, float64, float16, bfloat16, int8, uint8, int32, int64, got bool",
    ),
]


def raises(kind, text):
    return pytest.raises(kind, match=re.escape(text))


def assert_usable(program):
    x = plo.data("fine", IMAGE.shape)
    out = plo.ops.max_pool2d_with_index(x, ksize=4).out
    assert plo.Executor().run(program, {x: IMAGE}, out)[0].item() == 15


@pytest.mark.parametrize(
    ("image", "attrs", "kind", "text"),
    [(IMAGE, *bad) for bad in BAD_ATTRIBUTES] + [(image, {}, *rest) for image, *rest in BAD_INPUTS],
)
def test_a_bad_op(program, image, attrs, kind, text):
    attrs = {"ksize": 2} | attrs
    with raises(kind, f"{OP}: {text}") as at_once:
        plo.ops.max_pool2d_with_index(image, **attrs)
    assert "added at" not in str(at_once.value)

    x, out = plo.data("x", image.shape, image.dtype), program.global_block().create_var("out")
    before = str(program)
    with raises(kind, f"{OP}: {text}") as appended:
        program.global_block().append_op(OP, {"X": x}, {"Out": out}, attrs)
    assert f"the op was added at {__file__}:{appended.tb.tb_lineno})" in str(appended.value)
    assert (str(program), out.shape) == (before, None)
    assert_usable(program)


def test_a_check_on_an_unknown_size_waits_for_the_run(program):
    out = plo.ops.max_pool2d_with_index(plo.data("x", [1, 1, None, None]), ksize=4).out
    executor = plo.Executor()
    with pytest.raises(
        ValueError, match=rf"(?s)size 3 with ksize 4.*added at {re.escape(__file__)}"
    ):
        executor.run(program, {"x": IMAGE[..., :3]}, out)
    assert executor.run(program, {"x": IMAGE}, out)[0].item() == 15


def test_a_declared_output_shape_is_checked_at_the_run(program):
    out = program.global_block().create_var("out", [2])
    program.global_block().append_op("sum", {"X": plo.data("x", [None])}, {"Out": out})
    with raises(ValueError, "sum: Out has the shape [3], but 'out' was declared with [2]"):
        plo.Executor().run(program, {"x": [1, 2, 3]}, out)


@pytest.mark.parametrize("terms", [1, 2])
def test_a_target_gradient_of_unknown_size_is_checked_at_the_run(program, terms):
    x, weight = plo.data("x", [None]), plo.data("weight", [None])
    gradients = plo.gradients(plo.ops.sum([x] * terms, name="y"), x, weight)
    executor = plo.Executor()
    with raises(ValueError, "the gradient of 'y' must have the shape [2], got [3]"):
        executor.run(program, {x: [1, 2], weight: [1, 2, 3]}, gradients)
    assert executor.run(program, {x: [1, 2], weight: [1, 1]}, gradients)[0].tolist() == [terms] * 2


def test_a_plane_too_large_for_the_mask(program):
    x = plo.data("x", [1, 1, 65536, 65536])
    with raises(ValueError, "mask_dtype must be int64 for planes of over 2^31 elements"):
        plo.ops.max_pool2d_with_index(x, ksize=2)
    assert plo.ops.max_pool2d_with_index(x, ksize=2, mask_dtype="int64").mask.dtype == np.int64


def test_an_output_beyond_memory(place, program):
    huge = plo.ops.fill_constant(shape=[2**25, 2**25])
    with raises(MemoryError, "allocate"):
        plo.Executor(place).run(program, {}, huge)
    assert plo.Executor(place).run(program, {}, plo.ops.fill_constant(shape=[], value=3))[0] == 3


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        ({"feed": {}}, ValueError, "mean: 'x' (float32[?, 2]) must be fed, and was not"),
        (
            {"feed": {"xx": [[1, 2]]}},
            ValueError,
            "the program has no variable 'xx'; did you mean 'x'?",
        ),
        ({"feed": {"x": [1, 2]}}, ValueError, "the feed 'x' must have the shape [?, 2], got [2]"),
        (
            {"feed": {"x": [[1, 2, 3]]}},
            ValueError,
            "the feed 'x' must have the shape [?, 2], got [1, 3]",
        ),
        ({"feed": {"x": [[1, 2], [3]]}}, ValueError, "the feed 'x' must be a rectangular array"),
        (
            {"feed": {"x": None}},
            TypeError,
            "the feed 'x' must be an array of numbers, got NoneType",
        ),
        (
            {"feed": {"x": [[1j, 2]]}},
            TypeError,
            "the feed 'x' must have the dtype float32, got complex128",
        ),
        ({"feed": {"n": [0.5]}}, TypeError, "the feed 'n' must have the dtype int8, got float64"),
        (
            {"feed": {"n": [300]}},
            ValueError,
            "the feed 'n' must fit int8, got values from 300 to 300",
        ),
        ({"feed": [[1, 2]]}, TypeError, "run: feed must be a Mapping, got list"),
        (
            {"fetch_list": ["nothing"]},
            ValueError,
            "run: a fetch: the program has no variable 'nothing'",
        ),
        ({"fetch_list": [3]}, TypeError, "run: a fetch must be a Variable or a name, got int"),
        ({"fetch_list": ["blank"]}, ValueError, "the variable 'blank' has no value yet"),
        (
            {"fetch_list": ["w"]},
            ValueError,
            "the scope has no value for the persistent variable 'w'",
        ),
        ({"scope": {}}, TypeError, "run: scope must be a Scope, got dict"),
        ({"stream": 7}, ValueError, "stream is for CUDA, but this runs on the CPU"),
    ],
)
def test_a_bad_run(program, arguments, kind, text):
    good = {"feed": {"x": [[1, 2]]}, "fetch_list": [plo.ops.mean(plo.data("x", [None, 2]))]}
    plo.data("n", [1], "int8")
    program.global_block().create_var("blank")
    program.global_block().create_var("w", [1], "float32", persistable=True)
    executor = plo.Executor()
    with raises(kind, text):
        executor.run(program, **good | arguments)
    assert executor.run(program, **good) == [1.5]


def foreign():
    with plo.program_guard(plo.Program()):
        return plo.data("other", [2])


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (
            lambda x, _: plo.data("x", [1]),
            ValueError,
            "data: the program already has a variable named 'x'",
        ),
        (lambda x, _: plo.data("y", [-2]), ValueError, "data: shape must have sizes from 0"),
        (
            lambda x, _: plo.data("y", 3),
            TypeError,
            "data: shape must be a list of integers and Nones, got 3",
        ),
        (lambda x, _: plo.data("y", [1], "complex64"), TypeError, "data: dtype must be a dtype"),
        (lambda x, _: plo.ops.mean(), TypeError, "mean: X is required, got nothing"),
        (lambda x, _: plo.ops.mean(x, 2), TypeError, "mean: takes 1 positional inputs, got 2"),
        (lambda x, _: plo.ops.mean(x, name="x"), ValueError, "already has a variable named 'x'"),
        (
            lambda x, _: plo.ops.mean(np.int16([1])),
            TypeError,
            "mean: X must have one of the dtypes",
        ),
        (
            lambda x, _: plo.ops.sum([x, foreign()]),
            ValueError,
            "sum: X must belong to this program",
        ),
        (
            lambda x, _: plo.ops.sum([x, IMAGE]),
            TypeError,
            "sum: X must be a Variable or a name, got ndarray",
        ),
        (
            lambda x, _: plo.ops.sum([IMAGE, IMAGE[0]]),
            ValueError,
            "X must hold tensors of one shape, got the shapes [1, 1, 4, 4], [1, 4, 4]",
        ),
        (
            lambda x, _: plo.ops.fill_any_like(x, value=0.5, dtype="int8"),
            ValueError,
            "value must be a whole number that int8 holds, got 0.5",
        ),
        (
            lambda x, _: plo.ops.fill_constant(),
            TypeError,
            "fill_constant: the attribute shape is required",
        ),
        (lambda x, _: plo.ops.meen, AttributeError, "there is no op 'meen'; did you mean 'mean'?"),
        (
            lambda x, b: b.append_op("meen"),
            ValueError,
            "there is no op 'meen'; did you mean 'mean'?",
        ),
        (
            lambda x, b: b.append_op("mean", {"x": x}),
            TypeError,
            "there is no input 'x'; did you mean 'X'?",
        ),
        (
            lambda x, b: b.append_op("mean", {"X": [x, x]}),
            TypeError,
            "X must be one tensor, got a list of 2",
        ),
        (
            lambda x, b: b.append_op("sum", {"X": x}, {"Out": x}),
            ValueError,
            "variables are written once, got 'x'",
        ),
        (
            lambda x, _: plo.ops.mean_grad(x, x),
            ValueError,
            "mean_grad: the gradient of Out must have the shape [], got the shape [2]",
        ),
        (
            lambda x, _: plo.gradients([], [x]),
            TypeError,
            "gradients: targets must be one or more Variables",
        ),
        (
            lambda x, _: plo.gradients(x, foreign()),
            ValueError,
            "gradients: an input must belong to this program",
        ),
        (
            lambda x, _: plo.gradients(x, x, [x, x]),
            ValueError,
            "one entry for each of the 1 targets, got 2",
        ),
        (
            lambda x, _: plo.Executor("cpu"),
            TypeError,
            "place must be a CPUPlace or a CUDAPlace, got 'cpu'",
        ),
        (lambda x, _: plo.set_num_threads(0), ValueError, "count must be from 1 to 1024, got 0"),
    ],
)
def test_a_bad_call(program, mistake, kind, text):
    x = plo.data("x", [2])
    before = str(program)
    with raises(kind, text):
        mistake(x, program.global_block())
    assert str(program) == before
    assert_usable(program)


def test_a_failed_gradient_leaves_no_ops(program, sample_ops):
    x = plo.data("x", [2])
    loss = plo.ops.mean(plo.ops.sample__copy(x))
    before = str(program)
    with raises(NotImplementedError, "sample__copy: the op has no gradient"):
        plo.gradients(loss, x)
    assert str(program) == before


def test_no_kernel_lists_those_there_are(sample_ops):
    with raises(
        NotImplementedError,
        "sample__scale: no CPU kernel takes this case (reference declines: it takes float32, float64, not int32). Kernels: reference (CPU)",
    ):
        plo.ops.sample__scale(np.int32([1]))


def test_a_failing_kernel_names_its_op(program, place, sample_ops):
    out = plo.ops.sample__fail(plo.data("x", [1]))
    with pytest.raises(
        RuntimeError, match=r"sample__fail: (planted|its CUDA kernel failed to launch)"
    ):
        plo.Executor(place).run(program, {"x": [1]}, out)
    assert plo.Executor(place).run(program, {"x": [1]}, "x") == [1]


def test_asking_for_a_gpu_that_is_not_there():
    with pytest.raises(RuntimeError, match=r"there is no GPU|no GPU can be used: .+"):
        plo.Executor(plo.CUDAPlace(_core.gpu_count()))


@pytest.mark.parametrize(
    ("attrs", "kind", "text"),
    [
        ({"count": 10}, ValueError, "count must be at most 9, got 10"),
        ({"count": [1]}, TypeError, "count must be an integer, got [1]"),
        (
            {"weights": [1, float("nan")]},
            ValueError,
            "each entry of weights must be at least 0.0, got [1.0, nan]",
        ),
        ({"weights": [1]}, ValueError, "weights must have 2 entries, got [1.0]"),
        ({"evens": [2, 3]}, ValueError, "evens must be even, got 3"),
        ({"modes": ["up", "left"]}, ValueError, "each entry of modes must be one of 'Up', 'Down'"),
        ({"flags": [2]}, TypeError, "flags must be a bool or a list of them, got [2]"),
    ],
)
def test_each_kind_of_checker(program, sample_ops, attrs, kind, text):
    x = plo.data("x", [1])
    with raises(kind, text):
        plo.ops.sample__attributes(x, **{"count": 1} | attrs)
    plo.ops.sample__attributes(
        x, count=np.int8(9), weights=2, evens=range(0, 4, 2), modes="DOWN", flags=np.zeros(1, bool)
    )
    assert str(program).endswith(
        "count=9, weights=[2.0, 2.0], evens=[0, 2], modes=['Down'], flags=[False])"
    )
