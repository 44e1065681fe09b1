"""What is known of a norm when it is one of PyTorch's own modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .._notes import note
from .._serving import ORIGINALS
from .._signatures import remember, signature
from ._feeding import Feed, are_images
from ._pending import SMALL, Pending, fewest_elements, is_ordinary, is_watched, plan

BATCH_NORM = _BatchNorm.forward
_GLOBALS, _FUNCTION = BATCH_NORM.__globals__, ORIGINALS["batch_norm"]
# Elsewhere a convolution adds its bias at no cost.
ADDS_BIAS_APART = {"cuda"}
_RANKS = {nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}
_INSTANCE_RANKS = {nn.InstanceNorm2d: 4, nn.InstanceNorm3d: 5}
_AFFINE, _RUNNING = ["weight", "bias"], ["running_mean", "running_var", "num_batches_tracked"]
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


def batch_norm(module: Any, x: Any) -> Any:
    """What its forward method would give, in a fraction of the host's time; or None."""
    if (
        type(x) is not Tensor
        or _RANKS.get(type(module)) != x.ndim
        or module.track_running_stats is not True
        or _GLOBALS.get("F") is not nn.functional
        or nn.functional.batch_norm is not _FUNCTION
    ):
        return None
    training, momentum = module.training, module.momentum
    if x.numel() < fewest_elements(x, training):
        note("batch_norm", SMALL)
        return BATCH_NORM(module, x)
    affine, running = module._parameters, module._buffers
    if (
        known := _known.get(key := signature((x, training, momentum, module.eps), affine, running))
    ) is None:
        found = _plan(module, x)
        remember(_known, key, known := (found.form, found.traits) if found else ())
    if not known:
        return None
    call = known[0], x, (*affine.values(),), (*running.values(),), momentum if training else None
    return Pending(call, known[1])


class _WithoutEffect(torch.autograd.Function):  # type: ignore[misc]
    """Gives its first argument, and the second a gradient of 0."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
        ctx.bias = bias.shape, bias.dtype
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad, torch.zeros(ctx.bias[0], dtype=ctx.bias[1], device=grad.device)


class Convolved(Feed):
    """A convolution that waits to see whether a norm takes its bias away again, with the mean."""

    def __init__(self, module: Any, input: Tensor) -> None:
        self._module, self._input = module, input

    def settle(self, convolution: Any = None) -> Any:
        return self._module.forward(self._input)

    def settle_for(self, norm: Any) -> Any:
        """For a module that runs next."""
        module, x, kind = self._module, self._input, type(norm)
        if x.ndim != (_RANKS.get(kind) or _INSTANCE_RANKS.get(kind)):
            return self.settle()
        mean, momentum, bias = norm.running_mean, norm.momentum, module.bias
        if norm.num_features != len(bias) or not is_ordinary(bias):
            return self.settle()
        if mean is not None:
            moves = kind in _RANKS and norm.training and norm.track_running_stats
            moves = moves and type(momentum) is float and 0 <= momentum <= 0.5
            if not (moves and is_ordinary(mean) and mean.itemsize >= 4):
                return self.settle()
            if (mean.shape, mean.device) != (bias.shape, bias.device):
                return self.settle()
        out = module._conv_forward(x, module.weight, None)
        if mean is not None:
            # The norm's own update leaves `momentum` times this.
            mean.data.add_(bias.detach().to(out.dtype), alpha=momentum / (1 - momentum))
        note("a convolution's bias, before a norm")
        return _WithoutEffect.apply(out, bias)


def convolve(module: Any, x: Any) -> Any:
    """Its result, which is pending if leaving its bias out would pay."""
    parameters = module._parameters
    if "weight" not in parameters or "bias" not in parameters:
        return module.forward(x)
    if (bias := parameters["bias"]) is not None and _may_fold(module, x):
        return Convolved(module, x)
    # As its forward method does. Looking a parameter up as an attribute is slow.
    return module._conv_forward(x, parameters["weight"], bias)


def _may_fold(module: Any, x: Any) -> bool:
    if type(x) is not Tensor or ("cuda" if x.is_cuda else "cpu") not in ADDS_BIAS_APART:
        return False
    is_large = x.numel() * module.out_channels >= fewest_elements(x) * module.in_channels
    if not is_large or not are_images(x) or is_watched():
        return False
    return bool(x.ndim == module.weight.ndim and x.shape[1] == module.in_channels)
