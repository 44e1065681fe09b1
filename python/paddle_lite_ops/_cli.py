"""The `plo` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from . import __version__, _core, _op_docs
from ._registry import kernels, list_ops, op_info


def _info(_arguments: argparse.Namespace) -> None:
    try:
        _core.Context(0, 0, None, None)
        gpus = ", ".join(_core.gpu_name(gpu) for gpu in range(_core.gpu_count()))
    except RuntimeError as error:
        gpus = str(error)
    rows = {
        "version": __version__,
        "package": os.path.dirname(__file__),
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


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="plo", description="paddle_lite_ops")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show the build and the devices").set_defaults(run=_info)
    ops = commands.add_parser("ops", help="list the ops, or describe one")
    ops.add_argument("type", nargs="?", metavar="TYPE")
    ops.set_defaults(run=_ops)
    arguments = parser.parse_args(argv)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `plo ops | head` ends quietly.
    try:
        arguments.run(arguments)
    except (ValueError, RuntimeError) as error:
        print(f"plo: {error}", file=sys.stderr)
        return 1
    return 0
