"""What stands between a function of PyTorch's signature and our operators."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function, has_torch_function

from . import _vision
from ._admission import Refusal
from ._shortcuts import call_and_learn
from ._signatures import signature
from ._storage import MissingMemory

_Function = TypeVar("_Function", bound=Callable[..., Any])

# PyTorch's own functions, before any patch.
ORIGINALS: dict[str, Callable[..., Any]] = dict(vars(torch.nn.functional))
ORIGINALS |= {name: _vision.fallback(name) for name in _vision.NAMES}

_implementations: dict[str, Callable[..., Any]] = {}
_served: dict[str, Callable[..., Any]] = {}
_shortcuts: dict[Any, Callable[..., Any]] = {}
_warned: set[str] = set()
_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (__file__, torch.__file__))


def warn_afresh() -> None:
    _warned.clear()


def refuse(name: str, reason: str, strict: bool) -> None:
    """Tells of a call that goes to PyTorch, once for each reason."""
    if strict:
        raise NotImplementedError(f"{name} cannot take {reason}, and strict is set")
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


def name_in(error: Exception, name: str) -> None:
    """Begins one of our own messages with the function's name."""
    if type(error) in (TypeError, ValueError, MissingMemory) and not str(error).startswith(name):
        error.args = (f"{name}: {error}",)


def _serve(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _serve_anew(name, None, args, kwargs)


# torch.compile then runs it on fake tensors, and has no need to read the code behind it.
torch.compiler.allow_in_graph(_serve)


def _serve_anew(name: str, key: bytes | None, args: Any, kwargs: Any) -> Any:
    values = (*args, *kwargs.values()) if kwargs else args
    if has_torch_function(values):
        return handle_torch_function(_served[name], values, *args, **kwargs)
    try:
        return call_and_learn(_shortcuts, key, _implementations[name], args, kwargs)
    except Refusal as refusal:
        reason = str(refusal)
    except (TypeError, ValueError) as error:
        name_in(error, name)
        raise
    refuse(name, reason, strict=False)
    return ORIGINALS[name](*args, **kwargs)


def served(name: str, implementation: _Function) -> _Function:
    """Our function of that name. PyTorch's or torchvision's gets what is refused."""
    implementation.__name__ = implementation.__qualname__ = name
    home = "torchvision.ops" if name in _vision.NAMES else "torch.nn.functional"
    implementation.__doc__ = f"As {home}.{name}, by paddle_lite_ops' kernels."

    @functools.wraps(implementation)
    def function(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return _serve(name, *args, **kwargs)
        shortcut = _shortcuts.get(key := signature(name, args, kwargs))
        return shortcut(args[0]) if shortcut else _serve_anew(name, key, args, kwargs)

    _implementations[name], _served[name] = implementation, function
    return cast(_Function, function)
