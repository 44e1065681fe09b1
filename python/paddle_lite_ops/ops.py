"""A function for every registered op, made from its declaration.

Given Variables, a function appends its op to their program. Given arrays, it runs at once where
they live and returns arrays of the same library.
"""

from . import _core
from ._registry import _op_function


def __getattr__(name: str) -> object:
    types = _core.list_ops()
    if name == "__all__":
        return types
    if name not in types:
        raise AttributeError(f"there is no op {name!r}{_core.suggest_name(name, types)}")
    return globals().setdefault(name, _op_function.make(name))


def __dir__() -> list[str]:
    return _core.list_ops()
