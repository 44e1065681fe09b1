"""cpp_extension.load and load_op_library. Libraries stay for good, so most tests use a new process."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import ROOT, SUPPORT
from paddle_lite_ops import _core
from paddle_lite_ops._build import _toolchain

PLUGINS = ROOT / "docs/examples/plugins"

CONSTANT = """
#include "paddle_lite_ops/op.h"
#include "the value.h"
static void Declare(plo::OpMaker& op) {
  op.AddComment("A constant.");
  op.AddInput("X", "Anything.");
  op.AddOutput("Out", "The constant.");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutput("Out", {}, plo::DType::kInt32); });
}
template <typename T>
void Kernel(const plo::KernelContext& c) {
  plo::ParallelFor(1 << 20, 1, [&](int64_t begin, int64_t) {
    if (begin == 0 && *c.Input("X").data<T>() < 0) throw std::out_of_range("no negatives");
  });
  *c.Output("Out").data<int32_t>() = VALUE + EXTRA;
}
REGISTER_OP(ext__constant, Declare);
REGISTER_OP_CPU_KERNEL(ext__constant, Kernel, double);
"""
LOAD = """
def load(*flags):
    return plo.cpp_extension.load('constant', 'op.cc', ['-O0', '-DEXTRA=0', *flags], verbose=True)
def attempt(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        print(f'{type(error).__name__}: {error}')
"""


def start(folder, code):
    program = f"import os, pathlib, numpy as np, paddle_lite_ops as plo\n{LOAD}\n{code}"
    environment = os.environ | {"PLO_CACHE_DIR": str(folder / "the cache")}
    return subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0, printed
    return printed


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "a folder, é"
    folder.mkdir()
    (folder / "op.cc").write_text(CONSTANT)
    (folder / "the value.h").write_text("#define VALUE 1\n")
    return folder


def test_builds_are_shared_and_follow_content_and_flags(folder):
    def outcome(process):
        printed = finish(process)
        return printed.count(" -c "), int(printed.split()[-1])

    call = "print(load({}).ext__constant([0.0]))"
    racers = [start(folder, call.format("")) for _ in range(4)]
    assert sorted(map(outcome, racers)) == [(0, 1), (0, 1), (0, 1), (1, 1)]
    (folder / "op.cc").touch()
    assert outcome(start(folder, call.format(""))) == (0, 1)
    (folder / "the value.h").write_text("#define VALUE 2\n")
    assert outcome(start(folder, call.format(""))) == (1, 2)
    assert outcome(start(folder, call.format("'-UEXTRA', '-DEXTRA=10'"))) == (1, 12)
    (folder / "the value.h").write_text("#define VALUE 1\n")
    assert outcome(start(folder, call.format(""))) == (0, 1)
    for library in (folder / "the cache").rglob("*.so"):
        library.write_bytes(library.read_bytes()[:5000])
    assert outcome(start(folder, call.format(""))) == (1, 1)


def test_editing_a_loaded_op_says_what_to_do(folder):
    code = """
import shutil
first = load()
assert load().ext__constant is plo.ops.ext__constant
attempt(plo.ops.ext__constant, [-1.0])
pathlib.Path('the value.h').write_text('#define VALUE 5')
attempt(load)
(second,) = {str(path) for path in pathlib.Path('the cache').absolute().rglob('*.so')} - {first.__file__}
os.replace(second, first.__file__)
attempt(plo.load_op_library, first.__file__)
print(plo.ops.ext__constant([0.0]))
"""
    lines = [line for line in finish(start(folder, code)).splitlines() if not line.startswith("/")]
    assert lines[0] == "RuntimeError: ext__constant: no negatives"
    assert "an op named ext__constant is already registered. " in lines[1]
    assert "it has changed since it was loaded. " in lines[2]
    assert all("restart Python (in a notebook, restart the kernel)" in line for line in lines[1:3])
    assert lines[3:] == ["1"]


def build_error(folder, source, **options):
    (folder / "bad.cc").write_text(source)
    with pytest.raises(plo.cpp_extension.BuildError) as caught:
        plo.cpp_extension.load("bad", [folder / "bad.cc"], build_directory=folder, **options)
    return str(caught.value)


def test_a_failure_shows_the_compilers_own_message(folder, monkeypatch):
    assert "bad.cc:2:" in build_error(folder, "\nint x = undeclared;")
    assert "Absent()" in build_error(folder, "int Absent(); int x = Absent();")
    header = '#include "paddle_lite_ops/op.h"'
    for flag in ("-D_GLIBCXX_DEBUG", "-D_GLIBCXX_USE_CXX11_ABI=0"):
        assert "needs the default libstdc++ ABI" in build_error(
            folder, header, extra_cxx_cflags=[flag, "-E"]
        )
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "there is no C++ compiler 'no-such-compiler'" in build_error(folder, "")


@pytest.mark.parametrize(
    ("name", "sources", "options", "error", "message"),
    [
        ("a/b", ["op.cc"], {}, ValueError, "name must be made of"),
        ("a", [], {}, TypeError, "sources must be one or more paths"),
        ("a", ["absent.cc"], {}, FileNotFoundError, "there is no source file"),
        ("a", ["the value.h"], {}, ValueError, "a source must end in"),
        ("a", ["op.cc"], {"extra_ldflags": "-lm"}, TypeError, "extra_ldflags must be a list"),
    ],
)
def test_bad_arguments(folder, monkeypatch, name, sources, options, error, message):
    monkeypatch.chdir(folder)
    with pytest.raises(error, match=message):
        plo.cpp_extension.load(name, sources, **options)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("int Absent(int);", r"it needs the missing symbol Absent\(int\)$"),
        ("namespace plo { int Absent(int); } using plo::Absent;", "built for another ABI version"),
    ],
)
def test_a_missing_symbol_is_named(folder, declaration, message):
    (folder / "bad.cc").write_text(f"{declaration} int Call() {{ return Absent(1); }}")
    subprocess.run(["c++", "-shared", "-fPIC", "bad.cc", "-o", "bad.so"], cwd=folder, check=True)
    before = plo.list_ops()
    with pytest.raises(RuntimeError, match=message):
        plo.load_op_library(folder / "bad.so")
    assert plo.list_ops() == before


def test_a_library_that_failed_can_be_mended_in_place(folder, library):
    whole = library("extra_pool_kernel").read_bytes()
    (folder / "cut.so").write_bytes(whole[: len(whole) // 2])
    shutil.copy(library("faulty_ops"), folder / "ops.so")
    shutil.copy(library("sample_ops"), folder / "mended.so")
    code = """
attempt(plo.load_op_library, 'cut.so')
os.environ['PLO_TEST_FAULT'] = 'duplicate'
attempt(plo.load_op_library, 'ops.so')
os.replace('mended.so', 'ops.so')
print('sample__scale' in plo.load_op_library('ops.so'))
"""
    assert finish(start(folder, code)).splitlines() == [
        "RuntimeError: cannot load cut.so: the file is truncated",
        "ValueError: cannot load ops.so: mean: an op named mean is already registered, as part of paddle_lite_ops",
        "True",
    ]


def test_a_plugins_op_trains_saves_and_loads(tmp_path):
    source = PLUGINS / "softplus_op.cc"
    assert len(source.read_text().splitlines()) <= 50
    softplus = plo.cpp_extension.load("softplus", source).mylib__softplus
    started = time.perf_counter()
    plo.cpp_extension.load("softplus", source)
    assert time.perf_counter() - started < 0.2
    assert plo.testing.check_op("mylib__softplus", [np.linspace(-30, 30, 12)], {"beta": 2})

    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        error = plo.ops.scale(softplus(plo.create_parameter([1]), beta=2, name="y"), bias=-3)
        plo.optimizer.SGD(0.3).minimize(plo.ops.elementwise_mul(error, error))
    for program in [startup, *[main] * 60]:
        plo.Executor().run(program, scope=scope)
    plo.save(main, tmp_path / "model", scope=scope)
    code = f"""
attempt(plo.load, 'model')
plo.cpp_extension.load('softplus', {str(source)!r}, build_directory={os.environ["PLO_CACHE_DIR"]!r})
print(round(plo.Executor().run(plo.load('model'), fetch_list='y')[0].item(), 3))
"""
    refusal, value = finish(start(tmp_path, code)).splitlines()
    assert "it needs ops that are not loaded: mylib__softplus, mylib__softplus_grad." in refusal
    assert value == "3.0"


def test_a_plugins_kernel_is_chosen_by_its_predicate_and_serves_training(tmp_path):
    code = f"""
import sys; sys.path.append({str(SUPPORT)!r})
from harness import kernels_run, runner
x, attrs = np.random.rand(2, 3, 4, 6).astype('float32'), dict(ksize=2, strides=2)
run = runner('pool2d', plo.CPUPlace(), x, attrs, x[..., :2, :3])
before = run()
plo.cpp_extension.load('halving', {str(PLUGINS / "halving_kernel.cc")!r}, build_directory={os.environ["PLO_CACHE_DIR"]!r})
np.testing.assert_equal(run(), before)
print(kernels_run(run)[0][1], plo.kernels('pool2d')[0].priority)
for other, more in [(x[..., 1:], {{}}), (x, dict(paddings=1)), (x, dict(pooling_type='avg'))]:
    print(kernels_run(lambda: plo.ops.pool2d(other, **attrs, **more))[0][1] in plo.kernels('pool2d')[1:])
"""
    assert finish(start(tmp_path, code)).split() == ["halving", "10", "True", "True", "True"]


def test_cuda_sources_are_left_out_only_where_no_gpu_could_run_them(folder, monkeypatch):
    monkeypatch.setattr(_toolchain, "find_nvcc", lambda: None)
    monkeypatch.setattr(_core, "built_with_cuda", lambda: True)
    monkeypatch.setattr(_core, "gpu_count", lambda: 1)
    sources = [PLUGINS / "softplus_op.cc", PLUGINS / "maxout_op.cu"]
    with pytest.raises(plo.cpp_extension.BuildError, match="need nvcc"):
        plo.cpp_extension.load("softplus", sources)
    monkeypatch.setattr(_core, "gpu_count", lambda: 0)
    with pytest.warns(UserWarning, match="the CUDA kernels are left out"):
        assert plo.cpp_extension.load("softplus", sources).mylib__softplus([0.0]) == np.log(2)
