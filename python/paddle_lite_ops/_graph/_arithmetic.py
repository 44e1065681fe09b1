"""Python's operators on Variables, each as the ops that it appends."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._program import Variable

_BEYOND = 2**62


def is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def _operator(type: str, reflected: bool = False) -> Any:
    def method(self: "Arithmetic", other: Any) -> "Variable":
        return self._combine(type, other, reflected)

    return method


class Arithmetic:
    """Sizes of 1 are broadcast, and a number takes the Variable's dtype."""

    __slots__ = ()
    # NumPy's numbers leave their operators to us, and indexing must not make it a sequence.
    __array_ufunc__ = __iter__ = None

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...] | None: ...
        @property
        def dtype(self) -> np.dtype[Any] | None: ...
        def _apply(self, type: str, inputs: dict[str, Any], **attrs: Any) -> "Variable": ...
        def _compared(self, result: "Variable") -> "Variable": ...

    def _combine(self, type: str, other: Any, reflected: bool) -> "Variable":
        # As attributes, numbers are not rounded to 16 bits first.
        if is_number(other) and self.dtype is not None and self.dtype.kind not in "iub":
            number, sign = float(other), -1 if reflected else 1
            forms: dict[str, dict[str, float]] = {
                "elementwise_add": {"bias": number},
                "elementwise_sub": {"scale": sign, "bias": -sign * number},
                "elementwise_mul": {"scale": number},
            }
            if self.dtype.itemsize == 2 and number != 0 and not reflected:
                forms["elementwise_div"] = {"scale": 1 / number}
            if type in forms:
                return self._apply("scale", {"X": self}, **forms[type])
            if type == "elementwise_pow" and not reflected:
                return self._apply("pow", {"X": self}, factor=number)
        result = self._apply(
            type, dict(zip("YX" if reflected else "XY", (self, other), strict=True))
        )
        return self._compared(result) if type.startswith(("less", "greater")) else result

    __add__, __radd__ = _operator("elementwise_add"), _operator("elementwise_add", True)
    __sub__, __rsub__ = _operator("elementwise_sub"), _operator("elementwise_sub", True)
    __mul__, __rmul__ = _operator("elementwise_mul"), _operator("elementwise_mul", True)
    __truediv__, __rtruediv__ = _operator("elementwise_div"), _operator("elementwise_div", True)
    __pow__, __rpow__ = _operator("elementwise_pow"), _operator("elementwise_pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __lt__, __le__ = _operator("less_than"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater_than"), _operator("greater_equal")

    def __neg__(self) -> "Variable":
        return self._combine("elementwise_sub", 0, True)

    def astype(self, dtype: object) -> "Variable":
        """`ops.cast`."""
        return self._apply("cast", {"X": self}, out_dtype=dtype)

    def __getitem__(self, key: Any) -> "Variable":
        """NumPy's basic indexing. A Variable of integers, on its own, gathers along the first axis."""
        if isinstance(key, Arithmetic):
            return self._apply("gather", {"X": self, "Index": key})
        if self.shape is None:
            raise ValueError(f"{self!r} has no shape to index yet")
        cuts, dropped, added = _read_index(key if isinstance(key, tuple) else (key,), self.shape)
        result = self._apply("strided_slice" if cuts else "assign", {"X": self}, **cuts)
        for type, axes in (("squeeze", dropped), ("unsqueeze", added)):
            if axes:
                result = self._apply(type, {"X": result}, axes=axes)
        return result


def _integer(value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"an index must hold integers, slices of them, None and ..., got {value!r}")
    return max(min(int(value), _BEYOND), -_BEYOND)


def _read_index(
    key: tuple[Any, ...], shape: tuple[int, ...]
) -> tuple[dict[str, list[int]], list[int], list[int]]:
    """The attributes of strided_slice, the axes that then go, and those that are then added."""
    used = sum(part is not None and part is not ... for part in key)
    if used > len(shape) or sum(part is ... for part in key) > 1:
        raise IndexError(f"the index {key} does not fit the shape {shape}")
    cuts, dropped, added, axis = [], list[int](), list[int](), 0
    for part in key:
        if part is None:
            added.append(axis - len(dropped) + len(added))
            continue
        if isinstance(part, slice):
            step = 1 if part.step is None else _integer(part.step)
            first, last = (0, _BEYOND) if step > 0 else (-1, -_BEYOND)
            start = first if part.start is None else _integer(part.start)
            cuts.append((axis, start, last if part.stop is None else _integer(part.stop), step))
        elif part is not ...:
            position, size = _integer(part), shape[axis]
            if size >= 0 and not -size <= position < size:
                raise IndexError(f"the index {part} is outside axis {axis}, of size {size}")
            cuts.append((axis, position, position + 1 or _BEYOND, 1))
            dropped.append(axis)
        axis += len(shape) - used if part is ... else 1
    cuts = [cut for cut in cuts if cut[1:] != (0, _BEYOND, 1)]
    names = "axes", "starts", "ends", "strides"
    return dict(zip(names, map(list, zip(*cuts, strict=True)), strict=False)), dropped, added
