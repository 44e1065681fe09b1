"""The methods of PyTorch's modules: which are its own, and which now look for a mark."""

from collections.abc import Callable
from typing import Any

# For each wrapped method, the one that it replaced: of the forward methods that then run rewritten,
# and of the methods of torch.nn that then call a function of ours.
UNWRAPPED: dict[Any, Callable[..., Any]] = {}
SWITCHED: dict[Any, Callable[..., Any]] = {}


def is_own(kind: type, name: str) -> bool:
    """Whether the method is the one that its library wrote, so that we know what it does."""
    file: str = getattr(getattr(kind, name), "__globals__", {}).get("__name__", "")
    return file == kind.__module__


def own(kind: type, name: str = "forward") -> Any:
    """That method. If it has been replaced already, a value that no method is."""
    return getattr(kind, name) if is_own(kind, name) else object()
