"""The calls that the graph pass puts in. Each is ours only where Inductor's own code is slower.

They run once, on the fake tensors of a trace. Inductor fuses a forward pass with its neighbours,
which it cannot do with our operators. What it does badly are gradients that scatter or that gather
from overlapping windows, and reductions over a channels-last image.
"""

import contextlib
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _arguments, _autocast, _vision
from .._admission import Refusal
from .._inference import present_sizes
from .._memory import is_channels_last
from .._operator import records_gradient
from .._serving import ORIGINALS
from .._substitutes import substitute
from . import _dense, _followers, _pending

# A function of torch.nn.functional by its name, its arguments and its keywords.
Step = tuple[str, tuple[Any, ...], dict[str, Any]]


class Site(NamedTuple):
    """What the graph says of a call."""

    strict: bool
    # Inductor may make row-major images channels-last, and would copy them back for us.
    convolves: bool
    # The result's memory order and dtype, as far as any other node can tell.
    last: bool
    keeps_dtype: bool
    # It lies between a convolution and dense ones, so its input and result are stored in any case.
    is_between: bool


def argument(step: Step, position: int, name: str, default: Any = None) -> Any:
    _, args, kwargs = step
    return args[position] if position < len(args) else kwargs.get(name, default)


def _is_worth_a_call(x: Any, site: Site, growth: float = 1) -> bool:
    if not isinstance(x, Tensor) or (site.convolves and x.ndim == 4 and not is_channels_last(x)):
        return False
    return math.prod(present_sizes(x.shape)) * growth >= _pending.fewest_elements(x)


def _growth(step: Step, x: Tensor) -> float:
    """Of a resized tensor, if it grows."""
    size, scale = argument(step, 1, "size"), argument(step, 2, "scale_factor")
    given = scale if size is None else size
    entries = given if isinstance(given, list | tuple) else [given] * (x.ndim - 2)
    if size is None:
        return max(math.prod(e if type(e) in (int, float) else 2 for e in entries), 1)
    return max(math.prod(present_sizes(entries)) / max(math.prod(present_sizes(x.shape[2:])), 1), 1)


def _gains(step: Step, x: Tensor) -> bool:
    name = step[0].removesuffix("_with_indices")
    if name.startswith("conv"):
        return records_gradient((x, argument(step, 1, "weight")))
    if not records_gradient((x,)):
        return False
    if name == "pad":
        return is_channels_last(x)
    if name.startswith("adaptive"):
        sizes = _arguments.adaptive_size(x, argument(step, 1, "output_size"), int(name[-2]))
        return max(present_sizes(sizes)) > 1
    if name in ("max_pool2d", "avg_pool2d"):
        window = argument(step, 1, "kernel_size"), argument(step, 2, "stride")
        sides, strides, *_ = _arguments.window(2, *window, 0, 1, False)
        overlaps = any(side > stride for side, stride in zip(sides, strides, strict=True))
        return math.prod(sides) > 25 or (overlaps and name == "max_pool2d")
    return name in ("interpolate", "grid_sample", "max_pool3d", "avg_pool3d")


def _is_ours(step: Step, site: Site) -> bool:
    if torch.are_deterministic_algorithms_enabled() or step[0] in _vision.NAMES:
        return True
    x = argument(step, 0, "input")
    # PyTorch's own function has the error for bad arguments.
    with contextlib.suppress(TypeError, ValueError, AttributeError, Refusal):
        growth = _growth(step, x) if step[0] == "interpolate" else 1
        return _is_worth_a_call(x, site, growth) and _gains(step, x)
    return False


def _convolve_densely(step: Step, site: Site) -> Any:
    name, args, kwargs = step
    x = argument(step, 0, "input")
    is_reordered = site.convolves and x.ndim == 4 and not is_channels_last(x)
    if is_reordered or (geometry := _dense.geometry_if_ours(*args, **kwargs)) is None:
        return ORIGINALS[name](*args, **kwargs)
    weight = argument(step, 1, "weight")
    # The call passes the dispatcher, and Inductor cannot fuse what follows into it.
    if _dense.is_small(present_sizes(x.shape), present_sizes(weight.shape), extra=14):
        return ORIGINALS[name](*args, **kwargs)
    return _dense.run(geometry, x, weight, argument(step, 2, "bias"))


def call(site: tuple[bool, ...], step: Step) -> Any:
    (name, args, kwargs), at = step, Site(*site)
    if name.startswith("conv") and argument(step, 6, "groups", 1) == 1:
        return _convolve_densely(step, at)
    if not _is_ours(step, at):
        return ORIGINALS[name](*args, **kwargs)
    if name != "interpolate" or not at.keeps_dtype:
        return substitute(name, at.strict, *args, **kwargs)
    with torch.autocast(argument(step, 0, "input").device.type, enabled=False):
        return substitute(name, at.strict, *args, **kwargs)


def _chain_gains(pending: _pending.Pending, site: Site) -> bool:
    if torch.are_deterministic_algorithms_enabled():
        return True
    x, form = pending.input, pending.form
    # With running statistics Inductor can fold the norm into a convolution.
    has_own_statistics = pending.running[0] is None or pending.momentum is not None
    if not (has_own_statistics and records_gradient((x,)) and _is_worth_a_call(x, site)):
        return False
    if form.pool is not None:
        return True
    if form.norm == "batch":
        # Our lead is about a fifth, so the tensor must be larger to pay for the call.
        return x.is_cuda and site.is_between and _is_worth_a_call(x, site, 1 / 4)
    # Inductor fuses the cast of a float32 result into its own norm, and so keeps less.
    is_narrowed = x.itemsize > 2 and _autocast.autocast_dtype(x.device) is not None
    return site.last and is_channels_last(x) and not is_narrowed


def chain(sites: tuple[tuple[bool, ...], ...], steps: tuple[Step, ...]) -> Any:
    """A norm, and the calls that each take the result of the one before as their first argument."""
    (name, args, kwargs), done = steps[0], 1
    value: Any = _pending.plan(name, args, kwargs, is_traced=True)
    if isinstance(value, _pending.Pending):
        for follower, rest, options in steps[1:]:
            if not _followers.follow(ORIGINALS[follower], (value, *rest), options):
                break
            done += 1
    site = Site(*sites[done - 1])
    if isinstance(value, _pending.Pending) and _chain_gains(value, site):
        value = value.result(site.last, site.keeps_dtype)
    else:
        value, done = ORIGINALS[name](*args, **kwargs), 1
    for at, (follower, rest, options) in zip(sites[done:], steps[done:], strict=True):
        if follower == "max_pool2d":
            value = call(at, (follower, (value, *rest), options))
        else:
            value = ORIGINALS[follower](value, *rest, **options)
    return value
