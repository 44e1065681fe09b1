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
from ._lookups import find_all
from ._pending import SMALL, Pending, fewest_for_batch_norm, is_ordinary, plan
from ._wrapped import OWN, UNWRAPPED, own

BATCH_NORM, _FUNCTION = own(batchnorm._BatchNorm), OWN["batch_norm"]
_INSTANCE_NORM = own(instancenorm._InstanceNorm)
_RANKS = {nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}
_CHECKS = {kind: own(kind, "_check_input_dim") for kind in _RANKS}
_INSTANCE_RANKS = {nn.InstanceNorm2d: 4, nn.InstanceNorm3d: 5}
_MEMBERS = (
    *("weight", "bias", "running_mean", "running_var", "num_batches_tracked"),
    *("training", "momentum", "eps", "track_running_stats"),
)
_known: dict[Any, Any] = {}


def _members(module: Any, x: Any) -> Any:
    """Those that its forward method reads, if that would only call PyTorch's function; or None."""
    is_usual = (
        type(x) is Tensor
        and _RANKS.get(kind := type(module)) == x.ndim
        and kind._check_input_dim is _CHECKS[kind]
        and "_check_input_dim" not in module.__dict__
        and batchnorm.F.batch_norm is _FUNCTION
    )
    members = find_all(module, _MEMBERS) if is_usual else None
    return members if members and members[-1] is True else None


def _plan(members: Any, x: Tensor) -> Pending | None:
    """If our kernel can move all its buffers."""
    weight, bias, mean, variance, count, training, momentum, eps, _ = members
    usual = 0, torch.int64, x.device
    if not is_ordinary(count) or (count.ndim, count.dtype, count.device) != usual:
        return None
    found = plan("batch_norm", (x, mean, variance, weight, bias, training, momentum, eps), {})
    return found if isinstance(found, Pending) and found.traits.is_ready else None


def _pending(members: Any, x: Tensor) -> Pending | None:
    if (known := _known.get(key := signature(None, x, members))) is None:
        found = _plan(members, x)
        remember(_known, key, known := (found.form, found.traits) if found else ())
    if not known:
        return None
    momentum = members[6] if members[5] else None
    return Pending((known[0], x, members[:2], members[2:5], momentum), known[1])


def batch_norm(module: Any, x: Any) -> Any:
    """What its forward method would give, in a fraction of the host's time; or None."""
    if (members := _members(module, x)) is None:
        return None
    weight, bias, mean, variance, count, training, momentum, eps, _ = members
    if (size := x.numel()) >= fewest_for_batch_norm(x, training):
        return _pending(members, x)
    note("batch_norm", SMALL)
    if count is None or momentum is None or mean is None or has_torch_function(members):
        return BATCH_NORM(module, x)
    # It has the errors for these.
    if type(eps) is not float or eps <= 0 or (training and size <= x.shape[1]):
        return BATCH_NORM(module, x)
    if training:
        count.add_(1)
    return torch.batch_norm(
        x, weight, bias, mean, variance, bool(training), momentum, eps, _get_cudnn_enabled()
    )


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
        return _pending(members, x) if (members := _members(norm, x)) else None
    name = "batch_norm" if type(norm) in _RANKS else "instance_norm"
    if norm.num_features != x.shape[1] or getattr(functional, name) is not OWN[name]:
        return None
    found = plan(name, (x, None, norm.running_var, norm.weight, norm.bias, True, 0.0, norm.eps), {})
    return found if isinstance(found, Pending) else None
