"""A call that repeats an earlier one goes straight to the kernel that that one ended in.

Checking and translating the arguments takes several times as long as pooling a small tensor.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._operator import needs_dispatcher
from ._signatures import is_observed, remember, signature


class Kernel(NamedTuple):
    """`run((*before, input, *rest), last, -1)` gives the result first."""

    run: Callable[..., Any]
    last: bool
    rest: tuple[Any, ...] = ()
    # Given if a second result is saved for backward. It serves where `run` leaves that out.
    run_for_saved: Callable[..., Any] | None = None
    position: int = 0  # Of the input, among the arguments of the autograd function.
    before: tuple[Any, ...] = ()


_Offers = list[tuple[Tensor, Tensor, Kernel]]
_offers: ContextVar[_Offers | None] = ContextVar("offers", default=None)


def offer(input: Tensor, out: Tensor, *kernel: Any, **more: Any) -> None:
    """Tells of the Kernel that made `out` from `input`, and in a backward pass from what was saved."""
    if (offers := _offers.get()) is not None:
        offers.append((input, out, Kernel(*kernel, **more)))


def _with_offer(function: Callable[[], Any], input: Any) -> tuple[Any, Kernel | None]:
    """Its result, and the kernel if that did all the work."""
    offers: _Offers = []
    token = _offers.set(offers)
    try:
        result = function()
    finally:
        _offers.reset(token)
    if len(offers) != 1 or offers[0][0] is not input or offers[0][1] is not result:
        return result, None
    # An inference tensor does not tell whether it was changed.
    is_all = not (needs_dispatcher((input,)) or result.is_inference()) and result._version == 0
    return result, offers[0][2] if is_all else None


@cache
def _repeating(function: Any) -> Callable[..., Tensor]:
    """The autograd function, for a call whose context will be that of an earlier one."""

    def forward(ctx: Any, earlier: tuple[Any, ...], input: Tensor) -> Any:
        run, last, rest, run_for_saved, _, _, _, _ = ctx.earlier = earlier
        # The methods that set this and to_save would show in a tiny call's time.
        ctx.materialize_grads = False
        if run_for_saved is None:
            return run((input,) + rest, last, -1)[0]  # noqa: RUF005
        results = run((input,), last, -1)
        out, saved = run_for_saved((input,), last) if results[1] is None else results
        ctx.to_save = (saved,)
        return out

    def backward(ctx: Any, grad: Tensor | None) -> tuple[Any, ...]:
        if grad is None:
            return None, None
        *_, position, _, context, gradients = ctx.earlier
        saved = ctx.saved_tensors
        if kernel := gradients.get(key := signature(None, grad, saved)):
            values = *kernel.before, grad, *(saved or kernel.rest)
            if results := kernel.run(values, kernel.last, -1):
                return None, results[0]
        # A checkpoint lets the saved tensors be unpacked only once.
        earlier = SimpleNamespace(**context, saved_tensors=saved)
        found, kernel = _with_offer(lambda: function.backward(earlier, grad)[position], grad)
        if kernel is not None and not (found.requires_grad or is_observed()):
            remember(gradients, key, kernel)
        return None, found

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    made: Any = type(function.__name__, (torch.autograd.Function,), methods)
    # Function.apply's own work is for torch.func, whose tensors never come this way.
    record: Callable[..., Tensor] = super(torch.autograd.Function, made).apply
    return record


def _shortcut(kernel: Kernel, node: Any) -> Callable[[Tensor], Any]:
    if node is not None:
        return partial(_repeating(node._forward_cls), (*kernel, dict(vars(node)), {}))
    run, last, rest, *_ = kernel
    return lambda input: run((input,) + rest, last, -1)[0]  # noqa: RUF005


def _has_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) or (
        isinstance(value, tuple | list) and any(map(_has_tensor, value))
    )


def call_and_learn(
    table: dict[bytes, Any], key: bytes | None, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """If the call is just one kernel's, `table[key]` becomes a function of its first argument."""
    result, kernel = _with_offer(partial(function, *args, **kwargs), args[0] if args else None)
    # A signature does not have the value of a size that is given as a tensor.
    if key and kernel is not None and not _has_tensor((*args[1:], *kwargs.values())):
        remember(table, key, _shortcut(kernel, result.grad_fn))
    return result
