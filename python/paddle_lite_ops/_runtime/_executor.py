"""Running programs."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._graph._program import Program, VariableLike, as_list, default_main_program
from .._place import CPUPlace, CUDAPlace, Place, gpu_of
from ._arrays import Crossing, library_of, to_numpy
from ._scope import Scope, global_scope
from ._tensor import Tensor


def _convert(array: NDArray[Any], dtype: np.dtype[Any], label: str) -> NDArray[Any]:
    """Converts a host feed, unless that would drop fractions or wrap integers around."""
    if dtype.kind in "iub":
        if array.dtype.kind not in ("iub" if dtype.kind != "b" else "b") and array.size:
            raise TypeError(f"{label} must have the dtype {dtype}, got {array.dtype}")
        converted = array.astype(dtype)
        if not np.array_equal(converted, array):
            raise ValueError(
                f"{label} must fit {dtype}, got values from {array.min()} to {array.max()}"
            )
        return converted
    if array.dtype.kind not in "iubf" and array.dtype.name != "bfloat16":
        raise TypeError(f"{label} must have the dtype {dtype}, got {array.dtype}")
    return array.astype(dtype)


class Executor:
    """Runs programs on one place, the CPU by default."""

    def __init__(self, place: Place | None = None) -> None:
        if not isinstance(place, CPUPlace | CUDAPlace | None):
            raise TypeError(f"Executor: place must be a CPUPlace or a CUDAPlace, got {place!r}")
        self.place: Place = place or CPUPlace()
        Crossing(gpu_of(self.place), [])  # Fails now if there is no such GPU.

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[Any, Any] | None = None,
        fetch_list: Sequence[VariableLike] | VariableLike | None = None,
        scope: Scope | None = None,
        return_numpy: bool = True,
        *,
        stream: object = None,
    ) -> list[Any]:
        """Runs what the fetches need, and every op that writes a persistable variable.

        Args:
            program: By default, the default main program.
            feed: Arrays, by variable or name. Only those that are needed are required. Host arrays
                are converted to their variable's dtype, but never from floats to integers.
            fetch_list: The variables, or names, whose values to return.
            scope: Where persistable variables live; by default, the global scope.
            return_numpy: If false, the results are Tensors that stay on the place.
            stream: The CUDA stream. By default PyTorch's or CuPy's current one if their arrays are
                fed, else the default stream.
        """
        program = default_main_program() if program is None else program
        scope = global_scope() if scope is None else scope
        feed = {} if feed is None else feed
        if not isinstance(program, Program):
            raise _wrong_type("program", Program, program)
        if type(feed) is not dict and not isinstance(feed, Mapping):
            raise _wrong_type("feed", Mapping, feed)
        if not isinstance(scope, Scope):
            raise _wrong_type("scope", Scope, scope)
        fetches = [program._number(fetch, "run: a fetch") for fetch in as_list(fetch_list)]
        crossing = Crossing(gpu_of(self.place), feed.values(), stream)
        feeds = []
        for variable, value in feed.items():
            number = program._number(variable, "run: a feed's key")
            feeds.append((number, _take_feed(program, number, value, crossing)))
        if scope._sharer is not None:
            scope._sharer.check(program._core.has)
            scope._sharer.note_updates(program._core.updated_names())
        results = _core.run(
            program._core, feeds, fetches, scope._core, crossing.context, bool(return_numpy)
        )
        scope._tell_sharer()
        return results if return_numpy else [Tensor(result) for result in results]


def _wrong_type(label: str, kind: type, given: object) -> TypeError:
    return TypeError(f"run: {label} must be a {kind.__name__}, got {type(given).__name__}")


def _take_feed(program: Program, number: int, value: Any, crossing: Crossing) -> _core.Tensor:
    label = f"the feed {program._core.name(number)!r}"
    dtype = program._core.dtype(number)
    if library_of(value) == "numpy":
        value = to_numpy(value, label)
        if value.ndim == 0 and program._core.shape(number, None) == [1]:
            value = value.reshape(1)
    else:
        tensor = crossing.take(value, label)
        if tensor.gpu >= 0 or tensor.dtype == dtype:
            return tensor
        value = tensor.numpy()
    if dtype is not None and value.dtype != dtype:
        value = _convert(value, dtype, label)
    return crossing.take(value, label)


def set_num_threads(count: int) -> None:
    """Sets the threads that CPU kernels use. The default is OpenMP's."""
    if not isinstance(count, Integral) or isinstance(count, bool):
        raise TypeError(f"set_num_threads: count must be an integer, got {count!r}")
    if not 1 <= count <= 1024:
        raise ValueError(f"set_num_threads: count must be from 1 to 1024, got {count}")
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """The threads that CPU kernels use; always 1 in a forked child."""
    return _core.get_num_threads()


def set_flags(*, allow_tf32: bool | None = None, autotune: bool | None = None) -> None:
    """Trades exactness for speed on the GPU, in the whole process. Both are off at first.

    Args:
        allow_tf32: float32 convolutions and matrix products may round their factors to 10 bits.
        autotune: cuDNN's algorithms are timed at each new shape, those whose sums differ from run
            to run included.
    """
    flags = list(_core.get_flags())
    for index, (name, value) in enumerate({"allow_tf32": allow_tf32, "autotune": autotune}.items()):
        if not isinstance(value, bool | np.bool_ | None):
            raise TypeError(f"set_flags: {name} must be a bool, got {value!r}")
        flags[index] = flags[index] if value is None else bool(value)
    _core.set_flags(*flags)


def empty_cache() -> None:
    """Forgets cached plans, and returns the host and GPU memory that is held for reuse."""
    _core.empty_cache()
