"""Whether a tensor's elements are in memory, which its shape and strides do not tell."""

import sys
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._C import _has_storage, _storage_Use_Count
from torch.nn import Parameter

from ._memory import TORCH

ORDINARY_TYPES = Tensor, Parameter
_lies_in_memory = TORCH.lies_in_memory


def _references_to_a_storage() -> int:
    """When only its tensor and a variable have it. Versions of Python and of PyTorch differ."""
    tensor = torch.empty(1, device="cpu")
    storage = tensor.untyped_storage()
    return sys.getrefcount(storage)


_REFERENCES = _references_to_a_storage()


class MissingMemory(ValueError):
    """PyTorch's own operators may crash on such a tensor, so they are never offered the call."""


def intercepts_operators(tensor: Tensor) -> bool:
    kind = type(tensor)
    return kind is not Tensor and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


def is_plain(tensor: Tensor) -> bool:
    """Whether it is a strided array whose elements are all in its own storage."""
    return (type(tensor) is Tensor or not intercepts_operators(tensor)) and _lies_in_memory(tensor)


def can_be_reused(tensor: Tensor) -> bool:
    """Whether a tensor that one variable holds could pass for a new one, with other values.

    Work on a GPU's other streams holds no reference, and may read pinned memory too.
    """
    if not tensor.is_cpu or tensor.requires_grad or vars(tensor) or weakref.getweakrefcount(tensor):
        return False
    storage = tensor.untyped_storage()
    return bool(
        tensor._use_count() == 1
        # The storage's object counts too.
        and _storage_Use_Count(storage._cdata) == 2
        and sys.getrefcount(storage) == _REFERENCES
        and storage.resizable()
        and storage.nbytes() == tensor.nbytes
        and not (storage.is_shared() or tensor.is_pinned())
        and tensor.is_inference() == torch.is_inference_mode_enabled()
    )


def bytes_missing(tensor: Tensor) -> int:
    """How far its elements reach beyond its storage, which FSDP, for one, resizes to 0.

    A tensor that only stands for others misses none: theirs are checked where they reach a kernel.
    """
    if is_plain(tensor) or intercepts_operators(tensor) or not _has_storage(tensor):
        return 0
    if tensor.is_nested or tensor.numel() == 0 or tensor._is_zerotensor():
        return 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed: int = (tensor.storage_offset() + last + 1) * tensor.itemsize
    held: int = tensor.untyped_storage().nbytes()
    return max(needed - held, 0)


def require_memory(tensor: Tensor, name: str) -> None:
    if missing := bytes_missing(tensor):
        held = tensor.untyped_storage().nbytes()
        raise MissingMemory(
            f"{name} must have memory for its elements, {held + missing} bytes, got a tensor whose "
            + (f"storage has {held}" if held else "storage is empty")
        )


def require_memory_of_all(values: Iterable[Any], name: str) -> None:
    """Passes over what is neither a tensor nor a list of them."""
    for value in values:
        if type(value) in ORDINARY_TYPES and _lies_in_memory(value):
            continue
        if isinstance(value, Tensor):
            require_memory(value, name)
        elif type(value) is list:
            require_memory_of_all(value, name)
