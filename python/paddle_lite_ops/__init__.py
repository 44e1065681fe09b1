"""A small operator framework with fast, exact and deterministic pooling."""

import importlib as _importlib
import typing as _typing

from . import conventions, cpp_extension, layers, ops, optimizer, testing
from ._graph._parameters import append_backward, create_parameter
from ._graph._passes import for_inference, fuse_norms, mixed_precision
from ._graph._program import (
    Program,
    Variable,
    data,
    default_main_program,
    default_startup_program,
    gradients,
    program_guard,
)
from ._graph._saving import load, save
from ._place import CPUPlace, CUDAPlace
from ._registry._registry import kernels, list_ops, load_op_library, op_info, use_kernel
from ._runtime._executor import Executor, empty_cache, get_num_threads, set_flags, set_num_threads
from ._runtime._scope import Scope, global_scope
from ._runtime._tensor import Tensor

if _typing.TYPE_CHECKING:
    from . import onnx as onnx
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # Each loads a package that is optional, so it waits for its first use.
        if name in ("onnx", "torch"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Executor",
    "Program",
    "Scope",
    "Tensor",
    "Variable",
    "append_backward",
    "conventions",
    "cpp_extension",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "empty_cache",
    "for_inference",
    "fuse_norms",
    "get_num_threads",
    "global_scope",
    "gradients",
    "kernels",
    "layers",
    "list_ops",
    "load",
    "load_op_library",
    "mixed_precision",
    "op_info",
    "ops",
    "optimizer",
    "program_guard",
    "save",
    "set_flags",
    "set_num_threads",
    "testing",
    "use_kernel",
]
