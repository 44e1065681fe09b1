"""Keeps a module's tensors and a Scope's values in the same memory."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from .. import _core
from .._arrays import give
from .._scope import Scope
from ._admission import has_gpu
from ._memory import DTYPE_NAMES, DTYPES
from ._scope_views import ScopeViews, share
from ._storage import intercepts_operators


def to_torch(value: _core.Tensor) -> Tensor:
    """A view of the same memory."""
    return give(value, "torch")


class SharedState:
    """A copy, by pickling or deep copying, belongs to no scope."""

    def __init__(self, scope: Scope | None = None) -> None:
        self._scope = Scope() if scope is None else scope
        self._views = ScopeViews.of(self._scope)
        self._names: list[str] = []
        # The addresses of those just taken with a version counter that the scope knows.
        self._known: dict[str, int] = {}
        # The module's tensor, and the address that the scope had for it when they last agreed.
        self._lent: dict[str, tuple[Tensor, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedState, ()

    def take(self, variable: Mapping[str, Any], may_be_absent: bool) -> Tensor:
        """The scope's value for an entry of a Program's description."""
        name, shape, dtype = variable["name"], variable["shape"], variable["dtype"]
        view, value = self._views.find(name), self._scope._core.find(name)
        if value is None and not may_be_absent:
            raise ValueError(
                f"ProgramModule: the scope has no value for {name!r}: set it, or run the startup "
                "program"
            )
        if view is not None and not view.is_inference():
            tensor = view
            self._known[name] = view.data_ptr()
        else:
            tensor = torch.zeros(shape, dtype=DTYPES[dtype]) if value is None else to_torch(value)
        if (list(tensor.shape), tensor.dtype) != (shape, DTYPES[dtype]):
            raise ValueError(
                f"ProgramModule: the scope's {name!r} must have the shape {shape} and the dtype "
                f"{dtype}, got {list(tensor.shape)} and {DTYPE_NAMES[tensor.dtype]}"
            )
        self._names.append(name)
        return tensor

    def lend(self, find: Callable[[str], Tensor]) -> None:
        """Puts the module's tensors, which may be new ones, into the scope."""
        for name in self._names:
            self._lend(name, find(name))

    def _lend(self, name: str, tensor: Tensor) -> None:
        before, address = self._lent.pop(name, (None, None))
        reachable = tensor.is_cpu or (tensor.is_cuda and has_gpu())
        if not reachable or tensor.dtype not in DTYPE_NAMES or intercepts_operators(tensor):
            return
        value = self._scope._core.find(name)
        if value is None or value.address != tensor.data_ptr():
            value = share(tensor, name)
            self._scope._core.set_all({name: value})
        is_known = self._known.pop(name, address if before is tensor else None) == value.address
        if not is_known and value.address == tensor.data_ptr():
            self._views.add(name, tensor)
        self._lent[name] = tensor, value.address

    def refresh(self) -> None:
        """Takes over the values that the scope has been given, or that a run has moved, since."""
        for name, (tensor, address) in list(self._lent.items()):
            value = self._scope._core.find(name)
            if value is None or value.address == address:
                continue
            if value.address == tensor.data_ptr():  # PyTorch moved it, and the scope followed.
                self._lent[name] = tensor, value.address
                continue
            with torch.inference_mode(False), torch.no_grad():
                given = to_torch(value)
                if given.shape != tensor.shape:
                    raise ValueError(
                        f"ProgramModule: the scope's {name!r} must have the shape "
                        f"{list(tensor.shape)}, got {list(given.shape)}"
                    )
                # Sharing keeps two modules on one scope together.
                alike = given.device == tensor.device and given.dtype == tensor.dtype
                if alike and given.stride() == tensor.stride():
                    tensor.data = given
                    increment_version([] if tensor.is_inference() else [tensor])
                else:
                    tensor.copy_(given)
            self._lend(name, tensor)
