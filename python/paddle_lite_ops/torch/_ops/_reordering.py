"""Copies between the two memory orders, which PyTorch makes at a fraction of memory's speed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._memory import FORMATS, dense
from ._call import Call

_FEWEST_ELEMENTS = 1 << 16


@cache
def _copying(ndim: int, last: bool) -> Callable[..., Any]:
    if last:
        return Call("transpose", {"axis": [0, *range(2, ndim), 1]}, ["X"], [("Out", 0)]).run
    return Call("contiguous", {}, ["X"], [("Out", 0)]).run


def _from_other_order(tensor: Tensor, last: bool) -> Tensor:
    (out,) = _copying(tensor.ndim, last)((tensor,), False, -1)
    return out.movedim(-1, 1) if last else out


def for_kernel(tensor: Tensor, last: bool) -> Tensor:
    """As `dense`, for a plain tensor whose copy autograd need not see."""
    if (order := FORMATS.get(tensor.ndim)) is not None:
        wanted, other = (order, torch.contiguous_format)[:: 1 if last else -1]
        if tensor.is_contiguous(memory_format=wanted):
            return tensor
        if tensor.numel() >= _FEWEST_ELEMENTS and tensor.is_contiguous(memory_format=other):
            return _from_other_order(tensor, last)
    return dense(tensor, last)


class _RowMajor(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return _from_other_order(dense(tensor, True), False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


# For an admitted, channels-last tensor in eager mode. Function.apply's own work is for torch.func.
to_row_major: Callable[[Tensor], Tensor] = super(torch.autograd.Function, _RowMajor).apply
