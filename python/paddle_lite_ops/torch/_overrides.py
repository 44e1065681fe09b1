"""Our kernels beneath __torch_function__, whose handlers know a function by its identity.

Subclasses and modes are shown PyTorch's own function, as they would be without us. Only a call
that they all pass on reaches ours.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch._C import _is_torch_function_enabled
from torch.nn import functional
from torch.overrides import (
    TorchFunctionMode,
    _get_current_function_mode_stack,
    _get_overloaded_args,
    _pop_mode,
    _push_mode,
)

_Function = Callable[..., Any]


class _Beneath(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, originals: Mapping[str, _Function], serve: _Function) -> None:
        super().__init__()
        self._originals, self._serve = originals, serve

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name not in self._originals or (
            function is not self._originals[name] and function is not getattr(functional, name)
        ):
            return function(*args, **kwargs)
        subclassed = _get_overloaded_args((*args, *kwargs.values()))
        subclassed = [value for value in subclassed if type(value) is not Tensor]
        if not subclassed or not _is_torch_function_enabled():
            return self._serve(name, args, kwargs)
        # PyTorch would go on to the subclasses without this mode, which their own call must meet.
        with self:
            for value in subclassed:
                result = value.__torch_function__(function, types, args, kwargs)
                if result is not NotImplemented:
                    return result
        raise TypeError(f"{name}: no implementation in __torch_function__ of {list(types)}")


def call_through_handlers(
    originals: Mapping[str, _Function], serve: _Function, name: str, args: Any, kwargs: Any
) -> Any:
    """Calls `originals[name]`. What the handlers pass on goes to `serve(name, args, kwargs)`."""
    modes = _get_current_function_mode_stack()
    _replace_modes([_Beneath(originals, serve), *modes])
    try:
        return originals[name](*args, **kwargs)
    finally:
        _replace_modes(modes)


def _replace_modes(modes: Sequence[Any]) -> None:
    for _ in _get_current_function_mode_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)
