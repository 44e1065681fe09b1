"""Which tensors our operators take."""

import sys
from collections.abc import Collection
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.compiler import is_exporting

from .. import _core
from ._storage import intercepts_operators, is_plain, require_memory


class Refusal(Exception):
    """A call that only PyTorch can serve. Its text follows "cannot take"."""


@cache
def has_gpu() -> bool:
    return _core.gpu_count() > 0


def admit(tensor: Any, name: str, dtypes: Collection[Any]) -> bool:
    """Raises a Refusal unless our operators take the tensor, here and now.

    Returns whether it is plain.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(tensor).__name__}")
    if not tensor.is_cpu and not (tensor.is_cuda and has_gpu()):
        reason = ", for want of CUDA in this build or machine" if tensor.is_cuda else ""
        raise Refusal(f"a tensor on the device {tensor.device.type}{reason}")
    if tensor.dtype not in dtypes:
        raise Refusal(
            "a quantized tensor" if tensor.is_quantized else f"a tensor of {tensor.dtype}"
        )
    if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
        raise Refusal("a tensor under torch.func or forward-mode differentiation")
    if _is_tracing() or (is_exporting() and exports_onnx()):
        raise Refusal("a tensor that is traced for TorchScript or ONNX")
    if is_plain(tensor):
        return True
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Refusal("a nested tensor" if tensor.is_nested else f"the layout {tensor.layout}")
    if intercepts_operators(tensor) and not isinstance(tensor, FakeTensor | FunctionalTensor):
        raise Refusal(f"a {type(tensor).__name__}")
    require_memory(tensor, name)
    return False


def exports_onnx() -> bool:
    return "torch.onnx" in sys.modules and bool(torch.onnx.is_in_onnx_export())
