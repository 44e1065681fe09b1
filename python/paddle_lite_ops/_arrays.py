"""Other libraries' arrays: where they live, on which stream, and how they cross over.

No library is imported here. One whose array we are shown is loaded already.
"""

import sys
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._tensor import DLPACK_CPU, DLPACK_CUDA, HOST, Tensor

_DLPACK_PINNED, _DLPACK_MANAGED = 3, 13
_ARRAY_TYPES = (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array"))


def library_of(array: object) -> str | None:
    """'numpy', 'torch', 'cupy' or 'jax'; None for a Tensor or any other DLPack exporter."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return "numpy"
    for library, name in _ARRAY_TYPES:
        if isinstance(array, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def gpu_holding(array: Any, label: str) -> int:
    """The number of the GPU that holds the array, or -1 for host memory."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return -1
    try:
        kind, index = array.__dlpack_device__()
    except (BufferError, ValueError, RuntimeError) as error:
        raise TypeError(f"{label} must be on the CPU or a CUDA GPU: {error}") from None
    if kind in (DLPACK_CPU, _DLPACK_PINNED):
        return -1
    if kind in (DLPACK_CUDA, _DLPACK_MANAGED):
        return int(index)
    raise TypeError(f"{label} must be on the CPU or a CUDA GPU, got DLPack device type {int(kind)}")


def to_numpy(value: object, label: str) -> NDArray[Any]:
    """A NumPy array of numbers, from one or from nested lists."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{label} must be a rectangular array: {error}") from None
    if array.dtype.kind in "OSU":
        raise TypeError(f"{label} must be an array of numbers, got {type(value).__name__}")
    return array


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, Integral) or isinstance(handle, bool) or not 0 <= int(handle) < 2**64:
        raise TypeError(f"stream must be a CUDA stream or its address, got {stream!r}")
    return 0 if int(handle) == 1 else int(handle)


def _current_stream(library: str | None, gpu: int) -> object:
    if library == "torch":
        return sys.modules["torch"].cuda.current_stream(gpu)
    if library == "cupy":
        return sys.modules["cupy"].cuda.get_current_stream(gpu)
    return None


def _allocate_in_torch(size: int, gpu: int) -> tuple[object, int]:
    torch = sys.modules["torch"]
    try:
        storage = torch.UntypedStorage(size, device=torch.device("cuda", gpu))
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    return storage, storage.data_ptr()


_TORCH_ALLOCATOR = _core.Allocator(_allocate_in_torch)


class Crossing:
    """The context of one run, and the way in for its arrays.

    The stream is the one given, else the current one of the first PyTorch or CuPy array on that
    GPU, else the default stream. On its own current stream PyTorch also lends its allocator.
    """

    def __init__(self, gpu: int, arrays: Iterable[object], stream: object = None) -> None:
        self._gpu, self._handle, self._lender = gpu, 0, None
        self.context = HOST
        if gpu < 0:
            if stream is not None:
                raise ValueError("stream is for CUDA, but this runs on the CPU")
            return
        current = None
        for array in arrays:
            library = library_of(array)
            if library in ("torch", "cupy") and gpu_holding(array, "an array") == gpu:
                current, self._lender = _current_stream(library, gpu), library
                break
        if stream is None:
            stream = current
        if stream is not None:
            self._handle = _stream_handle(stream)
        if current is not None and _stream_handle(current) != self._handle:
            self._lender = None
        allocator = _TORCH_ALLOCATOR if self._lender == "torch" else None
        self.context = _core.Context(gpu, self._handle, stream, allocator)

    def take(self, array: Any, label: str) -> _core.Tensor:
        """The array as a tensor on its own device, sharing its memory where possible."""
        if isinstance(array, Tensor):
            return array._core
        library = library_of(array)
        if library == "numpy":
            array = to_numpy(array, label)
        try:
            if library == "numpy":
                return _core.Tensor.from_numpy(array)
            if library == "torch" and (tensor := _take_plain_torch(array)) is not None:
                return tensor
        except (TypeError, ValueError) as error:
            raise type(error)(f"{label} {error}") from None
        gpu = gpu_holding(array, label)
        try:
            if library == "torch":
                array = array.detach().resolve_neg()
            return self._take_by_dlpack(array, gpu, library)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{label} {error}") from None
        except BufferError as error:
            raise TypeError(
                f"{label} must be a dense array that DLPack can carry: {error}"
            ) from None

    def _take_by_dlpack(self, array: Any, gpu: int, library: str | None) -> _core.Tensor:
        if gpu < 0:
            return _core.Tensor.from_dlpack(_capsule(array, None), HOST, False)
        if gpu != self._gpu:
            return _core.Tensor.from_dlpack(
                _capsule(array, 1), _core.Context(gpu, 0, None, None), True
            )
        # A library reuses memory in the order of its own stream; on another we must hold it.
        hold = library is None or library != self._lender
        return _core.Tensor.from_dlpack(_capsule(array, self._handle or 1), self.context, hold)


def _take_plain_torch(array: Any) -> _core.Tensor | None:
    """An ordinary host tensor skips `__dlpack__`, whose Python takes longer than a small op."""
    kind = sys.modules["torch"].Tensor
    if type(array) is not kind or not array.is_cpu or array.is_neg():
        return None
    return _core.Tensor.from_host_exchange(getattr(kind, "__dlpack_c_exchange_api__", None), array)


def _capsule(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


def give(tensor: _core.Tensor, library: str | None) -> Any:
    """The tensor as an array of that library, sharing its memory."""
    if library == "numpy":
        return tensor.numpy()
    if library is None:
        return Tensor(tensor)
    return sys.modules["jax.numpy" if library == "jax" else library].from_dlpack(Tensor(tensor))
