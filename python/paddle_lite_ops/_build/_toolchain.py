"""Where the package's headers and libraries are, and the commands that build against them."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import _core

INCLUDE = Path(__file__).parent.with_name("include")
LIBRARIES = Path(__file__).parent.with_name("lib")
CMAKE = LIBRARIES / "cmake/paddle_lite_ops"


# For sources with kernels of one body. cmake/Bodies.cmake has the same flags, and their reasons.
_LOOP_FLAGS = ["-fno-math-errno", "-ffp-contract=off", "-fopenmp-simd", "-DPLO_OMP_SIMD", "-fno-trapping-math"]
_CUDA_PASS = ["-x", "cu", "-DPLO_CUDA_PASS", "-diag-suppress=177"]


class BuildError(RuntimeError):
    """A compiler or the linker failed. The message holds its own words."""


def has_bodies(source: Path) -> bool:
    """Whether it is compiled a second time, by nvcc, for its kernels of one body."""
    return source.suffix != ".cu" and b"REGISTER_OP_KERNELS" in source.read_bytes()


def find_nvcc() -> str | None:
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    candidates = [
        os.environ.get("CUDACXX"),
        "nvcc",
        *(f"{root}/bin/nvcc" for root in roots if root),
    ]
    return next(filter(None, map(shutil.which, filter(None, candidates))), None)


def find_cxx() -> list[str]:
    name, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if (path := shutil.which(name)) is None:
        raise BuildError(f"there is no C++ compiler {name!r}: install g++ 12 or newer, or set CXX")
    return [path, *options]


def _architectures() -> list[str]:
    """This machine's GPUs; without one, the oldest that the package supports."""
    names = map(_core.gpu_name, range(_core.gpu_count()))
    numbers = sorted({name.rpartition("sm_")[2].rstrip(")") for name in names}) or ["75"]
    return [f"-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]" for n in numbers]


def _toolkit_flags(nvcc: str) -> tuple[list[str], list[str]]:
    """What a C++ compiler needs to find CUDA's headers, and its libraries.

    nvcc is asked, as its own path says little: it may be a script, or in a distribution's /usr/bin.
    """
    report = run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], False)
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", report))
    # With -isystem, /usr/include would come before the C++ headers that wrap it. -I ignores it.
    includes, libraries = (
        [flag for flag in shlex.split(settings.get(name, "")) if flag.startswith(prefix)]
        for name, prefix in (("INCLUDES", "-I"), ("LIBRARIES", "-L"))
    )
    # NVIDIA's wheels keep in lib what their nvcc looks for in lib64.
    return includes, libraries + [flag[:-2] for flag in libraries if flag.endswith("/lib64")]


@dataclass(frozen=True)
class Toolchain:
    """Commands that lack only their files."""

    cxx: list[str]
    nvcc: list[str] | None
    link: list[str]
    libraries: list[str]

    @staticmethod
    def make(
        nvcc: str | None,
        cxx_flags: Sequence[str],
        cuda_flags: Sequence[str],
        link_flags: Sequence[str],
    ) -> "Toolchain":
        cxx, common = find_cxx(), ["-std=c++20", "-O2", "-isystem", str(INCLUDE)]
        host = ["-fPIC", "-fvisibility=hidden"]
        libraries = [f"-L{LIBRARIES}", "-lpaddle_lite_ops", "-lplo_math", *link_flags]
        command, link = None, [*cxx, "-shared", "-Wl,--no-undefined"]
        if nvcc is not None:
            cuda = ["--expt-relaxed-constexpr", "--extended-lambda", f"-Xcompiler={','.join(host)}"]
            chosen = any(
                flag.startswith(("-arch", "-gencode", "--gpu-arch", "--generate-code"))
                for flag in cuda_flags
            )
            command = [nvcc, *common, *cuda, *([] if chosen else _architectures()), *cuda_flags]
            includes, folders = _toolkit_flags(nvcc)
            common += includes
            libraries += [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
        # The linker must hear of these too.
        link += [
            flag for flag in cxx_flags if flag.startswith(("-fopenmp", "-fsanitize", "-pthread"))
        ]
        return Toolchain([*cxx, *common, *host, *cxx_flags], command, link, libraries)

    def identity(self) -> list[object]:
        """Changes with the flags, and when a compiler is replaced."""
        programs = [os.stat(command[0]) for command in (self.cxx, self.nvcc) if command]
        paths = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")]
        return [repr(self), paths, [(status.st_size, status.st_mtime_ns) for status in programs]]

    def compile_commands(self, source: Path) -> list[list[str]]:
        """One for each object file, without the options that name what it writes."""
        if not has_bodies(source):
            compiler = self.nvcc if source.suffix == ".cu" and self.nvcc else self.cxx
            return [[*compiler, "-c", str(source)]]
        on_gpu = [[*self.nvcc, *_CUDA_PASS, "-c", str(source)]] if self.nvcc else []
        return [[*self.cxx, *_LOOP_FLAGS, "-c", str(source)], *on_gpu]

    def link_command(self, objects: Sequence[Path], library: Path, in_two_passes: bool) -> list[str]:
        """Both passes over a source define its other functions."""
        twice = ["-Wl,--allow-multiple-definition"] if in_two_passes else []
        return [*self.link, *twice, *map(str, objects), "-o", str(library), *self.libraries]


def run(command: list[str], verbose: bool) -> str:
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    report = f"{shlex.join(command)}\n{result.stdout}".rstrip()
    if result.returncode != 0:
        raise BuildError(f"this command failed:\n{report}")
    if verbose:
        print(report)
    return result.stdout
