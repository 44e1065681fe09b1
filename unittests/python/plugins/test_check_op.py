"""check_op finds planted bugs, and none in the built-in ops. Also testing.benchmark."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import paddle_lite_ops as plo
from op_cases import built_in_cases, noise
from paddle_lite_ops import _core
from paddle_lite_ops.testing import benchmark, check_op

X = noise(2, 3, 4, dtype="float64")


@pytest.fixture(scope="module")
def buggy(library):
    assert plo.load_op_library(library("buggy_ops"))[2:] == ["buggy__double", "buggy__double_grad"]
    return "buggy__double"


def gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("disagrees", r"Out from buggy__double by second on CPUPlace\(\), against buggy__double by reference .* at \[0, 0, 3\]"),
        ("wrong_after_other_forward", "the gradient of X from buggy__double by second and buggy__double_grad by second on"),
        ("ignores_order", "Out from .* with inputs channels-last in memory, against"),
        ("needs_known_sizes", "the shape inference of buggy__double, with all sizes unknown, fails"),
        ("guesses_unknown_sizes", r"makes Out float64\[3, 3, 4\]; on the real sizes it makes float64\[2, 3, 4\]"),
        ("skips_an_element", r"the kernel reference of buggy__double does not write Out\[0, 1, 3\]"),
        ("gradient_skips", r"of buggy__double_grad does not write the gradient of X\[0, 0, 0\]"),
        ("overruns", "writes past the end of Out, at element 25 of 24"),
        ("underruns", "writes before the start of Out, at element -2"),
        ("overruns_workspace", "writes past the end of its workspace"),
        ("changes_input", r"changes its input X\[0, 1, 1\]"),
        ("reads_workspace", r"makes Out\[0, 0, 2\] from memory that holds nothing"),
        ("reads_past_input", r"makes Out\[0, 0, 2\] from memory that holds nothing"),
        ("wrong_gradient", "the gradient of X from buggy__double .* against differences"),
        ("varies", r"gives other bits for Out\[0, 1, 0\] when it runs again"),
        ("assumes_alignment", r"other bits for Out\[0, 0, 1\] when its inputs are aligned only to their elements"),
        ("assumes_a_sample", "with an empty batch: the kernel reference of buggy__double writes past the end of Out"),
        ("refuses_empty", "an empty batch is refused.* X must have samples"),
        ("aborts", r"a crash \(SIGABRT\) in the check of buggy__double by second on CPUPlace\(\), while .* between guard bands"),
        ("exits", r"a crash \(exit status 0\) in the check of buggy__double by reference"),
        ("gradient_crashes", r"a crash \(SIGSEGV\) .* while the kernel reference of buggy__double_grad ran"),
        ("aligned_load", r"a crash \(SIGSEGV\) .* with its inputs aligned only to their elements"),
        ("divides_by_the_batch", r"a crash \(SIGFPE\) .* with an empty batch"),
        ("inference_crashes", r"a crash \(SIGSEGV\) in the shape inference of buggy__double, with all sizes unknown"),
        gpu("gpu_faults", r"(?s)buggy__double by generic on CUDAPlace\(0\).*between guard bands"),
        gpu("gpu_disagrees", r"Out from buggy__double by generic on CUDAPlace\(0\), against"),
        gpu("gpu_overruns", "the kernel generic of buggy__double writes past the end of Out, at element 24 of 24"),
        gpu("gpu_empty_grid", "with an empty batch: buggy__double: its CUDA kernel failed to launch"),
    ],
)  # fmt: skip
def test_a_planted_bug_is_caught(buggy, bug, message):
    x = X.copy()
    if bug == "wrong_gradient" and _core.gpu_count():
        message = "the gradient of X from .*CUDAPlace"  # That kernel is right, and so disagrees.
    with pytest.raises(AssertionError, match=message):
        check_op(buggy, {"X": x}, {"bug": bug})
    np.testing.assert_array_equal(x, X)


def test_a_crash_among_the_differences_is_placed(buggy):
    with pytest.raises(AssertionError, match=r"a crash \(SIGSEGV\) .* against differences"):
        check_op(buggy, [np.round(X)], {"bug": "crashes_off_the_grid"})


@pytest.mark.gpu
def test_a_gpu_fault_leaves_the_callers_gpu_usable(buggy):
    program = plo.Program()
    with plo.program_guard(program):
        out = plo.ops.relu(plo.data("x", X.shape, "float64"))
    executor = plo.Executor(plo.CUDAPlace(0))
    before = executor.run(program, {"x": X}, [out])
    with pytest.raises(AssertionError):
        check_op(buggy, [X], {"bug": "gpu_faults"})
    np.testing.assert_equal(executor.run(program, {"x": X}, [out]), before)
    assert "buggy__double by generic on CUDAPlace(0)" in check_op(buggy, [X])


def test_a_library_is_checked_after_its_file_is_gone(library, tmp_path):
    shutil.copy(library("mistaken_ops"), tmp_path / "ops.so")
    code = (
        "import os, paddle_lite_ops as plo; plo.testing.check_op('relu', [[1.0]]);"
        "plo.load_op_library('ops.so'); os.remove('ops.so');"
        "print(*plo.testing.check_op('author__stretch', [[1.0]], {'scale': 2}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "author__stretch by reference on CPUPlace()\n"


def test_inputs_that_go_with_the_batch_are_emptied_with_it(library):
    plo.load_op_library(library("mistaken_ops"))
    x = noise(4, dtype="float64")
    assert check_op("author__undeclared", [x, -x], no_grad_set="Weight")
    for tie, shape in {"twice": [8], "offsets": [5], "columns": [3, 4]}.items():
        assert check_op("author__tied", [x, noise(*shape)], {"tie": tie})
    picking = [x, np.float64([3, 0, 3]), np.float64([2, 1])]
    assert check_op("author__pick", picking)
    with pytest.raises(AssertionError, match=r"empty batch.* does not write the gradient of Gain"):
        check_op("author__pick", picking, {"mistake": "returns_early"})


def test_without_its_bugs_that_op_passes(buggy):
    ran = check_op(buggy, [X])
    assert "buggy__double_grad by second on CPUPlace()" in ran
    assert len(ran) == 4 + 2 * bool(_core.gpu_count())
    assert check_op(buggy, {"x": X}, {"bug": "refuses_empty"}, empty_batch=False) == ran


@pytest.mark.parametrize(("power", "scale"), [(2, 1), (2, 0.1), (3, 1), (0, None)])
def test_curvature_is_no_kink_for_an_op_without_float64(buggy, power, scale):
    x = np.linspace(0.002, 1, 200, dtype="float32") if scale is None else scale * noise(4, 50)
    assert check_op("buggy__curve", [x], {"power": power})
    with pytest.raises(AssertionError, match="against differences"):
        check_op("buggy__curve", [x], {"power": power, "blind_below": 0.1})


def test_a_bad_case_is_an_error_and_no_finding():
    with pytest.raises(ValueError, match="pool2d: X must have 4 axes"):
        check_op("pool2d", [X], {"ksize": 1})
    with pytest.raises(TypeError, match="there is no input 'Y'"):
        check_op("relu", {"X": X, "Y": X})
    with pytest.raises(TypeError, match="check_op: inputs must be a dict by slot"):
        check_op("relu", X)


CASES = list(built_in_cases())


def test_every_built_in_op_has_a_case():
    types = {type for type, _, _ in CASES} | {"as_sizes"}  # It has no kernel.
    assert {type.removesuffix("_grad") for type in plo.list_ops() if "__" not in type} == types


@pytest.mark.parametrize(("type", "inputs", "attrs"), CASES, ids=[case[0] for case in CASES])
def test_a_built_in_op_passes(type, inputs, attrs):
    ran = check_op(type, inputs, attrs)
    for op in {type, f"{type}_grad"}.intersection(plo.list_ops()):
        assert f"{op} by reference on CPUPlace()" in ran
        assert (f"{op} by generic on CUDAPlace(0)" in ran) == bool(_core.gpu_count())


def test_benchmark_times_each_kernel_against_a_copy(capsys):
    timings = benchmark(
        "max_pool2d_with_index", {"X": noise(4, 8, 128, 128)}, {"ksize": 2, "strides": 2}
    )
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(timings) + 1
    assert re.fullmatch(r"max_pool2d_with_index +disjoint +CPUPlace\(\) +[\d.]+ µs +\d+%", lines[1])
    on_cpu = {
        (timing.op, timing.kernel): timing for timing in timings if timing.place == plo.CPUPlace()
    }
    assert list(on_cpu) == [
        (op, kernel)
        for op in ("max_pool2d_with_index", "max_pool2d_with_index_grad")
        for kernel in plo.kernels(op)
        if kernel.device == "CPU"
        and kernel not in ("global", "flat", "van_herk", "nhwc")
        and (kernel != "lines" or not op.endswith("grad"))
    ]
    slow = on_cpu["max_pool2d_with_index", "reference"]
    assert 0 < timings[0].seconds < slow.seconds
    assert timings[0].share / slow.share == pytest.approx(slow.seconds / timings[0].seconds)
    assert any(timing.kernel == "generic" for timing in timings) == bool(_core.gpu_count())
