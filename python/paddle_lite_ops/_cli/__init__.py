"""The `plo` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__, _core, cpp_extension
from .._build import _scaffold, _toolchain
from .._registry import _op_docs
from .._registry._registry import kernels, list_ops, load_op_library, op_info
from . import _run_command

_PATHS = {"include": _toolchain.INCLUDE, "lib": _toolchain.LIBRARIES, "cmake": _toolchain.CMAKE}


def _info(arguments: argparse.Namespace) -> None:
    if arguments.path is not None:
        print(_PATHS[arguments.path])
        return
    try:
        _core.Context(0, 0, None, None)
        gpus = ", ".join(_core.gpu_name(gpu) for gpu in range(_core.gpu_count()))
    except RuntimeError as error:
        gpus = str(error)
    rows = {
        "version": __version__,
        "package": os.path.dirname(os.path.dirname(__file__)),
        **_PATHS,
        "CPU kernels": _core.cpu_isa(),
        "CPU threads": _core.get_num_threads(),
        "CUDA build": "yes" if _core.built_with_cuda() else "no",
        "GPUs": gpus,
        "ops": len(list_ops()),
    }
    for label, value in rows.items():
        print(f"{label:<13}{value}")


def _ops(arguments: argparse.Namespace) -> None:
    if arguments.type is None:
        width = max(map(len, list_ops()))
        for type in list_ops():
            summary = op_info(type).doc.split("\n")[0].split(". ")[0].removesuffix(".")
            print(f"{type:<{width}}  {summary}")
        return
    info = op_info(arguments.type)
    print(
        f"{info.type}{_op_docs.signature(info)}\n\n{_op_docs.docstring(info)}\n\nKernels, in order:"
    )
    for device in ("CPU", "CUDA"):
        names = [kernel for kernel in kernels(info.type) if kernel.device == device]
        print(f"    {device}: {', '.join(names) or 'none'}")


def _new_op(arguments: argparse.Namespace) -> None:
    test = _scaffold.new_op(arguments.name)
    print(*sorted(test.parent.iterdir()), sep="\n")
    print(f"\nTo build and test it: python {test}")


def _load_plugins(paths: Sequence[Path]) -> None:
    libraries = [path for path in paths if ".so" in path.suffixes]
    for path in libraries:
        load_op_library(path.absolute())
    if sources := [path for path in paths if path not in libraries]:
        cpp_extension.load("plugin", sources)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="plo", description="paddle_lite_ops")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    info = commands.add_parser("info", help="show the build, its paths and the devices")
    info.add_argument("--path", choices=list(_PATHS), help="print only that folder")
    info.set_defaults(run=_info)
    new_op = commands.add_parser("new-op", help="write a folder with a working op to start from")
    new_op.add_argument("name", metavar="NAME")
    new_op.set_defaults(run=_new_op)
    ops = commands.add_parser("ops", help="list the ops, or describe one")
    ops.add_argument("type", nargs="?", metavar="TYPE")
    ops.set_defaults(run=_ops)
    run = commands.add_parser("run", help="run an ONNX model or a saved program")
    _run_command.add_arguments(run)
    run.set_defaults(run=_run_command.run_command)
    parser.set_defaults(plugin=[])
    for command in (ops, run):
        command.add_argument(
            "--plugin",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="a .so library of ops, or a source file of one; once for each file",
        )
    arguments = parser.parse_args(argv)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `plo ops | head` ends quietly.
    try:
        _load_plugins(arguments.plugin)
        arguments.run(arguments)
    except (ValueError, TypeError, RuntimeError, OSError, MemoryError, ImportError) as error:
        print(
            "plo:", *map(str.strip, (str(error) or "out of memory").splitlines()), file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
