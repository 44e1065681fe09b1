"""PyTorch's functions and methods: which are its own, and which now look for a mark."""

from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType
from typing import Any

from torch.nn import functional

from .._serving import ORIGINALS

_LIBRARIES = "torch.", "torchvision."
# For each wrapped method, the one that it replaced: of the forward methods that then run rewritten,
# and of the methods of torch.nn that then call a function of ours.
UNWRAPPED: dict[Any, Callable[..., Any]] = {}
SWITCHED: dict[Any, Callable[..., Any]] = {}


def _is_a_librarys(function: Any) -> bool:
    file: str = getattr(function, "__globals__", {}).get("__name__", "")
    is_ours = file.partition(".")[0] == "paddle_lite_ops"
    return is_ours or type(function) is BuiltinFunctionType or file.startswith(_LIBRARIES)


def is_own(kind: type, name: str) -> bool:
    """Whether the method is the one that its library wrote, so that we know what it does."""
    method = getattr(kind, name)
    names = [f"{each.__name__}.{name}" for each in kind.__mro__]
    is_in_place = kind.__module__.startswith(_LIBRARIES) and _is_a_librarys(method)
    return is_in_place and method.__qualname__ in names


def own(kind: type, name: str = "forward") -> Any:
    """That method. If it has been replaced already, a value that no method is."""
    return getattr(kind, name) if is_own(kind, name) else object()


# As ORIGINALS, to know a function by. One that was replaced before our import is not known.
OWN: dict[str, Any] = {
    name: function if _is_a_librarys(function) else object() for name, function in ORIGINALS.items()
}


@cache
def _functions_of(method: Any) -> list[tuple[dict[str, Any], str]]:
    """Where it finds each function that it calls: torchvision's are in its own file."""
    scope = method.__globals__
    names = [name for name in method.__code__.co_names if callable(ORIGINALS.get(name))]
    return [
        (scope if name in scope else vars(functional), name) for name in names if name[0] != "_"
    ]


def calls_replacement(method: Any) -> bool:
    """Whether a method of PyTorch's would call a function that is neither PyTorch's nor `patch`'s."""
    for scope, name in _functions_of(method):
        function = scope[name]
        if function is not OWN[name] and not (
            _is_a_librarys(function) and function.__name__ == name
        ):
            return True
    return False
