"""Batch, instance and group normalization with what follows it, by the op fused_norm."""

import json
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _arguments
from .._admission import Refusal, admit
from .._arguments import PerAxis
from .._memory import FLOATS, dense, is_channels_last
from .._operator import is_recorded, records_gradient
from . import _any_op, _pooling
from ._norm_forms import ACTIVATIONS, Form, fusable_pool
from ._norm_layers import MOMENTS, layer_for, move, record

SLOTS = "X", "Scale", "Bias", "Mean", "Variance", "Residual"


def wide_dtype(input: Tensor) -> Any:
    """That of the op's vectors."""
    return torch.float64 if input.dtype is torch.float64 else torch.float32


def suits_kernel(input: Tensor, running: tuple[Any, ...], momentum: float) -> bool:
    """Whether it is to move those running statistics. A cumulative average's momentum, 1 / n, would
    need a new plan at each step."""
    is_constant = 0 <= momentum <= 1 and abs(round(momentum, 5) - momentum) < 1e-15
    return is_constant and running[0].dtype is running[1].dtype is wide_dtype(input)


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
    wide = wide_dtype(input)
    updates = momentum is not None and running[0] is not None
    entries = affine + ((None, None) if updates else running)
    widened = [each if each is None or each.dtype is wide else each.to(wide) for each in entries]
    pairs = zip(SLOTS, (input, *widened, residual), strict=True)
    given = {slot: each for slot, each in pairs if each is not None}
    moving = running if updates and input.numel() != 0 else ()
    if is_traced:
        attrs = json.dumps(form.attrs("Mean" in given))
        wanted = [(slot, 0) for slot in ("Y", *MOMENTS[: len(moving)])]
        results: Any = _any_op.apply("fused_norm", attrs, list(given.items()), wanted, input.device)
        out, *moments = (results[output] for output in wanted)
        if moving and momentum is not None:
            move(moving, [Tensor.detach(each) for each in moments], momentum)
        return out
    fixed = (
        momentum
        if moving and momentum is not None and suits_kernel(input, moving, momentum)
        else None
    )
    layer = layer_for(form, last, tuple(given), len(moving), fixed)
    # A run itself copies a vector whose entries lie apart.
    operands = tuple([dense(x, last) if x.ndim > 1 else x for x in given.values()])
    if records_gradient(operands):
        return record((layer, moving, momentum), *operands)
    return layer.compute(operands, moving, momentum, False)[0]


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
