"""What is known of a norm when it is one of PyTorch's own modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .._notes import note
from .._serving import ORIGINALS
from .._signatures import remember, signature
from . import _dense
from ._feeding import Feed, are_images
from ._pending import (
    SMALL,
    Pending,
    fewest_elements,
    fewest_for_batch_norm,
    is_ordinary,
    is_watched,
    plan,
)

BATCH_NORM = _BatchNorm.forward
_GLOBALS, _FUNCTION = BATCH_NORM.__globals__, ORIGINALS["batch_norm"]
# Elsewhere a convolution adds its bias at no cost.
ADDS_BIAS_APART = {"cuda"}
_RANKS = {nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}
_INSTANCE_RANKS = {nn.InstanceNorm2d: 4, nn.InstanceNorm3d: 5}
_AFFINE, _RUNNING = ["weight", "bias"], ["running_mean", "running_var", "num_batches_tracked"]
_TENSORS = frozenset(_AFFINE + _RUNNING)
_known: dict[Any, Any] = {}


def _plan(module: Any, x: Tensor) -> Pending | None:
    """If it is as usual, and our kernel can move all its buffers."""
    affine, running = module._parameters, module._buffers
    if list(affine) != _AFFINE or list(running) != _RUNNING:
        return None
    *statistics, count = running.values()
    if not is_ordinary(count) or (count.ndim, count.dtype, count.device) != (
        0,
        torch.int64,
        x.device,
    ):
        return None
    arguments = x, *statistics, *affine.values(), module.training, module.momentum, module.eps
    found = plan("batch_norm", arguments, {})
    return found if isinstance(found, Pending) and found.traits.is_ready else None


def _is_usual(module: Any, x: Any) -> bool:
    return (
        type(x) is Tensor
        and _RANKS.get(type(module)) == x.ndim
        and module.track_running_stats is True
        and _GLOBALS.get("F") is nn.functional
        and nn.functional.batch_norm is _FUNCTION
        and module.__dict__.keys().isdisjoint(_TENSORS)
    )


def _pending(module: Any, x: Tensor) -> Pending | None:
    training, momentum = module.training, module.momentum
    affine, running = module._parameters, module._buffers
    key = signature((x, training, momentum, module.eps), affine, running)
    if (known := _known.get(key)) is None:
        found = _plan(module, x)
        remember(_known, key, known := (found.form, found.traits) if found else ())
    if not known:
        return None
    call = known[0], x, (*affine.values(),), (*running.values(),), momentum if training else None
    return Pending(call, known[1])


def batch_norm(module: Any, x: Any) -> Any:
    """What its forward method would give, in a fraction of the host's time; or None."""
    if not _is_usual(module, x):
        return None
    if x.numel() >= fewest_for_batch_norm(x, module.training):
        return _pending(module, x)
    note("batch_norm", SMALL)
    return BATCH_NORM(module, x)


def _centring(norm: Any, x: Tensor) -> Pending | None:
    """For a module that subtracts each channel's own mean."""
    if norm.running_mean is not None:
        return _pending(norm, x) if _is_usual(norm, x) else None
    name = "batch_norm" if type(norm) in _RANKS else "instance_norm"
    if norm.num_features != x.shape[1] or getattr(nn.functional, name) is not ORIGINALS[name]:
        return None
    found = plan(name, (x, None, norm.running_var, norm.weight, norm.bias, True, 0.0, norm.eps), {})
    return found if isinstance(found, Pending) else None


class Convolved(Feed):
    """A convolution that waits to see whether a norm takes its bias away again, with the mean."""

    def __init__(self, module: Any, input: Tensor) -> None:
        self._module, self._input = module, input

    def settle(self, convolution: Any = None) -> Any:
        return self._module.forward(self._input)

    def before(self, norm: Any) -> Any:
        """For a module that runs next: its input, or else its own result as a Pending."""
        module, x, kind = self._module, self._input, type(norm)
        if x.ndim != (_RANKS.get(kind) or _INSTANCE_RANKS.get(kind)) or (
            norm.running_mean is not None and not (kind in _RANKS and norm.training)
        ):
            return self.settle()
        out, bias = module._conv_forward(x, module.weight, None), module.bias
        if (pending := _centring(norm, out)) is None:
            return out + bias.to(out.dtype).view(-1, *[1] * (x.ndim - 2))
        note("a convolution's bias, before a norm")
        # So the bias has a gradient, of 0, and spoils its channel if it is not finite.
        weight, shift = pending.affine
        shift = bias * 0 if shift is None else torch.add(shift, bias.to(shift.dtype), alpha=0)
        pending.affine = weight, shift
        if norm.running_mean is not None:
            pending.offset = bias.detach().to(out.dtype)
        return pending


def convolve(module: Any, x: Any) -> Any:
    """Its result, which is pending if leaving its bias out would pay."""
    parameters = module._parameters
    if list(parameters) != _AFFINE or not module.__dict__.keys().isdisjoint(_AFFINE):
        return module.forward(x)
    if (bias := parameters["bias"]) is not None and _may_fold(module, x):
        return Convolved(module, x)
    may_be_ours = type(x) is Tensor and x.is_cpu and module.kernel_size != (1, 1)
    if may_be_ours and (out := _densely(module, x)) is not None:
        return out
    # As its forward method does. Looking a parameter up as an attribute is slow.
    return module._conv_forward(x, parameters["weight"], bias)


def _densely(module: Any, x: Tensor) -> Tensor | None:
    """Unless the module pads by itself, or someone has replaced what it calls."""
    if module.groups != 1 or module.padding_mode != "zeros" or x.ndim != len(module.stride) + 2:
        return None
    name = f"conv{x.ndim - 2}d"
    if "_conv_forward" in module.__dict__ or getattr(nn.functional, name) is not ORIGINALS[name]:
        return None
    geometry = module.stride, module.padding, module.dilation
    return _dense.convolve(x, *module._parameters.values(), *geometry)


def _may_fold(module: Any, x: Any) -> bool:
    if type(x) is not Tensor or ("cuda" if x.is_cuda else "cpu") not in ADDS_BIAS_APART:
        return False
    is_large = x.numel() * module.out_channels >= fewest_elements(x) * module.in_channels
    if not is_large or not are_images(x) or is_watched():
        return False
    weight, bias = module.weight, module.bias
    return bool(
        is_ordinary(bias)
        and (bias.shape, bias.dtype, bias.device) == (weight.shape[:1], weight.dtype, weight.device)
        and (x.ndim, x.shape[1]) == (weight.ndim, module.in_channels)
    )
