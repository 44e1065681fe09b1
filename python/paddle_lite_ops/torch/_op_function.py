"""The one call path behind every function of `ops`."""

import json
from collections.abc import Callable
from functools import cache
from inspect import Parameter
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function

from .. import _core
from .._registry import _op_docs
from .._registry._op_function import Op
from ._admission import Refusal, admit
from ._graph import slots_of
from ._memory import FLOATS
from ._ops import _any_op
from ._random_steps import call_with_new_step

_op = cache(Op)


def _fixed(value: Any) -> Any:
    """An attribute cannot be symbolic, so a trace holds only for its present value."""
    if isinstance(value, list | tuple):
        return [_fixed(entry) for entry in value]
    if isinstance(value, torch.SymInt):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def _device(type: str, given: Any) -> Any:
    probe = torch.empty(0, device=given)
    try:
        admit(probe, "device", FLOATS)
    except Refusal as refusal:
        raise TypeError(f"{type}: cannot take {refusal}") from None
    return probe.device


def _wants_a_step(type: str, attrs: dict[str, Any]) -> bool:
    """A random op without a seed of its own follows PyTorch's generator."""
    return any(attrs.get(name, 0) == 0 for name in _core.seeds_of(type))


def _call(type: str, /, *args: Any, **kwargs: Any) -> Any:
    op, attrs = _op(type), dict(kwargs)
    bound = zip(slots_of(type, "inputs"), op.bind(args, attrs), strict=True)
    operands = [(slot, value) for slot, values in bound for value in values]
    tensors = [value for _, value in operands]
    if tensors and has_torch_function(tensors):
        return handle_torch_function(make(type), tensors, *args, **kwargs)
    device = None if tensors else _device(type, attrs.pop("device", None))
    checked = _core.check_attrs(type, {name: _fixed(value) for name, value in attrs.items()})
    draws = _wants_a_step(type, checked) and all(slot != "Step" for slot, _ in operands)
    call = call_with_new_step if draws else _any_op.call
    results = call(type, json.dumps(checked), operands, device=device)
    return op.pack(
        [[value for at, value in results.items() if at[0] == slot.name] for slot in op.results]
    )


# torch.compile then runs it on fake tensors, and has no need to read its code.
torch.compiler.allow_in_graph(_call)


@cache
def make(type: str) -> Callable[..., Any]:
    """The function for an op, with its signature and docstring."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return _call(type, *args, **kwargs)

    info = _op(type).info
    signature = _op_docs.signature(info)
    parameters = [p for p in signature.parameters.values() if p.name not in ("name", "stream")]
    if all(slot.dispensable for slot in info.inputs):
        parameters.append(Parameter("device", Parameter.KEYWORD_ONLY, default=None))
    function.__name__ = function.__qualname__ = type
    function.__module__ = f"{__package__}.ops"
    function.__doc__ = f"{info.doc}\n\nSee paddle_lite_ops.ops.{type} for the arguments."
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
