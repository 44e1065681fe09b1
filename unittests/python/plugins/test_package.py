"""What is installed for C++: headers, the CMake package and `plo new-op`."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT
from paddle_lite_ops import _core
from paddle_lite_ops._build import _toolchain

EXAMPLES = ROOT / "docs/examples"
PLO = [sys.executable, "-m", "paddle_lite_ops"]


def run(folder, *command, status=0):
    result = subprocess.run(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def build(folder, source, *options):
    run(folder, "cmake", "-GNinja", "-S", source, "-B", "build", *options)
    run(folder, "cmake", "--build", "build")


def find_option(folder):
    return "-Dpaddle_lite_ops_DIR=" + run(folder, *PLO, "info", "--path", "cmake").strip()


def test_a_new_op_passes_its_test_as_generated(tmp_path):
    assert run(tmp_path, *PLO, "new-op", "gate").endswith("python gate/test_gate.py\n")
    (source,) = (
        path for path in (tmp_path / "gate").iterdir() if path.suffix not in (".py", ".txt")
    )
    assert len(source.read_text().splitlines()) <= 45
    printed = run(tmp_path, sys.executable, "gate/test_gate.py")
    assert "Ran 3 tests" in printed
    assert "checked mylib__gate_grad by reference on CPUPlace()" in printed
    assert ("checked mylib__gate_grad by generic on CUDAPlace(0)" in printed) == bool(
        _core.gpu_count()
    )


def test_a_new_op_builds_with_cmake(tmp_path):
    run(tmp_path, *PLO, "new-op", "gate")
    build(tmp_path, "gate", find_option(tmp_path))
    code = "import paddle_lite_ops as p; p.load_op_library('build/libgate_ops.so'); print(*p.testing.check_op('mylib__gate', [[1.0, -2.0]]))"
    printed = run(tmp_path, sys.executable, "-c", code)
    assert "gate_grad by reference" in printed
    assert ("gate_grad by generic" in printed) == bool(_core.gpu_count())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MyOp", "snake_case"),
        ("../op", "snake_case"),
        ("lambda", "no keyword"),
        ("mine", "exists already"),
    ],
)
def test_new_op_refuses_and_writes_nothing(tmp_path, name, message):
    (tmp_path / "mine").mkdir()
    assert message in run(tmp_path, *PLO, "new-op", name, status=1)
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


def test_a_cpp_program_runs_through_find_package_without_python(tmp_path):
    # The package can be moved, and the folder that holds it is an ordinary prefix.
    for folder in (_toolchain.INCLUDE, _toolchain.LIBRARIES):
        shutil.copytree(folder, tmp_path / "prefix/paddle_lite_ops" / folder.name)
    build(tmp_path, EXAMPLES / "program", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    assert run(tmp_path, "build/program").splitlines() == [
        "0.693147 2.12693 ",
        "0 0 0 0 0 0.5 0 0.880797 ",
    ]
    assert "python" not in run(tmp_path, "ldd", "build/program").replace(str(tmp_path), "")


def test_info_prints_the_paths(tmp_path):
    paths = dict(re.findall(r"(?m)^(include|lib|cmake) +(.*)", run(tmp_path, *PLO, "info")))
    files = {
        "include": "math/pooling.h",
        "lib": "libplo_math.so",
        "cmake": "paddle_lite_opsConfig.cmake",
    }
    assert all(Path(paths[label], file).is_file() for label, file in files.items())


def test_the_abi_version_follows_the_headers():
    """If this fails, raise kAbiVersion in registration.h, and put the new pair here."""
    code = "".join(path.read_text() for path in sorted(_toolchain.INCLUDE.rglob("*.*h")))
    digest = hashlib.sha256(re.sub(r"//.*|\s", "", code).encode()).hexdigest()[:12]
    assert (re.search(r"kAbiVersion = (\d+)", code)[1], digest) == ("3", "4e423b4bb859")


def test_the_tutorial_shows_the_tested_code():
    sources = [
        path.read_text()
        for path in EXAMPLES.rglob("*")
        if path.suffix in (".h", ".cc", ".cu", ".txt")
    ]
    blocks = re.findall(
        r"(?s)```(?:cpp|cmake)\n(.*?)```", (EXAMPLES.parent / "tutorial.md").read_text()
    )
    assert len(blocks) >= 4
    assert [block for block in blocks if not any(block in source for source in sources)] == []
