"""What is registered: ops, their declarations and their kernels."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from .. import _core

# Where kernels look for pip's cuDNN and oneDNN. The script's own folder is no place to load from.
_core.set_package_folders(
    [os.fsencode(path) for path in sys.path if str(path).endswith("-packages")]
)


@dataclass(frozen=True)
class SlotInfo:
    """An input or output. `keyword` is its name in the op's Python function."""

    name: str
    keyword: str
    doc: str
    dispensable: bool
    duplicable: bool
    intermediate: bool
    without_gradient: bool


@dataclass(frozen=True)
class AttrInfo:
    """An attribute. `type` reads like 'int' or 'list[str]'; `rules` describe its checkers."""

    name: str
    doc: str
    type: str
    default: Any
    required: bool
    rules: tuple[str, ...]


@dataclass(frozen=True)
class OpInfo:
    """An op's declaration. `autocast` is 'as_given', 'lower' or 'float32'."""

    type: str
    doc: str
    inputs: tuple[SlotInfo, ...]
    outputs: tuple[SlotInfo, ...]
    attrs: tuple[AttrInfo, ...]
    has_gradient: bool
    autocast: str
    autotunes: bool


class Kernel(str):
    """A kernel's name, which also knows its `device` ('CPU' or 'CUDA') and `priority`."""

    __slots__ = ("device", "priority")
    device: str
    priority: int

    @property
    def name(self) -> str:
        return str(self)


def require_text(value: object, label: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{label} must be a string, got {value!r}")
    return value


def list_ops() -> list[str]:
    """The types of all registered ops, sorted."""
    return _core.list_ops()


def op_info(type: str) -> OpInfo:
    """The declaration of an op."""
    described = _core.describe_op(require_text(type, "op_info: type"))
    for side in ("inputs", "outputs"):
        described[side] = tuple(
            SlotInfo(*(slot[field.name] for field in fields(SlotInfo)))
            for slot in described[side]
            if not slot["private"]
        )
    described["attrs"] = tuple(AttrInfo(**attr) for attr in described["attrs"])
    return OpInfo(type=type, **described)


def kernels(type: str) -> list[Kernel]:
    """An op's kernels, in the order in which they are asked."""
    found = []
    for name, device, priority in _core.list_kernels(require_text(type, "kernels: type")):
        kernel = Kernel(name)
        kernel.device, kernel.priority = device, priority
        found.append(kernel)
    return found


class _Forcing(threading.local):
    blocks = 0  # Of use_kernel, that this thread is within.


forcing = _Forcing()


@contextmanager
def use_kernel(name: str, op: str | None = None) -> Iterator[None]:
    """Forces the kernel of this name, on this thread, in one op or in all that have one.

    An unknown name is a ValueError. If the kernel declines, the run raises NotImplementedError.
    """
    _core.push_kernel(
        require_text(name, "use_kernel: name"),
        "" if op is None else require_text(op, "use_kernel: op"),
    )
    forcing.blocks += 1
    try:
        yield
    finally:
        forcing.blocks -= 1
        _core.pop_kernel()


# By path, in the order of loading. Each stays open, so that check_op's process can load it even
# after the file is deleted or replaced.
loaded_libraries: dict[str, int] = {}


def load_op_library(path: str | os.PathLike[str]) -> list[str]:
    """Loads a shared library of ops and kernels: all of it or, with an exception, none.

    Returns the types of its ops, which are then in `ops`.
    """
    types = _core.load_op_library(os.fsencode(path))
    if (absolute := os.path.abspath(os.fsdecode(path))) not in loaded_libraries:
        loaded_libraries[absolute] = os.open(absolute, os.O_RDONLY)
    return types
