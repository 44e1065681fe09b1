"""Other libraries' arrays: where they live, on which stream, and how they cross over.

No library is imported here. One whose array we are shown is loaded already.
"""

import sys
from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ._tensor import DLPACK_CPU, DLPACK_CUDA, HOST, Tensor

_DLPACK_PINNED, _DLPACK_MANAGED = 3, 13
_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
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
    if library_of(array) == "torch" and (array.is_cpu or array.is_cuda):
        return int(array.get_device())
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
    # The default stream is ordered with every thread's own. After a thread that had used its own has
    # ended, the driver can hang in the next thread's first call.
    return 0 if int(handle) in (_LEGACY_STREAM, _PER_THREAD_STREAM) else int(handle)


def _current_stream(library: str | None, gpu: int) -> object:
    if library == "torch":
        return sys.modules["torch"].cuda.current_stream(gpu)
    if library == "cupy":
        return sys.modules["cupy"].cuda.get_current_stream(gpu)
    return None


@lru_cache(maxsize=256)
def _torch_allocator(stream: int) -> _core.Allocator:
    return _core.Allocator(_allocate_in_torch, stream)


def _allocate_in_torch(size: int, gpu: int) -> tuple[object, int]:
    torch = sys.modules["torch"]
    try:
        storage = torch.UntypedStorage(size, device=torch.device("cuda", gpu))
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    return storage, storage.data_ptr()


class Crossing:
    """The context of one run, and the way in for its arrays.

    The stream is the one given, else the current one of the first PyTorch or CuPy array on that
    GPU, else the default stream. On its own current stream PyTorch also lends its allocator. It
    does so on any stream if the results go `back` to the arrays' library, which waits for them.
    """

    def __init__(
        self, gpu: int, arrays: Iterable[object], stream: object = None, back: bool = False
    ) -> None:
        self._gpu, self._handle, self._lender = gpu, 0, None
        self.context = HOST
        if gpu < 0:
            if stream is not None:
                raise ValueError("stream is for CUDA, but this runs on the CPU")
            return
        current, allocator = None, None
        for array in arrays:
            library = library_of(array)
            if library in ("torch", "cupy") and gpu_holding(array, "an array") == gpu:
                current, self._lender = _current_stream(library, gpu), library
                break
        if stream is None:
            stream = current
        if stream is not None:
            self._handle = _stream_handle(stream)
        own = self._handle if current is None else _stream_handle(current)
        if self._lender == "torch" and (back or own == self._handle):
            allocator = _torch_allocator(own)
        if own != self._handle:
            self._lender = None
        self.context = _core.Context(gpu, self._handle, stream, allocator)

    def take(self, array: Any, label: str) -> _core.Tensor:
        """The array as a tensor on its own device, sharing its memory where possible."""
        if isinstance(array, Tensor):
            return array._core
        library = library_of(array)
        if library == "numpy":
            array = to_numpy(array, label)
        elif library == "torch":
            require_own_memory(array, label)
        gpu = gpu_holding(array, label)
        try:
            if library == "numpy":
                return _core.Tensor.from_numpy(array)
            return self._take_by_dlpack(array, gpu, library)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{label} {error}") from None
        except BufferError as error:
            raise TypeError(
                f"{label} must be a dense array that DLPack can carry: {error}"
            ) from None

    def give_back(self, result: _core.Tensor, library: str | None) -> Any:
        """A result of this run, as an array of that library."""
        if library != "torch" or (storage := result.owner) is None:
            return give(result, library)
        torch = sys.modules["torch"]
        if self._lender is None:
            current = _stream_handle(_current_stream(library, self._gpu))
            _core.order_streams(self._gpu, self._handle, current)
        # Through DLPack, PyTorch's allocator would not know the memory, and so `record_stream`
        # would do nothing.
        empty = torch.empty(0, dtype=getattr(torch, result.dtype.name), device=storage.device)
        return empty.set_(storage, 0, result.shape, result.strides)

    def _take_by_dlpack(self, array: Any, gpu: int, library: str | None) -> _core.Tensor:
        # A library reuses memory in the order of its own stream; on another we must hold it.
        handle, context, hold = self._handle, self.context, library != self._lender or not library
        if gpu != self._gpu or gpu < 0:
            handle, context, hold = 0, HOST if gpu < 0 else _core.Context(gpu, 0, None, None), True
        if library == "torch":
            array = array.resolve_neg() if array.is_neg() else array
            # Unlike `__dlpack__` this is quick, and takes any stream and any GPU.
            offer = getattr(type(array), "__dlpack_c_exchange_api__", None)
            if gpu >= 0 and hold:
                _core.order_streams(gpu, _stream_handle(_current_stream(library, gpu)), handle)
            if (tensor := _core.Tensor.from_exchange(offer, array, context, hold)) is not None:
                return tensor
            array = array.detach()
        return _core.Tensor.from_dlpack(
            _capsule(array, None if gpu < 0 else handle or 1), context, hold
        )


def require_own_memory(tensor: Any, label: str) -> None:
    """PyTorch hands over an address even for a tensor whose elements are not there."""
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise TypeError(
            f"{label} must be a dense array on the CPU or a CUDA GPU, got a "
            f"{'nested' if tensor.is_nested else tensor.layout} tensor on {tensor.device}"
        )
    stands_for_others = not torch._C._has_storage(tensor) or torch._is_functional_tensor(tensor)
    storage = None if stands_for_others else tensor.untyped_storage()
    if storage is not None and (type(tensor) is not torch.Tensor or tensor._is_zerotensor()):
        try:
            stands_for_others = storage.device.type == "meta" or (
                storage.nbytes() != 0 and storage.data_ptr() == 0
            )
        except RuntimeError:  # A wrapper's storage refuses to give an address.
            stands_for_others = True
    if storage is None or stands_for_others:
        raise TypeError(
            f"{label} must have memory of its own, got a {type(tensor).__name__} that only stands "
            "for a tensor, as in a trace or a transform; paddle_lite_ops.torch serves those"
        )
    span = tensor.numel()
    if span and not tensor.is_contiguous():
        span = 1 + sum(
            (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
    needed = (tensor.storage_offset() + span) * tensor.element_size()
    if span and needed > storage.nbytes():
        raise ValueError(
            f"{label} must have memory for its elements, {needed} bytes, got a tensor whose "
            f"storage has {storage.nbytes()}"
        )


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
