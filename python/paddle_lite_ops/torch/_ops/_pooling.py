"""The pooling operators, on batched tensors. Each gradient is an operator with a gradient too."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .._inference import infer, longest_adaptive_window
from .._memory import DTYPE_NAMES, Outline, dense
from .._operator import define, saved_tensors
from .._shortcuts import offer
from ._call import Call
from ._reordering import for_kernel

_Sizes = tuple[int, ...]
_Window = tuple[Any, ...]

# When adaptive, kernel_size is the size of the output.
_WINDOW = (
    "SymInt[] kernel_size, int[] stride, int[] padding, int[] dilation, bool ceil_mode, "
    "bool adaptive"
)
_AVERAGE = f"{_WINDOW}, bool count_include_pad, int divisor_override"


def _attrs(
    kernel_size: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    ceil_mode: bool,
    adaptive: bool,
    count_include_pad: bool | None = None,
    divisor_override: int = 0,
) -> dict[str, Any]:
    attrs: dict[str, Any] = {"ksize": tuple(map(int, kernel_size)), "adaptive": adaptive}
    if not adaptive:
        attrs |= {"strides": stride, "paddings": padding, "dilations": dilation}
        attrs["ceil_mode"] = ceil_mode
    if count_include_pad is not None:
        attrs |= {"pooling_type": "avg", "exclusive": not count_include_pad}
        attrs["divisor_override"] = divisor_override
    return attrs


def _forward_op(window: _Window, with_indices: bool) -> tuple[str, dict[str, Any]]:
    rank, attrs = len(window[0]), _attrs(*window)
    if with_indices:
        return f"max_pool{rank}d_with_index", attrs | {"mask_dtype": "int64"}
    return f"pool{rank}d", attrs


@lru_cache(maxsize=1024)
def _forward_call(window: _Window, with_indices: bool, with_offsets: bool) -> Call:
    slots = ["Out"] + ["Mask"] * with_indices + ["Offsets"] * with_offsets
    outputs = [(slot, 0) for slot in slots]
    return Call(*_forward_op(window, with_indices), ["X"], outputs)


@lru_cache(maxsize=1024)
def _backward_call(window: _Window, with_offsets: bool) -> Call:
    type, attrs = _forward_op(window, False)
    inputs = ["X", "Out", "Out@GRAD"] + ["Offsets"] * with_offsets
    return Call(f"{type}_grad", attrs, inputs, [("X@GRAD", 0)])


def _spread(
    grad: Tensor, offsets: Tensor | None, size: _Sizes, last: bool, window: _Window
) -> Tensor:
    dtype, call = DTYPE_NAMES[grad.dtype], _backward_call(window, offsets is not None)
    values = (_core.Outline(size, dtype, last), _core.Outline(grad.shape, dtype, last))
    grad = for_kernel(grad, last)
    (out,) = call.run_with_private((*values, grad, *(() if offsets is None else (offsets,))), last)
    offer(grad, out, call.run, last, before=values)
    return dense(out, last)


def _pooled_shape(shape: Sequence[int], dtype: Any, window: _Window) -> tuple[Sequence[int], int]:
    """And the bytes of a maximum's offsets, or 0. The sizes may be symbolic."""
    size, planes, given = window[0], shape[2:], shape
    # An attribute cannot be symbolic, as an adaptive size may be, so one window stands for all.
    # Only in vast planes does an offset's width depend on more than the window.
    by_one_window = (
        window[5] and not all(isinstance(n, int) for n in size) and math.prod(planes) < 2**31
    )
    if by_one_window:
        given = 1, 1, *map(longest_adaptive_window, planes, size)
        window = (1,) * len(size), *window[1:]
    outputs = infer(*_forward_op(window, False), [("X", Outline(given, dtype, False))])
    offsets = outputs["Offsets", 0].shape[0] if ("Offsets", 0) in outputs else 0
    if by_one_window:
        shape = *shape[:2], *size
        return shape, offsets * math.prod(shape)
    return outputs["Out", 0].shape, offsets


def _max_pool(
    input: Tensor, last: bool, with_indices: bool, with_offsets: bool, window: _Window
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    call, given = _forward_call(window, with_indices, with_offsets), (dense(input, last),)
    results = call.run_with_private(given, last)
    if not with_indices:
        offer(
            given[0],
            results[0],
            call.run,
            last,
            (),
            call.run_with_private if with_offsets else None,
        )
    offsets = results.pop() if with_offsets else None
    if last:
        results = [dense(result, last) for result in results]
    return results[0], results[1] if with_indices else None, offsets


def _fake_max_pool(
    input: Tensor, last: bool, with_indices: bool, with_offsets: bool, window: _Window
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    shape, offset_bytes = _pooled_shape(input.shape, input.dtype, window)
    offsets = Outline((offset_bytes,), torch.uint8, False)
    return (
        Outline(shape, input.dtype, last).empty(input.device),
        Outline(shape, torch.int64, last).empty(input.device) if with_indices else None,
        offsets.empty(input.device) if with_offsets else None,
    )


def _remember_max_pool(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
    input, ctx.last, _, ctx.has_offsets, ctx.window = inputs
    ctx.size = input.shape
    ctx.set_materialize_grads(False)
    # A graph that was traced without gradients asks for no offsets, and may yet be trained.
    ctx.save_for_backward(output[2] if ctx.has_offsets else input)


def _differentiate_max_pool(ctx: Any, grad: Tensor | None, *_: object) -> tuple[Any, ...]:
    if grad is not None:
        (saved,) = saved_tensors(ctx, "max_pool")
        if not ctx.has_offsets:
            saved = max_pool(saved.detach(), ctx.last, False, True, ctx.window)[2]
        grad = _max_pool_backward(grad, saved, ctx.size, ctx.last, ctx.window)
    return (grad,)


max_pool = define(
    "max_pool(Tensor input, bool channels_last, bool with_indices, bool with_offsets",
    _WINDOW,
    "(Tensor, Tensor, Tensor)",
    _max_pool,
    _fake_max_pool,
    _remember_max_pool,
    _differentiate_max_pool,
)


@lru_cache(maxsize=1024)
def _mask_call(window: _Window, last: bool) -> Call:
    attrs = _attrs(*window) | {"data_format": "NHWC" if last else "NCHW"}
    return Call(f"offsets_to_mask{len(window[0])}d", attrs, ["Offsets", "X"], [("Mask", 0)])


def _mask(offsets: Tensor, size: _Sizes, last: bool, window: _Window) -> Tensor:
    x = _core.Outline((size[0], *size[2:], size[1]) if last else size, "float32", False)
    (mask,) = _mask_call(window, last).run((offsets.contiguous(), x), False, -1)
    return mask.movedim(-1, 1) if last else mask


def _fake_mask(offsets: Tensor, size: _Sizes, last: bool, window: _Window) -> Tensor:
    return Outline(_pooled_shape(size, torch.float32, window)[0], torch.int64, last).empty(
        offsets.device
    )


_offsets_to_mask = define(
    "offsets_to_mask(Tensor offsets, SymInt[] input_size, bool channels_last",
    _WINDOW,
    "Tensor",
    _mask,
    _fake_mask,
)


def _gather(planes: Tensor, indices: Tensor, last: bool) -> Tensor:
    """Each plane's values at its indices, and 0 for an index of -1."""
    order = [0, *range(2, planes.ndim), 1] if last else list(range(planes.ndim))

    def flat(tensor: Tensor) -> Tensor:
        batch, channels, *sizes = tensor.shape
        shape = (batch, math.prod(sizes), channels) if last else (batch, channels, math.prod(sizes))
        return tensor.permute(order).reshape(shape)

    places = flat(indices)
    values = flat(planes).gather(1 if last else 2, places.clamp(min=0).long())
    values = values.masked_fill(places < 0, 0).reshape([indices.shape[axis] for axis in order])
    return values.permute([order.index(axis) for axis in range(len(order))])


def _remember_max_pool_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    grad, offsets, ctx.size, ctx.last, ctx.window = inputs
    ctx.pooled = grad.shape
    ctx.save_for_backward(offsets)


def _differentiate_max_pool_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    if grad.numel() == 0:
        grad = grad.new_zeros(ctx.pooled)
    else:
        (offsets,) = saved_tensors(ctx, "max_pool_backward")
        indices = _offsets_to_mask(offsets, ctx.size, ctx.last, ctx.window)
        grad = _gather(grad, indices, ctx.last)
    return grad, None


_max_pool_backward = define(
    "max_pool_backward(Tensor grad, Tensor offsets, SymInt[] input_size, bool channels_last",
    _WINDOW,
    "Tensor",
    _spread,
    lambda grad, _, size, last, window: Outline(size, grad.dtype, last).empty(grad.device),
    _remember_max_pool_backward,
    _differentiate_max_pool_backward,
)


def _avg_pool(input: Tensor, last: bool, window: _Window) -> Tensor:
    run, input = _forward_call(window, False, False).run, dense(input, last)
    (out,) = run((input,), last, -1)
    offer(input, out, run, last)
    return dense(out, last)


def _fake_avg_pool(input: Tensor, last: bool, window: _Window) -> Tensor:
    shape = _pooled_shape(input.shape, input.dtype, window)[0]
    return Outline(shape, input.dtype, last).empty(input.device)


def _remember_avg_pool(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    input, ctx.last, ctx.window = inputs
    ctx.size = input.shape


def _differentiate_avg_pool(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    return (_avg_pool_backward(grad, ctx.size, ctx.last, ctx.window),)


avg_pool = define(
    "avg_pool(Tensor input, bool channels_last",
    _AVERAGE,
    "Tensor",
    _avg_pool,
    _fake_avg_pool,
    _remember_avg_pool,
    _differentiate_avg_pool,
)


def _remember_avg_pool_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, _, ctx.last, ctx.window = inputs


def _differentiate_avg_pool_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    return (avg_pool(grad, ctx.last, ctx.window),)


_avg_pool_backward = define(
    "avg_pool_backward(Tensor grad, SymInt[] input_size, bool channels_last",
    _AVERAGE,
    "Tensor",
    lambda grad, size, last, window: _spread(grad, None, size, last, window),
    lambda grad, size, last, window: Outline(size, grad.dtype, last).empty(grad.device),
    _remember_avg_pool_backward,
    _differentiate_avg_pool_backward,
)


@lru_cache(maxsize=1024)
def _unpool_call(size: _Sizes) -> Call:
    type = ("unpool1d", "unpool", "unpool3d")[len(size) - 1]
    return Call(type, {"output_size": size}, ["X", "Indices"], [("Out", 0)])


def _max_unpool(input: Tensor, indices: Tensor, last: bool, options: tuple[_Sizes]) -> Tensor:
    given = dense(input, last), dense(indices, last)
    return dense(_unpool_call(*options).run(given, last, -1)[0], last)


def _fake_max_unpool(input: Tensor, indices: Tensor, last: bool, options: tuple[_Sizes]) -> Tensor:
    return Outline((*input.shape[:2], *options[0]), input.dtype, last).empty(input.device)


def _remember_max_unpool(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, indices, ctx.last, _ = inputs
    ctx.save_for_backward(indices)


def _differentiate_max_unpool(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    """As in PyTorch, and unlike in `unpool_grad`, every duplicate of an index gets the gradient."""
    (indices,) = saved_tensors(ctx, "max_unpool")
    return _gather(grad, indices, ctx.last), None


max_unpool = define(
    "max_unpool(Tensor input, Tensor indices, bool channels_last",
    "SymInt[] output_size",
    "Tensor",
    _max_unpool,
    _fake_max_unpool,
    _remember_max_unpool,
    _differentiate_max_unpool,
)
