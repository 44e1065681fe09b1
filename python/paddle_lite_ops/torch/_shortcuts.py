"""A call that repeats an earlier one goes straight to the kernel that that one ended in.

Checking and translating the arguments takes several times as long as pooling a small tensor.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._operator import needs_dispatcher
from ._signatures import remember


class Kernel(NamedTuple):
    """`run((input, *rest), last, -1)` gives the result first."""

    run: Callable[..., Any]
    last: bool
    rest: tuple[Any, ...] = ()
    # Given if a second result is saved for backward. It serves where `run` leaves that out.
    run_for_saved: Callable[..., Any] | None = None
    position: int = 0  # Of the input, among the arguments of the autograd function.


_offers: ContextVar[list[tuple[Tensor, Tensor, Kernel]] | None] = ContextVar("offers", default=None)


def offer(input: Tensor, out: Tensor, *kernel: Any) -> None:
    """Tells of the Kernel that made `out` from `input` alone."""
    if (offers := _offers.get()) is not None:
        offers.append((input, out, Kernel(*kernel)))


@cache
def _repeating(function: Any) -> Callable[..., Tensor]:
    """The autograd function, for a call whose context will be that of an earlier one."""

    def forward(ctx: Any, earlier: tuple[Any, ...], input: Tensor) -> Any:
        run, last, rest, run_for_saved, _, _ = ctx.earlier = earlier
        ctx.set_materialize_grads(False)
        if run_for_saved is None:
            return run((input,) + rest, last, -1)[0]  # noqa: RUF005
        results = run((input,), last, -1)
        out, saved = run_for_saved((input,), last) if results[1] is None else results
        ctx.save_for_backward(saved)
        return out

    def backward(ctx: Any, grad: Tensor | None) -> tuple[Any, ...]:
        *_, position, context = ctx.earlier
        vars(ctx).update(context)
        return None, None if grad is None else function.backward(ctx, grad)[position]

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    made: Any = type(function.__name__, (torch.autograd.Function,), methods)
    # Function.apply's own work is for torch.func, whose tensors never come this way.
    record: Callable[..., Tensor] = super(torch.autograd.Function, made).apply
    return record


def _shortcut(kernel: Kernel, node: Any) -> Callable[[Tensor], Any]:
    if node is not None:
        return partial(_repeating(node._forward_cls), (*kernel, dict(vars(node))))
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
    offers: list[tuple[Tensor, Tensor, Kernel]] = []
    token = _offers.set(offers)
    try:
        result = function(*args, **kwargs)
    finally:
        _offers.reset(token)
    # A signature does not have the value of a size that is given as a tensor.
    if key and args and len(offers) == 1:
        input, out, kernel = offers[0]
        is_all = input is args[0] and out is result and not needs_dispatcher((input,))
        is_all = is_all and not _has_tensor((*args[1:], *kwargs.values()))
        # An inference tensor does not tell whether it was changed.
        if is_all and not out.is_inference() and out._version == 0:
            remember(table, key, _shortcut(kernel, out.grad_fn))
    return result
