"""Operators of torch.library, which eager calls on ordinary tensors reach without the dispatcher."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch, _len_torch_dispatch_stack
from torch.autograd import _profiler_enabled, forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_leaves

from ._signatures import is_observed, remember, signature
from ._storage import is_plain, require_memory_of_all

_NAMESPACE = "paddle_lite_ops"
_LIBRARY = torch.library.Library(_NAMESPACE, "DEF")

_Function = Callable[..., Any]


def needs_dispatcher(tensors: Sequence[Tensor | None]) -> bool:
    return is_recorded(tensors) or bool(_profiler_enabled())


def is_recorded(tensors: Sequence[Tensor | None]) -> bool:
    """Whether a compiler or a mode records operators, or a tensor is more than its memory."""
    if is_dynamo_compiling() or _len_torch_dispatch_stack() or is_in_torch_dispatch_mode():
        return True
    for tensor in tensors:
        if tensor is not None and (not is_plain(tensor) or tensor.is_neg()):
            return True
    return False


def records_gradient(tensors: Sequence[Tensor | None]) -> bool:
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            return bool(torch.is_grad_enabled())
    return False


def saved_tensors(ctx: Any, name: str) -> tuple[Tensor, ...]:
    """Their storage may have been resized since the forward pass."""
    tensors: tuple[Tensor, ...] = ctx.saved_tensors
    require_memory_of_all(tensors, f"{name}: a tensor saved for backward")
    return tensors


def with_tangents(differentiate: _Function, grads: Sequence[Tensor | None]) -> Sequence[Any]:
    """Gives differentiate(*grads), which is linear, and so also maps forward mode's tangents."""
    duals = [(None, None)] * len(grads)
    if forward_ad._current_level >= 0:
        duals = [(None, None) if grad is None else forward_ad.unpack_dual(grad) for grad in grads]
    if all(tangent is None for _, tangent in duals):
        return list(differentiate(*grads))
    results = differentiate(*(primal for primal, _ in duals))
    tangents = differentiate(
        *(torch.zeros_like(p) if t is None and p is not None else t for p, t in duals)
    )
    return [
        None if result is None else forward_ad.make_dual(result, tangent)
        for result, tangent in zip(results, tangents, strict=True)
    ]


_by_sample: dict[int, _Function] = {}
_LIBRARY.define("for_sample(Tensor sample, int function) -> Tensor")
_LIBRARY.impl("for_sample", lambda x, number: _by_sample[number](x), "CompositeImplicitAutograd")


def is_batched(tensor: Tensor | None) -> bool:
    """As a gradient is under `is_grads_batched`, and in a vectorized Jacobian."""
    return tensor is not None and bool(_functorch.is_legacy_batchedtensor(tensor))


def sample_by_sample(function: _Function, batched: Tensor) -> Tensor:
    """PyTorch loops over a batch for an operator of single tensors, but not for one of lists."""
    _by_sample[id(function)] = function
    try:
        return torch.ops.paddle_lite_ops.for_sample(batched, id(function))
    finally:
        del _by_sample[id(function)]


def _bypassing(dispatch: _Function, kernel: _Function, count: int) -> _Function:
    """For compiled code, whose calls the dispatcher would only hand on, at five times their cost."""
    known: dict[Any, bool] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        if known.get(key := signature(None, args, kwargs)):
            return kernel(*args)
        result = dispatch(*args, **kwargs)
        if key is not None and key not in known:
            tensors = [each for each in tree_leaves(args) if isinstance(each, Tensor)]
            is_seen = is_observed() or needs_dispatcher(tensors) or records_gradient(tensors)
            remember(known, key, len(args) == count and not is_seen)
        return result

    return call


def register(
    schema: str, kernel: _Function, fake: _Function, remember: _Function, differentiate: _Function
) -> Any:
    """Defines an operator, and returns it."""
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    overload = getattr(getattr(torch.ops, _NAMESPACE), name).default
    label = f"{name}: an input"

    def checked(*args: Any) -> Any:
        require_memory_of_all(args, label)
        return kernel(*args)

    _LIBRARY.impl(name, checked, "CompositeExplicitAutograd")
    torch.library.register_fake(overload, fake, lib=_LIBRARY)
    torch.library.register_autograd(overload, differentiate, setup_context=remember, lib=_LIBRARY)
    overload._op = _bypassing(overload._op, kernel, len(overload._schema.arguments))
    return overload


def define(
    head: str,
    options: str,
    returns: str,
    kernel: _Function,
    fake: _Function,
    remember: _Function = lambda ctx, inputs, output: None,
    differentiate: _Function | None = None,
) -> _Function:
    """Defines the operator `head, options) -> returns`, and returns a function that calls it.

    That function, and the four given, take the arguments of `head`, tensors first, and then one
    tuple of the options, with tuples for lists. `kernel` and `fake` may give None for one of
    several results. `differentiate` returns the gradients of the tensors alone.
    """
    name, _, leading = head.partition("(")
    tensor_count, head_count = leading.count("Tensor"), leading.count(",") + 1

    def refuse(ctx: Any, *grads: Tensor | None) -> None:
        raise NotImplementedError(f"{name}: the operator has no gradient")

    def grouped(args: Sequence[Any]) -> tuple[Any, ...]:
        frozen = [tuple(arg) if isinstance(arg, list) else arg for arg in args]
        return *frozen[:head_count], tuple(frozen[head_count:])

    def for_dispatcher(function: _Function) -> _Function:
        def adapted(*args: Any) -> Any:
            results = function(*grouped(args))
            if not isinstance(results, tuple):
                return results
            return tuple(
                args[0].new_empty(0, dtype=torch.uint8) if result is None else result
                for result in results
            )

        return adapted

    def padded(count: int) -> _Function:
        nothing, label = (None,) * (count - tensor_count), f"{name}: a result's gradient"

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
            require_memory_of_all(grads, label)
            return *with_tangents(partial(differentiate or refuse, ctx), grads), *nothing

        return backward

    overload = register(
        f"{head}, {options}) -> {returns}",
        for_dispatcher(kernel),
        for_dispatcher(fake),
        lambda ctx, inputs, output: remember(ctx, grouped(inputs), output),
        padded(head_count + options.count(",") + 1),
    )

    def forward(ctx: Any, *args: Any) -> Any:
        output = kernel(*args)
        remember(ctx, args, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(padded(head_count + 1))}
    recorded: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)
    # Function.apply's own work is for torch.func, whose tensors never come this way.
    record = super(torch.autograd.Function, recorded).apply

    def call(*args: Any) -> Any:
        tensors = args[:tensor_count]
        if needs_dispatcher(tensors):
            return overload(*args[:-1], *args[-1])
        return record(*args) if records_gradient(tensors) else kernel(*args)

    return call
