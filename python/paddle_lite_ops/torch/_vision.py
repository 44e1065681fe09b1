"""torchvision's functions and modules that we serve. It is never imported unless one must run."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

NAMES = ("roi_align", "roi_pool")
_BINDERS = ("ops", "ops.roi_align", "ops.roi_pool", "ops.poolers", "models.detection.roi_heads")


@cache
def original(name: str) -> Callable[..., Any]:
    """As it was at the first call, which a patch makes before it replaces the function."""
    function: Callable[..., Any] = getattr(import_module(f"torchvision.ops.{name}"), name)
    return function


def is_original(function: Any) -> bool:
    name = function.__name__
    return function.__module__ == f"torchvision.ops.{name}" and function is original(name)


def fallback(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: original(name)(*args, **kwargs)


def bindings() -> Iterator[tuple[Any, str]]:
    """Each of torchvision's modules that is imported and holds one of the functions, and its name."""
    for module in filter(None, (sys.modules.get(f"torchvision.{name}") for name in _BINDERS)):
        for name in NAMES:
            if callable(vars(module).get(name)):
                original(name)
                yield module, name


def module_class(name: str) -> type | None:
    return getattr(sys.modules.get("torchvision.ops"), name, None)
