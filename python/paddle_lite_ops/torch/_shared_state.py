"""Keeps a module's tensors and a Scope's values in the same memory."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import increment_version

from .. import _core
from .._runtime._arrays import give
from .._runtime._scope import Scope
from ._admission import has_gpu
from ._memory import DTYPE_NAMES, DTYPES
from ._scope_views import ScopeViews, share
from ._storage import intercepts_operators


def to_torch(value: _core.Tensor) -> Tensor:
    """A view of the same memory."""
    return give(value, "torch")


class _Lent(NamedTuple):
    """The module's tensor, and its address and the scope's when they last agreed."""

    tensor: Tensor
    own_address: int
    address: int


class SharedState:
    """A copy, by pickling or deep copying, belongs to no scope."""

    def __init__(self, scope: Scope | None = None) -> None:
        self._scope = Scope() if scope is None else scope
        self._views = ScopeViews.of(self._scope)
        self._names: list[str] = []
        # The addresses of those just taken with a version counter that the scope knows.
        self._known: dict[str, int] = {}
        self._lent: dict[str, _Lent] = {}
        self._views.lenders.add(self)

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

    def replace(self, name: str, tensor: Tensor) -> None:
        if name in self._names:
            self._lend(name, tensor)

    def follow(self, is_needed: Callable[[str], bool]) -> None:
        """Lends again the tensors whose `data` has been set, unless the scope's value has been."""
        for name, lent in list(self._lent.items()):
            if lent.tensor.data_ptr() != lent.own_address and is_needed(name):
                value = self._scope._core.find(name)
                if value is not None and value.address == lent.address:
                    self._lend(name, lent.tensor)

    def _lend(self, name: str, tensor: Tensor) -> None:
        before, _, address = self._lent.get(name, (None, None, None))
        reachable = tensor.is_cpu or (tensor.is_cuda and has_gpu())
        if not reachable or tensor.dtype not in DTYPE_NAMES or intercepts_operators(tensor):
            self._lent.pop(name, None)
            return
        value = self._scope._core.find(name)
        if value is None or value.address != tensor.data_ptr():
            value = share(tensor, name)
            self._scope._core.set_all({name: value})
        is_known = self._known.pop(name, address if before is tensor else None) == value.address
        if not is_known and value.address == tensor.data_ptr():
            self._views.add(name, tensor)
        self._lent[name] = _Lent(tensor, tensor.data_ptr(), value.address)

    def refresh(self) -> None:
        self.follow(lambda _: True)
        self.adopt(must_fit=True)

    def adopt(self, must_fit: bool) -> None:
        """Takes over the values that the scope has been given, or that a run has moved, since."""
        for name, (tensor, _, address) in list(self._lent.items()):
            value = self._scope._core.find(name)
            if value is None or value.address == address:
                continue
            if value.address == tensor.data_ptr():  # PyTorch moved it, and the scope followed.
                self._lent[name] = _Lent(tensor, value.address, value.address)
                continue
            if tuple(value.shape) != tensor.shape and not must_fit:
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


class SharingModule(nn.Module):  # type: ignore[misc]
    """A parameter or buffer that is assigned to it takes the old one's place in the scope too."""

    def forward(self) -> None:
        """It only holds tensors. Calling it runs its hooks, by which pruning sets those."""

    def note_shared(self, attribute: str, state: SharedState, name: str) -> None:
        self.__dict__.setdefault("_shared_as", {})[attribute] = state, name

    def __setattr__(self, attribute: str, value: Any) -> None:
        super().__setattr__(attribute, value)
        state, name = vars(self).get("_shared_as", {}).get(attribute, (None, None))
        is_state = state is not None and (
            attribute in self._parameters or attribute in self._buffers
        )
        # DataParallel's replicas have the original's attributes, and copies of its tensors.
        if is_state and isinstance(value, Tensor) and not vars(self).get("_is_replica"):
            state.replace(name, value)
