"""A resize and a concatenation that wait to see whether only a convolution reads them.

A convolution casts its images under autocast, and gives them its filter's memory order. What is
made for it alone can be so from the start.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _autocast
from .._admission import Refusal, admit
from .._memory import FLOATS, is_channels_last
from .._notes import note
from .._ops._any_op import run
from .._ops._joining import join_channels
from .._storage import MissingMemory
from .._substitutes import substitute
from ._pending import fewest_elements, is_ordinary, is_watched, wants_channels_last

_JOINS = torch.cat, torch.concat


def _for(convolution: Any, tensor: Tensor) -> Tensor:
    if (dtype := _autocast.autocast_dtype(tensor.device)) is not None:
        tensor = _autocast.cast(tensor, dtype)
    if not (wants_channels_last(convolution, tensor.ndim) and tensor.is_contiguous()):
        return tensor
    (turned,) = run("transpose", {"axis": [0, *range(2, tensor.ndim), 1]}, X=tensor)
    return turned.movedim(-1, 1)


def are_images(tensor: Any) -> bool:
    try:
        admit(tensor, "input", FLOATS)
    except (Refusal, MissingMemory):
        return False
    return is_ordinary(tensor) and tensor.ndim in (4, 5)


class Feed:
    """A pending value that, unlike a norm, takes nothing on."""

    def activate(self, *_: Any) -> bool:
        return False

    add = pool = activate


class Resized(Feed):
    """Of 16-bit images, which autocast would have resized in float32."""

    def __init__(self, strict: bool, input: Tensor, args: Any, kwargs: Any) -> None:
        self.input, self._call = input, (strict, args, kwargs)

    def settle(self, convolution: Any = None) -> Any:
        (strict, args, kwargs), x = self._call, self.input
        if convolution is None:
            return substitute("interpolate", strict, x, *args, **kwargs)
        x = _for(convolution, x)
        with torch.autocast(x.device.type, enabled=False):
            return substitute("interpolate", strict, x, *args, **kwargs)


def resize(strict: bool, *args: Any, **kwargs: Any) -> Any:
    x: Any = args[0] if args else None
    is_narrow = type(x) is Tensor and x.itemsize == 2
    if (
        is_narrow
        and are_images(x)
        and x.dtype is _autocast.autocast_dtype(x.device)
        and _autocast.widens("upsample_bilinear2d", x.device)
        and (args[3] if len(args) > 3 else kwargs.get("mode")) != "area"
        and not is_watched()
        and x.numel() << (x.ndim - 2) >= fewest_elements(x)
    ):
        return Resized(strict, x, args[1:], kwargs)
    return substitute("interpolate", strict, *args, **kwargs)


class Joined(Feed):
    def __init__(self, pieces: list[Any]) -> None:
        self._pieces = pieces

    def settle(self, convolution: Any = None) -> Tensor:
        def made(piece: Any) -> Any:
            if type(piece) is Resized:
                return piece.settle(convolution)
            return piece if convolution is None else _for(convolution, piece)

        pieces = [made(piece) for piece in self._pieces]
        if convolution is None:
            return torch.cat(pieces, 1)
        note("cat, for a convolution")
        return join_channels(pieces)


def join(function: Any, pieces: list[Any], args: Any, kwargs: Any) -> Joined | None:
    """If that is a concatenation of large images' channels, which may not be ready to convolve."""
    axes = [*args, *kwargs.values()]
    is_usual = len(axes) == 1 and type(axes[0]) is int and axes[0] == 1 and set(kwargs) <= {"dim"}
    if not (is_usual and any(function is each for each in _JOINS)):
        return None
    tensors = [piece for piece in pieces if type(piece) is not Resized]
    if not all(type(each) is Tensor and is_ordinary(each) for each in tensors):
        return None
    if len(tensors) == len(pieces):
        if not tensors or sum(each.numel() for each in tensors) < fewest_elements(tensors[0]):
            return None
        dtype = tensors[0].dtype
        if all(x.ndim == 4 and is_channels_last(x) and x.dtype is dtype for x in tensors):
            return None
    if is_watched() or not all(map(are_images, tensors)):
        return None
    if tensors and (lower := _autocast.autocast_dtype(tensors[0].device)) is not None:
        # Otherwise casting the pieces is not casting the whole.
        return Joined(pieces) if {x.dtype for x in tensors} <= {lower, torch.float32} else None
    return Joined(pieces)
