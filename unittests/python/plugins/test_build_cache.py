"""The bound on the cache of plugin builds, and finding the CUDA toolkit."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_lite_ops as plo
from paddle_lite_ops import _core
from paddle_lite_ops._build import _build_cache, _cache_space, _toolchain

# Builds the libraries named, of 400 KB each, then waits for its input to end.
BUILD = """
import pathlib, sys
from paddle_lite_ops._build import _build_cache, _toolchain
for name in sys.argv[1:]:
    toolchain = _toolchain.Toolchain.make(None, [], [], [])
    print(_build_cache.library_for(name, [pathlib.Path('big.cc')], toolchain, pathlib.Path('.'), False).stat().st_size, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """With room for two of those libraries. It holds the user's own files too."""
    monkeypatch.setenv("PLO_CACHE_MB", "1")
    monkeypatch.chdir(tmp_path)
    Path("big.cc").write_text('#include "fill.h"\n[[gnu::used]] char big[400000] = {FILL};')
    Path("fill.h").write_text("#define FILL 1")
    return tmp_path


def start(*names):
    command = [sys.executable, "-c", BUILD, *names]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def finish(process):
    process.communicate(timeout=120)
    assert process.returncode == 0


def built(cache):
    return sorted(library.parent.name.split("-")[0] for library in cache.glob("*-*/*.so"))


def test_the_build_used_longest_ago_goes_first(cache):
    (cache / "mine").mkdir()
    own = [cache / "mine/lock", cache / "mine" / ("0" * 20 + ".so")]
    for file in own:
        file.write_bytes(bytes(1 << 20))
    finish(start("a", "b", "a"))
    finish(start("c"))
    assert built(cache) == ["a", "c"]
    assert not list(cache.glob("b-*"))
    assert [file.stat().st_size for file in own] == [1 << 20] * 2


def test_builds_for_edited_headers_count_too(cache):
    for fill in (1, 2, 3):
        Path("fill.h").write_text(f"#define FILL {fill}")
        finish(start("a"))
    assert built(cache) == ["a", "a"]


def test_what_is_in_use_or_being_built_stays(cache):
    finish(start("idle"))
    user = start("used")
    assert user.stdout.readline()
    folder = cache / f"new-{'0' * 20}"
    with _cache_space.building_in(folder):
        (folder / "tmp1234").mkdir()
        _cache_space.trim(cache, 0)
        assert (built(cache), (folder / "tmp1234").exists()) == (["used"], True)
    finish(user)
    _cache_space.trim(cache, 0)
    assert sorted(os.listdir(cache)) == ["big.cc", "fill.h"]


def test_builds_survive_a_process_that_trims_without_pause(cache):
    builders = [start(*names) for names in ("abc", "cba")]
    for builder in builders:
        builder.stdin.close()
    while any(builder.poll() is None for builder in builders):
        _cache_space.trim(cache, 0)
    for builder in builders:
        with builder.stdout:
            assert (builder.returncode, len(builder.stdout.readlines())) == (0, 3)


def test_a_bad_bound_is_refused(cache, monkeypatch):
    monkeypatch.setenv("PLO_CACHE_MB", "1G")
    with pytest.raises(ValueError, match=r"PLO_CACHE_MB must be a whole number .*, got '1G'"):
        plo.cpp_extension.load("a", "big.cc", build_directory=cache)


@pytest.mark.parametrize("with_system_headers", [False, True])
def test_nvcc_may_lie_outside_its_toolkit(tmp_path, with_system_headers):
    """As a distribution's does, beside /usr/include, which it may name as the place of its own."""
    real = _toolchain.find_nvcc()
    if real is None or not _core.built_with_cuda():
        pytest.skip("there is no nvcc")
    (tmp_path / "bin").mkdir()
    (tmp_path / "include").symlink_to("/usr/include")
    nvcc, host, device = tmp_path / "bin/nvcc", tmp_path / "host.cc", tmp_path / "device.cu"
    setting = "export INCLUDES=-I/usr/include" * with_system_headers
    nvcc.write_text(f'#!/bin/sh\n{setting}\nexec {shlex.quote(real)} "$@"\n')
    nvcc.chmod(0o755)
    host.write_text(
        "#include <cstdlib>\n#include <cuda_runtime_api.h>\n"
        "int Status() { return std::abs(cudaGetLastError()); }"
    )
    device.write_text("__global__ void Nothing() {}")
    toolchain = _toolchain.Toolchain.make(str(nvcc), [], [], [])
    library = _build_cache.library_for("ops", [host, device], toolchain, tmp_path, False)
    assert b"Nothing" in library.read_bytes()
