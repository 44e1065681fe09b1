"""Batch, instance and group normalization with what follows it, by the op fused_norm."""

import json
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad

from .. import _arguments
from .._admission import Refusal, admit
from .._arguments import PerAxis
from .._memory import FLOATS, dense, is_channels_last
from .._operator import is_recorded, records_gradient, saved_tensors
from .._serving import ORIGINALS
from .._storage import is_plain, require_memory
from . import _any_op, _pooling
from ._call import Call

# By PyTorch's names, the op's.
ACTIVATIONS = {name: name for name in ("relu", "leaky_relu", "relu6", "silu", "gelu")}
ACTIVATIONS["hardswish"] = "hard_swish"
_SLOTS = "X", "Scale", "Bias", "Mean", "Variance", "Residual"
_MOMENTS = ("SavedMean", 0), ("UnbiasedVariance", 0)
_WINNERS = "Winners", "Taps"


class Form(NamedTuple):
    norm: str
    groups: int | None
    eps: float
    activation: str | None = None
    negative_slope: float = 0.0
    pool: tuple[int, int, bool] | None = None  # The window's side, its padding and ceil_mode.

    def attrs(self, from_running: bool) -> dict[str, Any]:
        pool = zip(("pool_ksize", "pool_padding", "ceil_mode"), self.pool or (), strict=False)
        return (
            dict(pool)
            | {
                "norm": self.norm,
                "epsilon": self.eps,
                "is_test": from_running,
                "activation": "none" if self.activation is None else ACTIVATIONS[self.activation],
                "alpha": self.negative_slope,
            }
            | ({} if self.groups is None else {"groups": self.groups})
        )


def fusable_pool(input: Tensor, *arguments: Any) -> tuple[int, int, bool] | None:
    """Form.pool for max_pool2d's arguments from kernel_size to ceil_mode, if fusing it pays."""
    if input.ndim != 4 or min(input.shape[2:]) < 5 or math.prod(input.shape[1:]) > 1 << 30:
        return None
    if input.is_cpu and input.dtype is not torch.float32:
        return None
    size, stride, padding, dilation, ceil_mode, _ = _arguments.window(2, *arguments)
    if size not in ((2, 2), (3, 3)) or (stride, dilation) != ((2, 2), (1, 1)):
        return None
    return (size[0], padding[0], bool(ceil_mode)) if padding[0] == padding[1] else None


def in_pytorch(
    input: Tensor,
    norm: str = "batch",
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    num_groups: int | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    negative_slope: float = 0.01,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
) -> Tensor:
    """`fused_norm`, by PyTorch's own functions."""
    if norm == "group":
        weight, bias = (None if each is None else each.to(input.dtype) for each in (weight, bias))
        out = ORIGINALS["group_norm"](input, num_groups, weight, bias, eps)
    else:
        own = training or running_mean is None
        out = ORIGINALS[f"{norm}_norm"](
            input, running_mean, running_var, weight, bias, own, momentum, eps
        )
    out = out if residual is None else out + residual
    if activation is not None:
        out = ORIGINALS[activation](out, *[negative_slope] * (activation == "leaky_relu"))
    if kernel_size is None:
        return out
    return ORIGINALS[f"max_pool{out.ndim - 2}d"](out, kernel_size, stride, padding, 1, ceil_mode)


ORIGINALS["fused_norm"] = in_pytorch


def _slots(given: tuple[bool, ...]) -> list[str]:
    return [slot for slot, is_given in zip(_SLOTS, given, strict=True) if is_given]


@lru_cache(maxsize=1024)
def _forward(
    form: Form, given: tuple[bool, ...], with_moments: bool, for_gradient: bool
) -> Callable[..., Any]:
    """It gives the result, the moments, and what the gradient needs."""
    kept = ["Statistics", *(_WINNERS if form.pool and for_gradient else ())]
    outputs = [("Y", 0), *(_MOMENTS if with_moments else ()), *((slot, 0) for slot in kept)]
    return Call("fused_norm", form.attrs(given[3]), _slots(given), outputs).run


@lru_cache(maxsize=1024)
def _backward(form: Form, given: tuple[bool, ...], wanted: tuple[bool, ...]) -> Callable[..., Any]:
    slots = [*_slots(given), "Statistics", *(_WINNERS if form.pool else ()), "Y@GRAD"]
    outputs = [(f"{slot}@GRAD", 0) for slot in _slots(wanted)]
    return Call("fused_norm_grad", form.attrs(given[3]), slots, outputs).run


def _given(operands: tuple[Any, ...]) -> tuple[bool, ...]:
    return tuple([each is not None for each in operands])


def _dense(operands: tuple[Any, ...], last: bool) -> tuple[Tensor, ...]:
    """A run itself copies a vector whose entries lie apart."""
    return tuple([dense(x, last) if x.ndim > 1 else x for x in operands if x is not None])


def _compute(
    form: Form, last: bool, moments: Any, operands: tuple[Any, ...], for_gradient: bool
) -> Any:
    """The result, and what the gradient needs. The moments are added to that list, if it is one."""
    given = _given(operands)
    out, *kept = _forward(form, given, moments is not None, for_gradient)(
        _dense(operands, last), last, -1
    )
    if moments is None:
        return out, kept
    moments += kept[:2]
    return out, kept[2:]


def _differentiate_in_pytorch(
    form: Form, operands: tuple[Any, ...], wanted: tuple[bool, ...], grad: Tensor
) -> Any:
    x, weight, bias, mean, variance, residual = operands
    with torch.enable_grad(), torch.autocast(x.device.type, enabled=False):
        # Views, as one tensor may be two of the operands.
        x, weight, bias, residual = (
            None if each is None else each.view_as(each) for each in (x, weight, bias, residual)
        )
        out = in_pytorch(
            x,
            form.norm,
            weight,
            bias,
            running_mean=mean,
            running_var=variance,
            training=False,
            eps=form.eps,
            num_groups=form.groups,
            residual=residual,
            activation=form.activation,
            negative_slope=form.negative_slope,
        )
        if form.pool is not None:
            out = ORIGINALS["max_pool2d"](out, form.pool[0], 2, form.pool[1], 1, form.pool[2])
    leaves = zip((x, weight, bias, None, None, residual), wanted, strict=True)
    leaves_wanted = [leaf for leaf, is_wanted in leaves if is_wanted]
    return torch.autograd.grad(out, leaves_wanted, grad, create_graph=torch.is_grad_enabled())


class FusedNorm(torch.autograd.Function):  # type: ignore[misc]
    """It keeps no more than PyTorch's functions would: after a ReLU its result, not the residual."""

    @staticmethod
    def forward(ctx: Any, form: Form, last: bool, moments: Any, *operands: Any) -> Tensor:
        out, kept = _compute(form, last, moments, operands, True)
        ctx.form, ctx.last = form, last
        ctx.splits = operands[5] is not None and form.activation in (None, "relu")
        if ctx.splits:
            operands = (*operands[:5], None if form.activation is None else out)
        ctx.save_for_backward(*operands, *kept)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = list(saved_tensors(ctx, "fused_norm"))
        saved, (statistics, *winners) = saved[:6], saved[6:]
        require_memory(grad, "fused_norm: the result's gradient")
        form, wanted = ctx.form, ctx.needs_input_grad[3:]
        if ctx.splits:
            if saved[5] is not None:
                grad = torch.ops.aten.threshold_backward(grad, saved[5], 0)
            form, saved[5], wanted = form._replace(activation=None), None, (*wanted[:5], False)
        operands = tuple(saved)
        is_more = _are_functorch_transforms_active() or forward_ad._current_level >= 0
        if not any(wanted):
            found = ()
        elif is_more or torch.is_grad_enabled() or not is_plain(grad) or grad.is_neg():
            found = _differentiate_in_pytorch(form, operands, wanted, grad)
        else:
            run = _backward(form, _given(operands), wanted)
            values = *_dense(operands, ctx.last), statistics.contiguous()
            found = run(values + _dense((*winners, grad), ctx.last), ctx.last, -1)
        remaining = iter(found)
        results = [next(remaining) if is_wanted else None for is_wanted in wanted]
        if ctx.splits and ctx.needs_input_grad[8]:
            results[5] = grad
        return None, None, None, *results


# Function.apply's own work is for torch.func, whose tensors never come this way.
_record = super(torch.autograd.Function, FusedNorm).apply


def normalize(
    form: Form,
    input: Tensor,
    affine: tuple[Any, Any],
    running: tuple[Any, Any],
    momentum: float | None,
    residual: Tensor | None,
    last: bool,
    is_traced: bool,
) -> Tensor:
    """For tensors that were admitted. With a momentum the running statistics move, if there are any."""
    wide = torch.float64 if input.dtype is torch.float64 else torch.float32
    updates = momentum is not None and running[0] is not None
    entries = affine + ((None, None) if updates else running)
    widened = [each if each is None or each.dtype is wide else each.to(wide) for each in entries]
    operands = (input, *widened, residual)
    moments: list[Tensor] = []
    out: Tensor
    if is_traced:
        listed = [pair for pair in zip(_SLOTS, operands, strict=True) if pair[1] is not None]
        attrs, wanted = json.dumps(form.attrs(widened[2] is not None)), [("Y", 0), *_MOMENTS]
        results = _any_op.apply(
            "fused_norm", attrs, listed, wanted[: 1 + 2 * updates], input.device
        )
        out = results["Y", 0]
        moments = [Tensor.detach(results[output]) for output in _MOMENTS if updates]
    elif records_gradient(operands):
        out = _record(form, last, moments if updates else None, *operands)
    else:
        out, _ = _compute(form, last, moments if updates else None, operands, False)
    if updates and input.numel() != 0:
        mean, variance = running
        if mean.dtype is not wide or variance.dtype is not wide:
            moments = [moments[0].to(mean.dtype), moments[1].to(variance.dtype)]
        # As in PyTorch, an earlier call that saved them for its gradient does not notice.
        torch._foreach_lerp_(
            running if is_traced else (mean.data, variance.data), moments, momentum
        )
    return out


def fused_norm(
    input: Tensor,
    norm: str = "batch",
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    num_groups: int | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    negative_slope: float = 0.01,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
) -> Tensor:
    if norm not in ("batch", "instance", "group"):
        raise ValueError(f"norm must be batch, instance or group, got {norm!r}")
    if activation is not None and activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, got {activation!r}")
    if (num_groups is None) == (norm == "group"):
        raise ValueError("num_groups must be given for the norm 'group', and for no other")
    if (running_mean is None) != (running_var is None) or (
        running_mean is not None and norm != "batch"
    ):
        raise ValueError("running_mean and running_var go together, and only with the norm 'batch'")
    admit(input, "input", FLOATS)
    if input.ndim < 2:
        raise ValueError(f"input must have a batch and channels, got the shape {list(input.shape)}")
    entries = {"weight": weight, "bias": bias, "running_mean": running_mean}
    for name, tensor in (entries | {"running_var": running_var, "residual": residual}).items():
        if tensor is None:
            continue
        admit(tensor, name, FLOATS)
        shape = input.shape if name == "residual" else input.shape[1:2]
        if tensor.shape != shape or tensor.device != input.device:
            raise ValueError(
                f"{name} must have the shape {list(shape)} on {input.device}, got "
                f"{list(tensor.shape)} on {tensor.device}"
            )
        if name.startswith("running") and tensor.requires_grad:
            raise Refusal("running statistics that want a gradient")
    if residual is not None and residual.dtype != input.dtype:
        raise TypeError(f"residual must have the dtype {input.dtype}, got {residual.dtype}")
    form = Form(norm, num_groups, float(eps), activation, float(negative_slope))
    moves = float(momentum) if training else None
    run = partial(
        normalize,
        input=input,
        affine=(weight, bias),
        running=(running_mean, running_var),
        momentum=moves,
        residual=residual,
        last=is_channels_last(input),
        is_traced=is_recorded((input, weight, bias, running_mean, running_var, residual)),
    )
    if kernel_size is None:
        return run(form)
    if input.ndim not in (3, 4, 5):
        raise ValueError(f"input must have one to three axes to pool, got {list(input.shape)}")
    arguments = kernel_size, stride, padding, 1, ceil_mode
    window = _arguments.window(input.ndim - 2, *arguments)
    if residual is None and (pool := fusable_pool(input, *arguments)):
        return run(form._replace(pool=pool))
    out = run(form)
    pooled: Tensor = _pooling.max_pool(
        out, is_channels_last(out), False, records_gradient((out,)), window
    )[0]
    return pooled
