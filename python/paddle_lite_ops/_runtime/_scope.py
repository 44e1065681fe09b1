"""The values that last from run to run."""

import reprlib
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from typing import Any, Protocol

from numpy.typing import NDArray

from .. import _core
from .._registry._registry import require_text
from ._arrays import Crossing, gpu_holding


class Sharer(Protocol):
    """A library whose tensors have the same memory as some of a scope's values."""

    def check(self, is_needed: Callable[[str], bool]) -> None:
        """Follows memory that the library has moved, and raises if it has freed what is needed."""

    def adopt(self) -> None:
        """Takes over the values that the scope has been given, or that a run has moved."""

    def note_updates(self, names: Iterable[str]) -> None:
        """A run is about to change these values in place."""


class Scope(MutableMapping[str, Any]):
    """The values of persistable variables. Setting copies any array; reading gives a NumPy copy.

    Each call, `items` and `update` too, comes between two of another thread's runs.
    """

    def __init__(self) -> None:
        self._core = _core.Scope()
        self._sharer: Sharer | None = None

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._snapshot([name] if isinstance(name, str) else [])[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._set_all([(name, value)])

    def __delitem__(self, name: str) -> None:
        if not isinstance(name, str) or not self._core.erase(name):
            raise KeyError(name)
        self._check_shared(lambda _: False)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._core.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._core.names())

    def __len__(self) -> int:
        return len(self._core.names())

    def items(self) -> ItemsView[str, NDArray[Any]]:
        return self._snapshot().items()

    def values(self) -> ValuesView[NDArray[Any]]:
        return self._snapshot().values()

    def update(self, other: Any = (), /, **named: Any) -> None:
        """Sets all the values, or after an error none."""
        pairs = other.items() if isinstance(other, Mapping) else dict(other).items()
        self._set_all([*pairs, *named.items()])

    def __repr__(self) -> str:
        return f"<Scope of {reprlib.repr(self._core.names())}>"

    def __copy__(self) -> "Scope":
        """A snapshot on the host, which later runs do not change."""
        self._check_shared(lambda _: True)
        snapshot = Scope()
        snapshot._core.set_all(self._core.snapshot(None))
        return snapshot

    def __deepcopy__(self, _memo: object) -> "Scope":
        return self.__copy__()

    def _snapshot(self, names: Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
        """Copies from one moment of those that it has, or of all."""
        wanted = None if names is None else set(names)
        self._check_shared(lambda name: wanted is None or name in wanted)
        copies = self._core.snapshot(None if wanted is None else list(wanted))
        return {name: tensor.numpy() for name, tensor in copies.items()}

    def _set_all(self, pairs: Iterable[tuple[str, Any]]) -> None:
        copies = {}
        for name, value in pairs:
            label = f"the scope's {require_text(name, 'a name in a scope')!r}"
            crossing = Crossing(gpu_holding(value, label), [value])
            copies[name] = crossing.take(value, label).copy_to(crossing.context)
        self._core.set_all(copies)
        self._tell_sharer()

    def _tell_sharer(self) -> None:
        if self._sharer is not None:
            self._sharer.adopt()

    def _check_shared(self, is_needed: Callable[[str], bool]) -> None:
        if self._sharer is not None:
            self._sharer.check(is_needed)

    def _holds_another(self, name: str, value: NDArray[Any]) -> bool:
        held = self._snapshot([name]).get(name, value)
        alike = (held.shape, held.dtype) == (value.shape, value.dtype)
        return held is not value and not (alike and held.tobytes() == value.tobytes())

    def _take_all(self, other: "Scope") -> None:
        """Shares the other's tensors, without copying."""
        found = {name: other._core.find(name) for name in other}
        self._core.set_all({name: tensor for name, tensor in found.items() if tensor is not None})
        self._tell_sharer()


_GLOBAL_SCOPE = Scope()


def global_scope() -> Scope:
    """The scope of runs that are given none."""
    return _GLOBAL_SCOPE
