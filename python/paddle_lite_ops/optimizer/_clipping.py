"""What an optimizer's `grad_clip` can be. Each maps a list of gradients to the clipped ones."""

from collections.abc import Sequence
from numbers import Real

from .. import ops
from .._graph._program import Variable
from ._arguments import number


def _in(dtype: object, variable: Variable) -> Variable:
    return variable if variable.dtype == dtype else variable.astype(dtype)


class ClipByValue:
    """Keeps each element within [min, max]. By default `min` is `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        if min is None:
            min = -number("ClipByValue: max", max)
        if not all(isinstance(bound, Real) for bound in (min, max)):
            raise TypeError(f"ClipByValue: min and max must be numbers, got {min!r} and {max!r}")
        if not min <= max:
            raise ValueError(f"ClipByValue: min must be at most max, got {min} and {max}")
        self._least, self._most = float(min), float(max)

    def __call__(self, gradients: Sequence[Variable]) -> list[Variable]:
        return [ops.clip(gradient, min=self._least, max=self._most) for gradient in gradients]


class ClipByGlobalNorm:
    """Scales all gradients alike, so that their joint 2-norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self._most = number("ClipByGlobalNorm: clip_norm", clip_norm)
        if self._most == 0:
            raise ValueError("ClipByGlobalNorm: clip_norm must be above 0, got 0")

    def __call__(self, gradients: Sequence[Variable]) -> list[Variable]:
        # In float64 no square of a narrower gradient overflows.
        squares = [ops.reduce_sum(_in("float64", each) ** 2, reduce_all=True) for each in gradients]
        norm = ops.sqrt(ops.reshape(ops.sum(squares), shape=[]))
        factor = self._most / ops.elementwise_max(norm, self._most)
        clipped = []
        for gradient in gradients:
            wide = "float64" if gradient.dtype == "float64" else "float32"
            clipped.append(_in(gradient.dtype, _in(wide, gradient) * _in(wide, factor)))
        return clipped
