"""The one operator behind every registered op, with the op's own gradient and shape inference."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .. import _autocast, _graph
from .._admission import Refusal, admit
from .._graph import Output, slots_of
from .._inference import present_sizes
from .._memory import DTYPE_NAMES, DTYPES, Outline, dense, is_channels_last, outline_of
from .._operator import (
    is_batched,
    needs_dispatcher,
    records_gradient,
    register,
    sample_by_sample,
    saved_tensors,
    with_tangents,
)
from .._shortcuts import offer
from .._storage import require_memory_of_all
from .._strides import row_major
from . import _request
from ._call import declaration
from ._reordering import for_kernel, to_row_major
from ._request import Operand, Request

Operands = Sequence[tuple[str, Tensor | Outline]]
_Results = dict[Output, Tensor | None]


def _values(request: Request, tensors: Sequence[Tensor], sizes: Sequence[int]) -> list[Any]:
    """Each operand, as a tensor or as an Outline. `sizes` joins the shapes of those without data."""
    remaining, start, values = iter(tensors), 0, []
    for operand in request.operands:
        if operand.has_data:
            values.append(next(remaining))
        else:
            shape, start = tuple(sizes[start : start + operand.rank]), start + operand.rank
            values.append(Outline(shape, DTYPES[operand.dtype], operand.channels_last))
    return values


def _compute(
    request: Request, tensors: Sequence[Tensor], sizes: Sequence[int], device: Any
) -> list[Any]:
    given = tuple(
        for_kernel(value, operand.channels_last) if operand.has_data else value.to_core()
        for operand, value in zip(request.operands, _values(request, tensors, sizes), strict=True)
    )
    results: list[Any] = _request.call_for(request).run(
        given, False, device.index if device.type == "cuda" else -1
    )
    return results


def _fake(tensors: list[Tensor], sizes: list[int], text: str, device: Any) -> list[Tensor]:
    request = _request.decode(text)
    shapes = [value.shape for value in _values(request, tensors, sizes)]
    outputs = _request.infer_outputs(request, shapes)
    return [outputs[output].empty(device) for output in request.outputs]


def _has_gradient(type: str) -> bool:
    return bool(declaration(type)["has_gradient"])


def _remember(
    ctx: Any,
    request: Request,
    tensors: Sequence[Tensor],
    sizes: Sequence[int],
    outputs: Sequence[Tensor | None],
) -> None:
    ctx.request, slots = request, slots_of(request.type, "outputs")
    ctx.set_materialize_grads(False)
    made = [
        (index, slot, output)
        for index, ((slot, _), output) in enumerate(zip(request.outputs, outputs, strict=True))
        if output is not None
    ]
    ctx.mark_non_differentiable(*(value for _, slot, value in made if slots[slot]["intermediate"]))
    if not _has_gradient(request.type):
        return
    inputs = _values(request, tensors, sizes)
    wanted = tuple(isinstance(value, Tensor) and value.requires_grad for value in inputs)
    ctx.gradient = _request.gradient(request, wanted, [value.shape for value in inputs])
    ctx.device, ctx.outlines, saved = tensors[0].device, {}, {}
    for index, (operand, value) in enumerate(zip(request.operands, inputs, strict=True)):
        outline = Outline(tuple(value.shape), value.dtype, operand.channels_last)
        ctx.outlines[f"input{index}"], saved[f"input{index}"] = outline, value
    for index, _, value in made:
        ctx.outlines[f"output{index}"], saved[f"output{index}"] = outline_of(value), value
    ctx.saved_names = [name for name in saved if name in ctx.gradient.reads_data]
    ctx.save_for_backward(*(saved[name] for name in ctx.saved_names))


def _differentiate(ctx: Any, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The gradients of the operands that have data."""
    return list(with_tangents(partial(_differentiate_primals, ctx), grads))


def _differentiate_primals(ctx: Any, *grads: Tensor | None) -> list[Tensor | None]:
    request: Request = ctx.request
    if not _has_gradient(request.type):
        raise NotImplementedError(f"{request.type}: the op has no gradient")
    values = dict(ctx.outlines)
    for name, tensor in zip(ctx.saved_names, saved_tensors(ctx, request.type), strict=True):
        # A private output is laid out as the input was, and saving hooks may have reordered that.
        values[name] = dense(tensor, values[name].channels_last)
    first, *others = grads
    if first is None or not is_batched(first):
        return _evaluate(ctx, values, grads)

    def one(position: int, sample: Tensor) -> Any:
        return _evaluate(ctx, dict(values), (sample, *others))[position]

    names = zip(request.operands, ctx.gradient.results, strict=True)
    return [
        None if name is None else sample_by_sample(partial(one, position), first)
        for position, name in enumerate(name for operand, name in names if operand.has_data)
    ]


def _evaluate(ctx: Any, values: dict[str, Any], grads: Sequence[Any]) -> list[Tensor | None]:
    request: Request = ctx.request
    require_memory_of_all(grads, f"{request.type}: a result's gradient")
    for index, grad in enumerate(grads):
        if grad is None and f"grad{index}" in ctx.gradient.reads_data | ctx.gradient.reads_shape:
            grad = values[f"output{index}"]
            grad = torch.zeros(grad.shape, dtype=grad.dtype, device=ctx.device)
        values[f"grad{index}"] = grad
    _graph.evaluate(ctx.gradient.nodes, values, partial(apply, device=ctx.device))
    return [
        None if name is None else values[name]
        for operand, name in zip(request.operands, ctx.gradient.results, strict=True)
        if operand.has_data
    ]


def _remember_run(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, sizes, text, _ = inputs
    # torch.library takes an empty list of sizes for a list of tensors, and wants one back.
    ctx.for_sizes = None if sizes else []
    _remember(ctx, _request.decode(text), tensors, sizes, output)


_run = register(
    "run(Tensor[] tensors, SymInt[] sizes, str request, Device device) -> Tensor[]",
    lambda tensors, sizes, text, on: _compute(
        _request.decode(text), tensors, sizes, torch.device(on)
    ),
    _fake,
    _remember_run,
    lambda ctx, grads: (_differentiate(ctx, grads), ctx.for_sizes, None, None),
)


class Op(torch.autograd.Function):  # type: ignore[misc]
    """The operator's gradient without the dispatcher. Only here can an output be private."""

    @staticmethod
    def forward(ctx: Any, request: Request, sizes: list[int], *tensors: Tensor) -> tuple[Any, ...]:
        outputs = _compute(request, tensors, sizes, tensors[0].device)
        _remember(ctx, request, tensors, sizes, outputs)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, None, *_differentiate(ctx, grads)


def _describe(type: str, attrs: str, operands: Operands) -> tuple[Request, list[Tensor], list[int]]:
    """A request for no outputs, and the operator's arguments."""
    slots, described, tensors, sizes = slots_of(type, "inputs"), [], [], list[int]()
    for slot, value in operands:
        has_data = isinstance(value, Tensor) and not slots[slot]["shape_only"]
        last = value.channels_last if isinstance(value, Outline) else is_channels_last(value)
        described.append(Operand(slot, DTYPE_NAMES[value.dtype], len(value.shape), last, has_data))
        if has_data:
            tensors.append(Tensor.detach(value) if slots[slot]["without_gradient"] else value)
        else:
            sizes += value.shape
    return Request(type, attrs, tuple(described), ()), tensors, sizes


def _offer(request: Request, input: Tensor, sizes: Sequence[int], out: Tensor | None) -> None:
    is_dense = (
        input.movedim(1, -1) if request.operands[0].channels_last else input
    ).is_contiguous()
    if is_dense and out is not None and not getattr(out.grad_fn, "saved_names", None):
        outlines = tuple(value.to_core() for value in _values(request, [input], sizes)[1:])
        offer(input, out, _request.call_for(request).run, False, outlines, None, 2)


def apply(
    type: str, attrs: str, operands: Operands, wanted: Sequence[Output] | None, device: Any
) -> _Results:
    request, tensors, sizes = _describe(type, attrs, operands)
    traced = needs_dispatcher(tensors) or not all(isinstance(size, int) for size in sizes)
    recorded = records_gradient(tensors)
    slots, outputs = slots_of(type, "outputs"), []
    # The gradient may read any output but an update. Whether a kernel writes a private one is
    # not known to a trace, so there the gradient does without.
    for_gradient = (traced or recorded) and _has_gradient(type)
    for output in _request.all_outputs(request, [value.shape for _, value in operands]):
        slot = slots[output[0]]
        is_wanted = not slot["intermediate"] if wanted is None else output in wanted
        is_kept = for_gradient and not (slot["intermediate"] and slot["in_place_of"])
        if (is_wanted or is_kept) and not (slot["private"] and traced):
            outputs.append(output)
    request = request._replace(outputs=tuple(outputs))
    if traced:
        results = _run(tensors, sizes, _request.encode(request), device)
    elif recorded:
        results = Op.apply(request, sizes, *tensors)
    else:
        results = _compute(request, tensors, sizes, device)
    if not traced and len(tensors) == len(results) == 1 and request.operands[0].has_data:
        _offer(request, tensors[0], sizes, results[0])
    return dict(zip(outputs, results, strict=True))


@lru_cache(maxsize=4096)
def _takes(request: Request, shapes: tuple[tuple[int, ...], ...], gpu: int) -> bool:
    outlines = [
        _core.Outline(shape, operand.dtype, operand.channels_last)
        for operand, shape in zip(request.operands, shapes, strict=True)
    ]
    slots = slots_of(request.type, "outputs")
    try:
        outputs = _request.all_outputs(request, shapes)
    except TypeError:
        return False
    results = tuple(output for output in outputs if not slots[output[0]]["intermediate"])
    return _request.call_for(request._replace(outputs=results)).accepts(outlines, gpu)


def _autocast_operands(type: str, attrs: str, operands: Operands, device: Any) -> Operands:
    dtype = _autocast.autocast_dtype(device)
    if dtype is None:
        return operands
    if (rule := declaration(type)["autocast"]) != "lower":
        shapes = tuple(present_sizes(value.shape) for _, value in operands)
        gpu = device.index if device.type == "cuda" else -1
        if rule == "as_given" and _takes(_describe(type, attrs, operands)[0], shapes, gpu):
            return operands
        dtype = torch.float32
    return [(slot, _autocast.cast(value, dtype)) for slot, value in operands]


def _one_device(type: str, operands: Operands, device: Any) -> Any:
    for _, value in operands:
        if isinstance(value, Outline):
            continue
        device = value.device if device is None else device
        if value.device != device:
            raise ValueError(
                f"{type}: the inputs must be on one device, got {device} and {value.device}"
            )
    return device


@cache
def _label(type: str, slot: str) -> str:
    return f"{type}: {_core.speak_of(slot)}"


def call(
    type: str,
    attrs: str,
    operands: Sequence[tuple[str, Any]],
    wanted: Sequence[Output] | None = None,
    device: Any = None,
) -> _Results:
    """Runs an op on tensors, for the outputs wanted or else all but the intermediate ones.

    `attrs` is JSON. `device` is for an op without operands.
    """
    for slot, value in operands:
        try:
            admit(value, _label(type, slot), DTYPE_NAMES)
        except Refusal as refusal:
            raise TypeError(f"{type}: cannot take {refusal}") from None
    device = _one_device(type, operands, device)
    return apply(type, attrs, _autocast_operands(type, attrs, operands, device), wanted, device)


def run(type: str, attrs: Mapping[str, Any], **operands: Tensor | Outline) -> list[Tensor]:
    """For a family's mapper, which has admitted and cast the tensors. The first operand is one.

    Gives the outputs in their order. Intermediate ones may follow.
    """
    listed = list(operands.items())
    results = apply(type, json.dumps(attrs), listed, None, _one_device(type, listed, None))
    return list(results.values())


def like(sizes: Sequence[int]) -> Outline:
    """For an input that only lends these spatial sizes, which may be symbolic."""
    if any(size < 0 for size in sizes):
        raise ValueError(f"sizes must not be negative, got {list(sizes)}")
    return Outline((1, 1, *sizes), torch.float32, False)


def in_order(tensor: Tensor, channels_last: bool) -> Tensor:
    """With the strides that PyTorch gives a new tensor of that format, by a copy if need be."""
    if channels_last and tensor.ndim == 3:
        return dense(tensor, True)
    if channels_last:
        formats = torch.channels_last if tensor.ndim == 4 else torch.channels_last_3d
        return tensor.contiguous(memory_format=formats).to(memory_format=formats)
    if is_channels_last(tensor) and not tensor.is_contiguous():
        is_seen = needs_dispatcher((tensor,))
        return run("contiguous", {}, X=tensor)[0] if is_seen else to_row_major(tensor)
    return row_major(tensor)
