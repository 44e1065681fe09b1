"""Casts, as PyTorch's own operators make them under torch.autocast."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


def autocast_dtype(device: Any) -> Any:
    """The lower precision, or None if autocast is off on that device."""
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return None


def cast(tensor: Tensor, dtype: Any) -> Tensor:
    """Autocast leaves float64 and the integers alone."""
    return tensor.to(dtype) if tensor.dtype in _CASTABLE else tensor


def widened_on_cpu(tensor: Tensor) -> Tensor:
    """For the pooling functions that PyTorch's CPU autocast runs in float32."""
    if tensor.is_cpu and torch.is_autocast_enabled("cpu"):
        return cast(tensor, torch.float32)
    return tensor


@cache
def _has_rule(operator: str, device_type: str) -> bool:
    name, key = f"aten::{operator}", f"Autocast{device_type.upper()}"
    return hasattr(torch.ops.aten, operator) and bool(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


def widens(operator: str, device: Any) -> bool:
    """For an operator of ATen that some versions' autocast runs in float32 on some devices."""
    return autocast_dtype(device) is not None and _has_rule(operator, device.type)


def widened_for(operator: str, tensor: Tensor) -> Tensor:
    return cast(tensor, torch.float32) if widens(operator, tensor.device) else tensor
