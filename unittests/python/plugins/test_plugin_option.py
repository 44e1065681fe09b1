"""`--plugin` of `plo ops` and `plo run`, each in a process that has loaded nothing."""

import subprocess
import sys

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import ROOT


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLO_CACHE_DIR", str(tmp_path / "cache"))
    return lambda *words: subprocess.run(
        [sys.executable, "-m", "paddle_lite_ops", *words], capture_output=True, text=True
    )


def test_a_saved_program_runs_with_its_library(command, library, tmp_path):
    plo.load_op_library(library("buggy_ops"))
    program = plo.Program()
    with plo.program_guard(program):
        y = plo.ops.buggy__double(plo.data("x", [2, 3, 4], "float64"), name="y")
    plo.save(program, "saved", y)
    x = np.arange(24.0).reshape(2, 3, 4)
    np.save("x.npy", x)
    words = "run", "saved", "--input", "x=x.npy", "--output", "."
    assert "buggy__double" in command(*words).stderr
    (tmp_path / "ops.so.1").symlink_to(library("buggy_ops"))
    assert command(*words, "--plugin", "ops.so.1").returncode == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * x)


def test_a_source_file_is_built_and_described(command):
    assert command("new-op", "fresh__op").returncode == 0
    done = command("ops", "fresh__op", "--plugin", "fresh__op/fresh__op.cc")
    assert done.stdout.startswith("fresh__op("), done.stderr


@pytest.mark.parametrize("file", ["none.so", "none.cc", ROOT / "README.md"])
def test_a_file_that_is_no_plugin_is_named_in_one_line(command, file):
    done = command("ops", "--plugin", file)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert str(file) in line
