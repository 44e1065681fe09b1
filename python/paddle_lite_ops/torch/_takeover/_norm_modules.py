"""What is known of a norm when it is one of PyTorch's own modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _get_cudnn_enabled
from torch.nn import functional
from torch.nn.modules import batchnorm, instancenorm
from torch.overrides import has_torch_function

from .._notes import note
from .._signatures import remember, signature
from ._pending import SMALL, Pending, fewest_for_batch_norm, is_ordinary, plan
from ._wrapped import OWN, UNWRAPPED, own

BATCH_NORM, _FUNCTION = own(batchnorm._BatchNorm), OWN["batch_norm"]
_INSTANCE_NORM = own(instancenorm._InstanceNorm)
_RANKS = {nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}
_CHECKS = {kind: own(kind, "_check_input_dim") for kind in _RANKS}
_INSTANCE_RANKS = {nn.InstanceNorm2d: 4, nn.InstanceNorm3d: 5}
_AFFINE, _RUNNING = ["weight", "bias"], ["running_mean", "running_var", "num_batches_tracked"]
_OVERRIDES = frozenset([*_AFFINE, *_RUNNING, "_check_input_dim"])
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
        and _RANKS.get(kind := type(module)) == x.ndim
        and kind._check_input_dim is _CHECKS[kind]
        and module.track_running_stats is True
        and batchnorm.F is functional
        and functional.batch_norm is _FUNCTION
        and module.__dict__.keys().isdisjoint(_OVERRIDES)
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


def _in_pytorch(module: Any, x: Tensor, training: bool) -> Any:
    """As its forward method does, which spends a small tensor's time on finding its tensors."""
    affine, running, momentum, eps = (
        module._parameters,
        module._buffers,
        module.momentum,
        module.eps,
    )
    try:
        given = affine["weight"], affine["bias"], running["running_mean"], running["running_var"]
        count = running["num_batches_tracked"]
    except KeyError:
        return BATCH_NORM(module, x)
    if count is None or momentum is None or given[2] is None or has_torch_function(given):
        return BATCH_NORM(module, x)
    # It has the errors for these.
    if type(eps) is not float or eps <= 0 or (training and x.numel() <= x.shape[1]):
        return BATCH_NORM(module, x)
    if training:
        count.add_(1)
    return torch.batch_norm(x, *given, bool(training), momentum, eps, _get_cudnn_enabled())


def batch_norm(module: Any, x: Any) -> Any:
    """What its forward method would give, in a fraction of the host's time; or None."""
    if not _is_usual(module, x):
        return None
    if x.numel() >= fewest_for_batch_norm(x, training := module.training):
        return _pending(module, x)
    note("batch_norm", SMALL)
    return _in_pytorch(module, x, training)


def may_centre(norm: Any, ndim: int) -> bool:
    kind = type(norm)
    if UNWRAPPED.get(kind.forward) not in (BATCH_NORM, _INSTANCE_NORM):
        return False
    if ndim != (_RANKS.get(kind) or _INSTANCE_RANKS.get(kind)):
        return False
    return norm.running_mean is None or (kind in _RANKS and norm.training)


def centring(norm: Any, x: Tensor) -> Pending | None:
    """For a module that subtracts each channel's own mean."""
    if norm.running_mean is not None:
        return _pending(norm, x) if _is_usual(norm, x) else None
    name = "batch_norm" if type(norm) in _RANKS else "instance_norm"
    if norm.num_features != x.shape[1] or getattr(functional, name) is not OWN[name]:
        return None
    found = plan(name, (x, None, norm.running_var, norm.weight, norm.bias, True, 0.0, norm.eps), {})
    return found if isinstance(found, Pending) else None
