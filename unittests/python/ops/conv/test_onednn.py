"""oneDNN where threads or memory are short, where it has faults, and from a C++ program."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import SUPPORT, differentiate, is_installed, run_python
from paddle_lite_ops import _core
from samples import FLOATS, noise

needs_onednn = pytest.mark.skipif(
    "onednn" not in plo.kernels("conv2d") or not is_installed("onednn"), reason="there is no oneDNN"
)

# check() runs every primitive that we use, and our own kernels, on whole numbers: so sums are exact.
PASSES = """
import ctypes
import numpy as np
import paddle_lite_ops as plo
from harness import differentiate, runner
from samples import noise

plo._core.set_poison(True)
cpu, omp, scope = plo.CPUPlace(), ctypes.CDLL("libgomp.so.1"), plo.Scope()
x, upstream, filter = (np.round(noise(*shape)) for shape in
                       [(16, 32, 14, 14), (16, 32, 12, 12), (32, 32, 3, 3)])
fused = plo.Program()
with plo.program_guard(fused, plo.Program()):
    y = plo.ops.fused_conv2d(plo.data("x", x.shape), plo.create_parameter(filter.shape, name="w"))
scope["w"] = filter
runs = [
    differentiate("conv2d", cpu, [x, filter], {}, upstream),
    differentiate("conv2d", cpu, [x, filter[..., :1, :1].copy()], {}, x),
    runner("pool2d", cpu, x, {"ksize": 3}, upstream),
    lambda: plo.Executor(cpu).run(fused, {"x": x}, [y], scope),
]
plo.set_num_threads(1)
expected = [run() for run in runs]
plo.set_num_threads(6)

def check():
    for kernel in ("onednn", "eigen_baseline"):
        with plo.use_kernel(kernel):
            pairs = [pair for run, all in zip(runs, expected) for pair in zip(run(), all)]
        print(all(np.array_equal(*pair) for pair in pairs))
"""


def run_passes(code, **environment):
    path = os.pathsep.join([str(SUPPORT), os.environ.get("PYTHONPATH", "")])
    return run_python(PASSES + code, 100, PYTHONPATH=path, OMP_WAIT_POLICY="passive", **environment)


@needs_onednn
@pytest.mark.parametrize(
    "setting",
    ["OMP_THREAD_LIMIT=1", "OMP_THREAD_LIMIT=4", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"],
)
def test_openmp_may_give_fewer_threads_than_were_asked_for(setting):
    assert run_passes("check()", **dict([setting.split("=")])) == ["True"] * 2


@needs_onednn
def test_a_plan_may_run_on_fewer_threads_than_it_was_made_for():
    code = """
omp.omp_set_dynamic(1)
check()
assert omp.omp_get_dynamic() == 1
omp.omp_set_dynamic(0)

@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def region(_):
    if omp.omp_get_thread_num() == 0:
        check()

omp.GOMP_parallel(region, None, 2, 0)
omp.omp_set_max_active_levels(0)
check()
"""
    assert run_passes(code) == ["True"] * 6


@needs_onednn
def test_running_out_of_memory_while_compiling_is_a_memory_error_and_work_goes_on():
    code = """
        import resource
        import numpy as np
        import paddle_lite_ops as plo

        plo.set_num_threads(1)
        x, small, large = (np.ones((32, 32, size, size), "float32") for size in (6, 3, 5))
        with plo.use_kernel("onednn"):
            plo.ops.conv2d(x, small)
            limits = resource.getrlimit(resource.RLIMIT_AS)
            with open("/proc/self/statm") as sizes:
                used = int(sizes.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 100_000, limits[1]))
            try:
                plo.ops.conv2d(x, large)
            except MemoryError as error:
                print(error)
            resource.setrlimit(resource.RLIMIT_AS, limits)
            print(plo.ops.conv2d(x, large).max())
    """
    assert " ".join(run_python(code)) == "conv2d: oneDNN is out of memory 800.0"


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize(("ksize", "stride", "length"), [(8, 2, 4), (11, 3, 6), (16, 4, 8)])
def test_a_strided_input_gradient_under_causal_padding(dtype, ksize, stride, length):
    shapes = [(1, 16, length), (16, 16, ksize), (1, 16, length // stride)]
    *inputs, upstream = (np.sign(noise(*shape)).astype(dtype) for shape in shapes)
    attrs = {"strides": stride, "paddings": [ksize - 1, 0]}
    run = differentiate("conv1d", plo.CPUPlace(), inputs, attrs, upstream)
    with plo.use_kernel("reference"):
        expected = run()
    np.testing.assert_array_equal(run()[1], expected[1])


@needs_onednn
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_strided_16_bit_transposes_are_declined_on_every_processor(dtype):
    x, filter = noise(1, 4, 2, 2, dtype=dtype), noise(4, 32, 3, 11, dtype=dtype)
    with plo.use_kernel("onednn"), pytest.raises(NotImplementedError, match="strided 16-bit input"):
        plo.ops.conv2d_transpose(x, filter, strides=2, paddings=[1, 1, 10, 0], output_padding=1)


@needs_onednn
def test_a_cpp_program_finds_the_onednn_that_pip_put_beside_the_package(library, tmp_path):
    (onednn,) = {
        line.split(maxsplit=5)[5]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "/libdnnl.so" in line
    }
    libraries = tmp_path / "lib/python3/site-packages/paddle_lite_ops/lib"
    libraries.mkdir(parents=True)
    shutil.copy(Path(_core.__file__).parent / "lib/libplo_math.so", libraries)
    (tmp_path / "lib/libdnnl.so.3").symlink_to(onednn)
    program = library("sample_ops").with_name("plo_tests")
    path = f"{libraries}:{Path(_core.__file__).parent / 'lib'}"
    done = subprocess.run(
        [program, "--gtest_filter=*OneDnn*"],
        env=os.environ | {"LD_LIBRARY_PATH": path, "LD_DEBUG": "files"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"calling init: {libraries.parents[1]}/../../libdnnl.so.3" in done.stderr
    assert "[  PASSED  ] 1 test" in done.stdout
