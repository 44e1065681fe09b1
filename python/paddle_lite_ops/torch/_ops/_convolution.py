"""The convolution operator, on batched tensors."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils import flop_counter

from ... import _core
from .._inference import infer
from .._memory import DTYPE_NAMES, Outline, dense, is_channels_last
from .._operator import define
from .._storage import bytes_missing, require_memory
from ._call import Call

_Sizes = tuple[int, ...]
_GEOMETRY = (
    "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups"
)
_SLOTS = ("Input", "Filter", "Bias")


def _op(
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
) -> tuple[str, dict[str, Any]]:
    attrs = {"strides": stride, "paddings": padding, "dilations": dilation, "groups": groups}
    if transposed:
        return f"conv{len(stride)}d_transpose", attrs | {"output_padding": output_padding}
    return f"conv{len(stride)}d", attrs


@lru_cache(maxsize=1024)
def forward_call(geometry: tuple[Any, ...], count: int) -> Call:
    return Call(*_op(*geometry), _SLOTS[:count], [("Output", 0)])


@lru_cache(maxsize=1024)
def _backward_call(geometry: tuple[Any, ...], wanted: tuple[bool, ...]) -> Call:
    type, attrs = _op(*geometry)
    outputs = [(f"{slot}@GRAD", 0) for slot, wants in zip(_SLOTS, wanted, strict=True) if wants]
    inputs = ["Output@GRAD", *_SLOTS[: 2 + wanted[2]]]
    return Call(f"{type}_grad", attrs, inputs, outputs)


def _convolution(
    input: Tensor, weight: Tensor, bias: Tensor | None, last: bool, geometry: tuple[Any, ...]
) -> Tensor:
    given = (dense(input, last), dense(weight, is_channels_last(weight)), bias)
    count = 2 if bias is None else 3
    return dense(forward_call(geometry, count).run(given[:count], last, -1)[0], last)


def _fake_convolution(
    input: Tensor, weight: Tensor, bias: Tensor | None, last: bool, geometry: tuple[Any, ...]
) -> Tensor:
    operands = [
        (slot, Outline(tensor.shape, tensor.dtype, False))
        for slot, tensor in zip(_SLOTS, (input, weight, bias), strict=True)
        if tensor is not None
    ]
    shape = infer(*_op(*geometry), operands)["Output", 0].shape
    return Outline(shape, input.dtype, last).empty(input.device)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    input, weight, bias, ctx.last, ctx.geometry = inputs
    ctx.wanted = input.requires_grad, weight.requires_grad, bias is not None and bias.requires_grad
    ctx.save_for_backward(input, weight)


def _saved(tensor: Tensor, name: str, is_read: bool) -> Tensor:
    """Its storage may have been freed since. Only the other operand's gradient reads its values."""
    if is_read:
        require_memory(tensor, f"convolution: the {name} saved for backward")
    elif bytes_missing(tensor):
        return torch.zeros_like(tensor)
    return tensor


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    input, weight = ctx.saved_tensors
    input = _saved(input, "input", is_read=ctx.wanted[1])
    weight = _saved(weight, "weight", is_read=ctx.wanted[0])
    if torch.is_grad_enabled():
        # A second derivative may follow, which our gradient ops do not have.
        grads = torch.ops.aten.convolution_backward(
            grad, input, weight, [grad.shape[1]], *ctx.geometry, ctx.wanted
        )
    else:
        orders = ctx.last, is_channels_last(weight)
        grads = _convolution_backward(grad, input, weight, ctx.wanted, *orders, ctx.geometry)
    return tuple(value if wanted else None for value, wanted in zip(grads, ctx.wanted, strict=True))


convolution = define(
    "convolution(Tensor input, Tensor weight, Tensor? bias, bool channels_last",
    _GEOMETRY,
    "Tensor",
    _convolution,
    _fake_convolution,
    _remember,
    _differentiate,
)


def _backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor,
    wanted: tuple[bool, ...],
    last: bool,
    weight_last: bool,
    geometry: tuple[Any, ...],
) -> tuple[Tensor | None, ...]:
    given: tuple[Any, ...] = dense(grad, last), dense(input, last), dense(weight, weight_last)
    if wanted[2]:
        given += (_core.Outline(grad.shape[1:2], DTYPE_NAMES[grad.dtype], False),)
    results = iter(_backward_call(geometry, wanted).run(given, last, -1))
    return tuple(
        dense(next(results), order) if wants else None
        for wants, order in zip(wanted, (last, weight_last, False), strict=True)
    )


def _fake_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor,
    wanted: tuple[bool, ...],
    last: bool,
    weight_last: bool,
    geometry: tuple[Any, ...],
) -> tuple[Tensor | None, ...]:
    layouts = (input.shape, last), (weight.shape, weight_last), (grad.shape[1:2], False)
    return tuple(
        Outline(shape, grad.dtype, order).empty(grad.device) if wants else None
        for wants, (shape, order) in zip(wanted, layouts, strict=True)
    )


_convolution_backward = define(
    "convolution_backward(Tensor grad, Tensor input, Tensor weight, bool[] wanted, "
    "bool channels_last, bool weight_channels_last",
    _GEOMETRY,
    "(Tensor, Tensor, Tensor)",
    _backward,
    _fake_backward,
)


@flop_counter.register_flop_formula(torch.ops.paddle_lite_ops.convolution, get_raw=True)  # type: ignore[untyped-decorator]
def _flops(
    input: Tensor, weight: Tensor, bias: Any, last: bool, *geometry: Any, out_val: Any
) -> Any:
    """FlopCounterMode counts as it does for PyTorch's own operator."""
    count = flop_counter.flop_registry[torch.ops.aten.convolution]
    return count(input, weight, bias, *geometry, out_val=out_val)


@flop_counter.register_flop_formula(torch.ops.paddle_lite_ops.convolution_backward, get_raw=True)  # type: ignore[untyped-decorator]
def _backward_flops(
    grad: Tensor, input: Tensor, weight: Tensor, wanted: Any, *rest: Any, out_val: Any
) -> Any:
    count = flop_counter.flop_registry[torch.ops.aten.convolution_backward]
    return count(grad, input, weight, None, *rest[2:], wanted, out_val=out_val)
