"""PyTorch's tensors that have the same memory as a scope's values."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol
from weakref import WeakSet

from torch import Tensor
from torch.autograd.graph import increment_version

from .. import _core
from .._runtime._arrays import Crossing, gpu_holding, require_own_memory
from .._runtime._scope import Scope


class _Shared(NamedTuple):
    address: int
    views: list[Tensor]  # One for each of PyTorch's version counters.


class _Lender(Protocol):
    def follow(self, is_needed: Callable[[str], bool]) -> None: ...

    def adopt(self, must_fit: bool) -> None: ...


def share(tensor: Tensor, name: str) -> _core.Tensor:
    label = f"the scope's {name!r}, which a ProgramModule shares,"
    return Crossing(gpu_holding(tensor, label), [tensor]).take(tensor.detach(), label)


class ScopeViews:
    """The scope holds these, as a graph may need a weight after its module is gone."""

    def __init__(self, scope: _core.Scope) -> None:
        self._scope, self._shared = scope, dict[str, _Shared]()
        self.lenders = WeakSet[_Lender]()

    @staticmethod
    def of(scope: Scope) -> "ScopeViews":
        if not isinstance(scope._sharer, ScopeViews):
            scope._sharer = ScopeViews(scope._core)
        return scope._sharer

    def find(self, name: str) -> Tensor | None:
        """A new view of the value, if it has one already, with the same version counter."""
        self.check(name.__eq__, [name])
        return self._shared[name].views[0].detach() if name in self._shared else None

    def add(self, name: str, tensor: Tensor) -> None:
        if name not in self._shared or self._shared[name].address != tensor.data_ptr():
            self._shared[name] = _Shared(tensor.data_ptr(), [])
        self._shared[name].views.append(tensor.detach())

    def check(self, is_needed: Callable[[str], bool], names: Iterable[str] | None = None) -> None:
        for name in list(self._shared if names is None else names):
            if (shared := self._shared.get(name)) is None:
                continue
            value, view = self._scope.find(name), shared.views[0]
            if value is None or value.address != shared.address:
                self._shared.pop(name, None)
            elif is_needed(name):
                # PyTorch can resize a storage, or move it, under those who share it.
                require_own_memory(view, f"the scope's {name!r}, which a ProgramModule shares,")
                if view.data_ptr() != shared.address:
                    self._scope.set_all({name: share(view, name)})
                    self._shared[name] = _Shared(view.data_ptr(), shared.views)
        for lender in list(self.lenders) if names is None else ():
            lender.follow(is_needed)

    def adopt(self) -> None:
        self.check(lambda _: False)
        for lender in list(self.lenders):
            lender.adopt(must_fit=False)

    def note_updates(self, names: Iterable[str]) -> None:
        """As after a step of torch.optim, a backward pass that needs an old value then raises."""
        for name in names:
            if (shared := self._shared.get(name)) is not None:
                increment_version([view for view in shared.views if not view.is_inference()])
