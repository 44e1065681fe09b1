"""Builds and loads ops and kernels from C++ and CUDA sources."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from . import _core, ops
from ._build import _build_cache, _toolchain
from ._build._toolchain import BuildError
from ._graph._program import as_list
from ._registry._registry import load_op_library, require_text

__all__ = ["BuildError", "load"]

_Path = str | os.PathLike[str]
_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")


def _checked_sources(sources: object) -> list[Path]:
    listed = as_list(sources)
    if not listed or not all(isinstance(source, str | os.PathLike) for source in listed):
        raise TypeError(f"load: sources must be one or more paths, got {sources!r}")
    paths = list(dict.fromkeys(Path(source).resolve() for source in listed))
    for path in paths:
        if path.suffix not in _SUFFIXES:
            raise ValueError(
                f"load: a source must end in one of {', '.join(_SUFFIXES)}, got {str(path)!r}"
            )
        if not path.is_file():
            raise FileNotFoundError(f"load: there is no source file {str(path)!r}")
    return paths


def _flags(name: str, given: object) -> list[str]:
    if not isinstance(given, list | tuple | None):
        raise TypeError(f"load: {name} must be a list, got {given!r}")
    return [os.fspath(flag) for flag in given or ()]


def _nvcc_for(sources: list[Path]) -> tuple[str | None, list[Path]]:
    """Where no GPU could run it, CUDA code that cannot be compiled is left out."""
    rest = [source for source in sources if source.suffix != ".cu"]
    needs_nvcc = rest != sources or any(map(_toolchain.has_bodies, rest))
    if not needs_nvcc or (rest and not _core.built_with_cuda()):
        return None, rest
    if nvcc := _toolchain.find_nvcc():
        return nvcc, sources
    if _core.gpu_count() or not rest:
        raise BuildError("the CUDA kernels need nvcc: put it on the PATH, or set CUDA_HOME")
    warnings.warn("there is no nvcc and no GPU, so the CUDA kernels are left out", stacklevel=3)
    return None, rest


def load(
    name: str,
    sources: Sequence[_Path] | _Path,
    extra_cxx_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[_Path] | None = None,
    build_directory: _Path | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Compiles the sources against this package, unless that is cached, and loads their ops.

    Args:
        name: Names the library in the cache.
        sources: .cc and .cu files that include paddle_lite_ops/op.h.
        extra_cxx_cflags: For the C++ compiler, which is CXX or else c++.
        extra_cuda_cflags: For nvcc.
        extra_ldflags: For the C++ compiler when it links.
        extra_include_paths: For both compilers.
        build_directory: The cache; by default PLO_CACHE_DIR, else ~/.cache/paddle_lite_ops.
        verbose: Print the commands and the compilers' warnings.

    Returns:
        A module with the library's ops, which are in `ops` too. Its `__file__` is the library.
    """
    if not re.fullmatch(r"\w[\w.-]{0,99}", require_text(name, "load: name")):
        raise ValueError(f"load: name must be made of letters, digits and '_.-', got {name!r}")
    nvcc, paths = _nvcc_for(_checked_sources(sources))
    includes = [
        f"-I{os.path.abspath(path)}" for path in _flags("extra_include_paths", extra_include_paths)
    ]
    toolchain = _toolchain.Toolchain.make(
        nvcc,
        includes + _flags("extra_cxx_cflags", extra_cxx_cflags),
        includes + _flags("extra_cuda_cflags", extra_cuda_cflags),
        _flags("extra_ldflags", extra_ldflags),
    )
    root = _build_cache.default_folder() if build_directory is None else Path(build_directory)
    library = _build_cache.library_for(name, paths, toolchain, root, verbose)
    module = ModuleType(name)
    module.__file__ = str(library)
    for type in load_op_library(library):
        setattr(module, type, getattr(ops, type))
    return module
