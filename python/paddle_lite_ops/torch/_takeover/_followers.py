"""What a pending normalization takes on, as modules and as functions. Each says whether it did."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ._pending import Pending
from ._wrapped import OWN, own

_Follower = Callable[..., bool]


def _plain(name: str) -> _Follower:
    return lambda pending, inplace=False: pending.activate(name)


def _leaky(pending: Pending, negative_slope: Any = 0.01, inplace: Any = False) -> bool:
    # In place, PyTorch refuses a negative slope's gradient.
    is_usual = type(negative_slope) in (int, float) and 0 <= negative_slope < float("inf")
    return is_usual and pending.activate("leaky_relu", negative_slope)


def _gelu(pending: Pending, *, approximate: Any = "none") -> bool:
    return approximate == "none" and pending.activate("gelu")


def _of_module(name: str) -> _Follower:
    return lambda pending, module: pending.activate(name)


def _hardtanh(pending: Pending, module: Any) -> bool:
    return (module.min_val, module.max_val) == (0, 6) and pending.activate("relu6")


def _max_pool(
    pending: Pending,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> bool:
    is_usual = return_indices is False and type(ceil_mode) is bool
    return is_usual and pending.pool(kernel_size, stride, padding, dilation, ceil_mode)


def max_pool_module(pending: Pending, module: Any) -> bool:
    window = module.kernel_size, module.stride, module.padding, module.dilation
    return _max_pool(pending, *window, module.ceil_mode, module.return_indices)


_FUNCTIONS: dict[Any, _Follower] = {
    **{OWN[name]: _plain(name) for name in ("relu", "relu6", "silu", "hardswish")},
    torch.relu: lambda pending: pending.activate("relu"),
    torch.relu_: lambda pending: pending.activate("relu"),
    OWN["leaky_relu"]: _leaky,
    OWN["gelu"]: _gelu,
    OWN["max_pool2d"]: _max_pool,
}


def follow(function: Any, args: tuple[Any, ...], kwargs: Any) -> bool:
    """For a call whose first argument is pending."""
    try:
        return function in _FUNCTIONS and _FUNCTIONS[function](*args, **kwargs)
    except TypeError:
        return False


# By the forward method, so that a subclass with one of its own is not among them.
MODULES: dict[Any, _Follower] = {
    own(nn.Identity): lambda pending, module: True,
    own(nn.ReLU): _of_module("relu"),
    own(nn.SiLU): _of_module("silu"),
    own(nn.Hardswish): _of_module("hardswish"),
    own(nn.Hardtanh): _hardtanh,
    own(nn.LeakyReLU): lambda pending, module: _leaky(pending, module.negative_slope),
    own(nn.GELU): lambda pending, module: _gelu(pending, approximate=module.approximate),
}
CONVOLUTIONS = {kind: own(kind) for kind in (nn.Conv1d, nn.Conv2d, nn.Conv3d)}
