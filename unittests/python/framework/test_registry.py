"""Loading libraries of ops, choosing kernels, and all that is derived from declarations."""

import inspect
import os
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import generated_files
import paddle_lite_ops as plo
from harness import kernels_run

X = np.ones((1, 1, 8), np.float32)


def snapshot():
    return {type: plo.kernels(type) for type in plo.list_ops()}


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_a_library_loads_once(library, sample_ops):
    before = snapshot()
    plo.load_op_library(library("sample_ops"))
    assert snapshot() == before
    assert plo.ops.sample__scale(x=np.float64([1, 2]), factor=1.5).tolist() == [1.5, 3]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("camel_case", "an op's name must be snake_case, got 'maxPoolWithIndex'"),
        ("camel_case_attribute", "an attribute's name must be snake_case, got 'poolingType'"),
        ("undocumented_slot", "faulty__last: Y must be documented"),
        ("undocumented_attribute", "faulty__last: size must be documented"),
        ("repeated_attribute", "the name x is declared twice"),
        ("bad_default", "size must be greater than 0, got 0"),
        ("no_shape_inference", "the op must call SetInferShape"),
        ("unknown_slot", "there is no output 'Output'"),
        ("misspelt_read", "Reads: there is no input or output 'x'; did you mean 'X'?"),
        ("read_of_a_gradient", 'did you mean ReadsGrad("Out")?'),
        ("gradient_of_an_input", "'X' is an input, and the outputs are Out"),
        ("duplicate", "an op named mean is already registered, as part of paddle_lite_ops"),
        ("duplicate_kernel", "a CPU kernel named reference is already registered"),
        ("orphan_kernel", "there is no op 'meen'"),
        ("abi", "it was built for ABI version -1"),
    ],
)
def test_a_faulty_library_leaves_the_registry_as_it_was(
    library, tmp_path, monkeypatch, fault, text
):
    monkeypatch.setenv("PLO_TEST_FAULT", fault)
    path, before = shutil.copy(library("faulty_ops"), tmp_path), snapshot()
    with pytest.raises((ValueError, TypeError), match=f"cannot load .*{re.escape(text)}"):
        plo.load_op_library(path)
    assert snapshot() == before


def test_a_file_that_is_no_library_of_ops(tmp_path):
    with pytest.raises(RuntimeError, match=r"cannot load .*No such file"):
        plo.load_op_library(tmp_path / "missing.so")
    with pytest.raises(ValueError, match="lacks the symbol plo_op_library"):
        plo.load_op_library(np.random.mtrand.__file__)


def pooled_by():
    return kernels_run(lambda: plo.ops.max_pool1d_with_index(X, ksize=2))[0][1]


def test_use_kernel_nests_and_holds_for_its_thread_alone():
    first, best, elsewhere = plo.kernels("max_pool1d_with_index")[0], pooled_by(), []
    assert (first.device, first.priority) == ("CPU", 0) and best not in ("reference", "van_herk")
    with plo.use_kernel("reference"):
        with plo.use_kernel("van_herk"):
            assert pooled_by() == "van_herk"
            assert plo.ops.mean(X) == 1  # It has no kernel of that name.
        worker = threading.Thread(target=lambda: elsewhere.append(pooled_by()))
        worker.start()
        worker.join()
        assert (pooled_by(), elsewhere) == ("reference", [best])
    with plo.use_kernel("reference", op="mean"):
        assert pooled_by() == best


def test_use_kernel_refuses_unknown_names_and_declined_cases(sample_ops):
    with (
        pytest.raises(ValueError, match="no op has a kernel named 'fastest'"),
        plo.use_kernel("fastest"),
    ):
        pass
    with (
        pytest.raises(ValueError, match="mean has no kernel named 'lossy'"),
        plo.use_kernel("lossy", "mean"),
    ):
        pass
    with (
        pytest.raises(NotImplementedError, match="lossy declines: the input has under 8"),
        plo.use_kernel("lossy"),
    ):
        plo.ops.sample__copy(X[..., :2])


def test_verbose_prints_choices_and_reasons(library):
    code = f"import numpy, paddle_lite_ops as p; p.load_op_library('{library('sample_ops')}'); p.ops.sample__copy(numpy.float32([1]))"
    assert python("-c", code, PLO_VERBOSE="1").stderr.splitlines() == [
        "plo: sample__copy on CPU: lossy declines: the input has under 8 elements",
        "plo: sample__copy on CPU: chose reference",
    ]


def test_the_instruction_set_can_be_capped():
    assert re.search(
        "CPU kernels +baseline",
        python("-m", "paddle_lite_ops", "info", PLO_CPU_ISA="baseline").stdout,
    )
    refused = python("-m", "paddle_lite_ops", "info", PLO_CPU_ISA="mmx")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "PLO_CPU_ISA must be one of baseline, avx2, avx512, got 'mmx'" in refused.stderr


def test_the_ops_command():
    assert "max_pool3d_with_index " in python("-m", "paddle_lite_ops", "ops").stdout
    assert (
        "CPU: global, disjoint"
        in python("-m", "paddle_lite_ops", "ops", "max_pool2d_with_index").stdout
    )
    assert python("-m", "paddle_lite_ops", "--version").stdout.strip() == plo.__version__
    unknown = python("-m", "paddle_lite_ops", "ops", "meen")
    assert (unknown.returncode, unknown.stderr) == (
        1,
        "plo: there is no op 'meen'; did you mean 'mean'?\n",
    )


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import paddle_lite_ops; "
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {'numpy'})"
    )
    assert python("-c", code).stdout == "{'paddle_lite_ops'}\n"


def test_a_forked_child_does_not_hang():
    code = (
        "import os, numpy, paddle_lite_ops as p; p.set_num_threads(2); x = numpy.ones((8, 8, 99, 99))\n"
        "pool = lambda: p.ops.max_pool2d_with_index(x, ksize=2).out.max()\n"
        "pool()\n"
        "if os.fork() == 0: print(pool(), p.get_num_threads(), flush=True); os._exit(0)\n"
        "os.wait()"
    )
    assert python("-c", code).stdout == "1.0 1\n"


def test_forking_beside_a_running_thread_does_not_hang():
    code = """
import os, signal, threading, numpy, paddle_lite_ops as p
x, done = numpy.ones((1, 1, 9, 9)), threading.Event()
def work():
    while not done.is_set():
        for stride in range(1, 2000):
            p.ops.pool2d(x, ksize=2, strides=stride)
worker = threading.Thread(target=work)
worker.start()
statuses = set()
for _ in range(150):
    if os.fork() == 0:
        signal.alarm(10)
        os._exit(int(p.ops.pool2d(x, ksize=2).max()))
    statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
done.set()
print(statuses)
"""
    assert python("-c", code).stdout == "{1}\n"


def test_functions_have_real_signatures_and_docstrings():
    function = plo.ops.max_pool2d_with_index
    assert str(inspect.signature(function)).startswith(
        "(x, *, ksize=None, strides=(1, 1), paddings=(0, 0),"
    )
    assert "not to ksize as in PyTorch" in " ".join(function.__doc__.split())
    assert function(X[None], ksize=1)._fields == ("out", "mask")
    assert [slot.name for slot in plo.op_info(function.__name__).outputs] == ["Out", "Mask"]
    assert function.__name__ in dir(plo.ops)


@pytest.mark.parametrize("path", generated_files.PATHS, ids=lambda path: path.name)
def test_generated_files_are_current(path):
    assert path.read_text() == generated_files.text_of(path), "run `./run docs`"
