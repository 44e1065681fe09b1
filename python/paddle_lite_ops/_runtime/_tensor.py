"""Results that stay on their device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _core
from .._place import CPUPlace, CUDAPlace, Place

DLPACK_CPU, DLPACK_CUDA = 1, 2
HOST = _core.Context(-1, 0, None, None)


class Tensor:
    """A dense array on a place. Runs make these; any library takes one through DLPack."""

    __slots__ = ("_core",)

    def __init__(self, core: _core.Tensor) -> None:
        if not isinstance(core, _core.Tensor):
            raise TypeError(
                "a Tensor is the result of a run; ops and feeds take arrays as they are"
            )
        self._core = core

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._core.dtype

    @property
    def place(self) -> Place:
        return CPUPlace() if self._core.gpu < 0 else CUDAPlace(self._core.gpu)

    def numpy(self) -> NDArray[Any]:
        """The values: a view of a CPU tensor, or a copy of a GPU one once it is ready."""
        return self._core.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._core.gpu >= 0:
            raise ValueError(f"a Tensor on {self.place} cannot become a NumPy array without a copy")
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self._core.gpu < 0 else (DLPACK_CUDA, self._core.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        core, context = self._core, HOST
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != DLPACK_CPU or copy is False:
                raise BufferError(f"a Tensor on {self.place} cannot be exported to {dl_device}")
            copy = True
        elif core.gpu >= 0:
            # DLPack calls the default stream 1, and asks for no ordering with -1.
            context = _core.Context(core.gpu, stream if stream and stream > 1 else 0, None, None)
            if stream != -1:
                core.share_with(context)
        if copy:
            core = core.copy_to(context)
        return core.to_dlpack(max_version is not None and max_version[0] >= 1, bool(copy))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, place={self.place})"
