"""The devices that hold tensors and run kernels."""

from dataclasses import dataclass
from numbers import Integral

from . import _core


@dataclass(frozen=True)
class CPUPlace:
    """The host."""


@dataclass(frozen=True)
class CUDAPlace:
    """A GPU, by its CUDA number. It is looked for when it is first used."""

    index: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.index, Integral) or isinstance(self.index, bool):
            raise TypeError(f"CUDAPlace: index must be an integer, got {self.index!r}")
        if not 0 <= self.index < 2**31:
            raise ValueError(f"CUDAPlace: index must be a GPU's number, from 0, got {self.index}")

    def __repr__(self) -> str:
        return f"CUDAPlace({self.index})"


Place = CPUPlace | CUDAPlace


def gpu_of(place: Place) -> int:
    """The place as the extension numbers it."""
    return place.index if isinstance(place, CUDAPlace) else -1


def places_present() -> list[Place]:
    """The CPU, and the first GPU if there is one."""
    return [CPUPlace(), CUDAPlace(0)] if _core.gpu_count() else [CPUPlace()]
