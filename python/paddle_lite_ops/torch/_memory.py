"""How PyTorch's tensors lie in memory, and how the extension reaches them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# What torch.compile's own code allocates with: unlike torch.empty they skip the dispatcher, and do
# not fill the memory in deterministic mode.
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda

from .. import _core

FLOATS = frozenset([torch.float32, torch.float64, torch.float16, torch.bfloat16])
NUMBERS = FLOATS | {torch.int8, torch.uint8, torch.int32, torch.int64}
DTYPE_NAMES = {dtype: str(dtype).removeprefix("torch.") for dtype in NUMBERS | {torch.bool}}
DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()}

TORCH = _core.TorchLibrary(
    Tensor.__dlpack_c_exchange_api__,
    DTYPES,
    _empty_strided_cpu,
    _empty_strided_cuda,
    # Unlike torch.cuda.set_device, going back makes no context on a GPU that has none.
    torch.cuda._exchange_device,
    torch.cuda._maybe_exchange_device,
)

FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


class Outline(NamedTuple):
    """A tensor without its data. The sizes may be symbolic."""

    shape: Sequence[int]
    dtype: Any
    channels_last: bool

    def to_core(self) -> _core.Outline:
        return _core.Outline(self.shape, DTYPE_NAMES[self.dtype], self.channels_last)

    def empty(self, device: Any) -> Tensor:
        order = list(range(len(self.shape)))
        if self.channels_last:
            order.append(order.pop(1))
        return torch.empty_permuted(self.shape, order, dtype=self.dtype, device=device)


def outline_of(tensor: Tensor) -> Outline:
    return Outline(tuple(tensor.shape), tensor.dtype, is_channels_last(tensor))


def is_channels_last(tensor: Tensor) -> bool:
    """Whether PyTorch's own operators would see it so; a slice of such a tensor is one too."""
    strides = tensor.stride()
    if len(strides) < 3 or strides[1] > strides[-1] or strides[1] == 0:
        return False
    shape = tensor.shape
    extent = strides[1] * shape[1]
    for axis in range(len(strides) - 1, 1, -1):
        if strides[axis] < extent:
            return False
        extent = strides[axis] * shape[axis]
    # With one element to a sample nothing tells the orders apart, and row-major is the default.
    return bool(strides[0] >= extent and extent != strides[1] and tensor.numel() != 0)


def dense(tensor: Tensor, channels_last: bool) -> Tensor:
    """The tensor in that order, by a copy if need be."""
    if not channels_last:
        return tensor.contiguous()
    if (memory_format := FORMATS.get(tensor.ndim)) is not None:
        return tensor.contiguous(memory_format=memory_format)
    moved = tensor.movedim(1, -1)
    if moved.is_contiguous():
        return tensor
    return Outline(tensor.shape, tensor.dtype, True).empty(tensor.device).copy_(tensor)
