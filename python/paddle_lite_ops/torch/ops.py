"""A function for every registered op, as in `paddle_lite_ops.ops`, that PyTorch can differentiate."""

from typing import Any

from .. import _core
from . import _op_function


def __getattr__(name: str) -> Any:
    types = _core.list_ops()
    if name == "__all__":
        return types
    if name not in types:
        raise AttributeError(f"there is no op {name!r}{_core.suggest_name(name, types)}")
    return globals().setdefault(name, _op_function.make(name))


def __dir__() -> list[str]:
    return _core.list_ops()
