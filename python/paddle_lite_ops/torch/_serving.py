"""What stands between a function of PyTorch's signature and our operators."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.overrides import handle_torch_function, has_torch_function

from ._admission import Refusal

_Function = TypeVar("_Function", bound=Callable[..., Any])

# PyTorch's own functions, before any patch.
ORIGINALS: dict[str, Callable[..., Any]] = dict(vars(torch.nn.functional))

_implementations: dict[str, tuple[Callable[..., Any], str]] = {}
_lenient: dict[str, Callable[..., Any]] = {}
_strict: dict[str, Callable[..., Any]] = {}
_warned: set[str] = set()
_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (__file__, torch.__file__))


def function_for(key: str, strict: bool) -> Callable[..., Any]:
    return _strict[key] if strict else _lenient[key]


def warn_afresh() -> None:
    _warned.clear()


def _warn_once(name: str, reason: str) -> None:
    if reason in _warned:
        return
    _warned.add(reason)
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"paddle_lite_ops: {name} cannot take {reason}; PyTorch serves such calls instead",
        stacklevel=level,
    )


def _serve(key: str, strict: bool, /, *args: Any, **kwargs: Any) -> Any:
    values = (*args, *kwargs.values()) if kwargs else args
    if has_torch_function(values):
        return handle_torch_function(function_for(key, strict), values, *args, **kwargs)
    implementation, name = _implementations[key]
    try:
        return implementation(*args, **kwargs)
    except Refusal as refusal:
        reason = str(refusal)
    except (TypeError, ValueError) as error:
        if error.__class__ in (TypeError, ValueError) and not str(error).startswith(name):
            error.args = (f"{name}: {error}",)
        raise
    if strict:
        raise NotImplementedError(f"{name} cannot take {reason}, and strict is set")
    _warn_once(name, reason)
    return ORIGINALS[name](*args, **kwargs)


# torch.compile then runs it on fake tensors, and has no need to read its code.
torch.compiler.allow_in_graph(_serve)


def served(name: str, implementation: _Function, key: str | None = None) -> _Function:
    """The stand-in for that function of torch.nn.functional, which gets what is refused."""
    key = key or name
    _implementations[key] = implementation, name
    implementation.__name__ = implementation.__qualname__ = name
    implementation.__doc__ = f"As torch.nn.functional.{name}, by paddle_lite_ops' kernels."

    def stand_in(strict: bool) -> Callable[..., Any]:
        @functools.wraps(implementation)
        def function(*args: Any, **kwargs: Any) -> Any:
            return _serve(key, strict, *args, **kwargs)

        return function

    _lenient[key], _strict[key] = stand_in(False), stand_in(True)
    return cast(_Function, _lenient[key])
