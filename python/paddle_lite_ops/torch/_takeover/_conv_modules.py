"""Who runs a convolution when it is one of PyTorch's own modules, and whether with its bias."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import conv

from .._notes import note
from . import _dense
from ._feeding import Feed, are_images
from ._lookups import find_all
from ._norm_modules import centring, may_centre
from ._pending import fewest_elements, is_ordinary, is_watched
from ._wrapped import OWN, SWITCHED, own

# Elsewhere a convolution adds its bias at no cost.
ADDS_BIAS_APART = {"cuda"}
_MEMBERS = "weight", "bias", "stride", "padding", "dilation", "groups", "padding_mode"
_KINDS = {
    kind: (f"conv{rank}d", rank + 2, own(kind, "_conv_forward"))
    for rank, kind in enumerate((nn.Conv1d, nn.Conv2d, nn.Conv3d), 1)
}


class Convolved(Feed):
    """A convolution that waits to see whether a norm takes its bias away again, with the mean."""

    def __init__(self, module: Any, input: Tensor) -> None:
        self._module, self._input = module, input

    def settle(self, convolution: Any = None) -> Any:
        module = self._module
        return module._conv_forward(self._input, *find_all(module, ("weight", "bias")))

    def before(self, norm: Any) -> Any:
        """For a module that runs next: its input, or else its own result as a Pending."""
        module, x = self._module, self._input
        if not (may_centre(norm, x.ndim) and _may_fold(module, x)):
            return self.settle()
        out, bias = module._conv_forward(x, module.weight, None), module.bias
        if (pending := centring(norm, out)) is None:
            return out + bias.to(out.dtype).view(-1, *[1] * (x.ndim - 2))
        note("a convolution's bias, before a norm")
        # So the bias has a gradient, of 0, and spoils its channel if it is not finite.
        weight, shift = pending.affine
        shift = bias * 0 if shift is None else torch.add(shift, bias.to(shift.dtype), alpha=0)
        pending.affine = weight, shift
        if norm.running_mean is not None:
            pending.offset = bias.detach().to(out.dtype)
        return pending


def convolve(module: Any, state: dict[str, Any], x: Any) -> Any:
    """Its result, which is pending if leaving its bias out would pay. `state` is its __dict__."""
    name, ndim, method = _KINDS[kind := type(module)]
    members = find_all(module, _MEMBERS)
    if not members or "_conv_forward" in state or SWITCHED.get(kind._conv_forward) is not method:
        return module.forward(x)
    weight, bias, stride, padding, dilation, groups, padding_mode = members
    if bias is not None and _would_pay(module, x):
        return Convolved(module, x)
    # Those that are marked pad by themselves, or are depthwise.
    if "_paddle_lite_ops" in state or padding_mode != "zeros":
        return module._conv_forward(x, weight, bias)
    function, out = getattr(conv.F, name), None
    if _dense.may_pay(x, weight) and x.ndim == ndim and function is OWN[name]:
        out = _dense.convolve(x, weight, bias, stride, padding, dilation, groups)
    return function(x, weight, bias, stride, padding, dilation, groups) if out is None else out


def _would_pay(module: Any, x: Any) -> bool:
    if type(x) is not Tensor or ("cuda" if x.is_cuda else "cpu") not in ADDS_BIAS_APART:
        return False
    return bool(x.numel() * module.out_channels >= fewest_elements(x) * module.in_channels)


def _may_fold(module: Any, x: Tensor) -> bool:
    if not are_images(x) or is_watched():
        return False
    weight, bias = module.weight, module.bias
    return bool(
        is_ordinary(bias)
        and (bias.shape, bias.dtype, bias.device) == (weight.shape[:1], weight.dtype, weight.device)
        and (x.ndim, x.shape[1]) == (weight.ndim, module.in_channels)
    )
