"""A concatenation of channels-last images' channels, in eager mode.

On a GPU PyTorch copies 3-D images, and any slices of the gradient, at a fraction of memory's speed.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._memory import is_channels_last
from .._operator import is_recorded
from ._call import Call


@lru_cache(maxsize=64)
def _joining(count: int) -> Call:
    return Call("concat", {"axis": -1}, ["X"] * count, [("Out", 0)])


@lru_cache(maxsize=1024)
def _splitting(sections: tuple[int, ...]) -> Call:
    parts = [("Out", number) for number in range(len(sections))]
    return Call("split", {"axis": -1, "sections": sections}, ["X"], parts)


def _is_dense(images: Tensor) -> bool:
    if is_recorded((images,)):
        return False
    return is_channels_last(images) and bool(images.movedim(1, -1).is_contiguous())


class _Join(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *pieces: Tensor) -> Tensor:
        ctx.sections = tuple(piece.shape[1] for piece in pieces)
        pixels = tuple(piece.movedim(1, -1) for piece in pieces)
        # Autograd would not let a view be changed in place.
        return _joining(len(pieces)).run(pixels, False, -1)[0].movedim(-1, 1).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        if torch.is_grad_enabled() or forward_ad._current_level >= 0 or not _is_dense(grad):
            return tuple(grad.split(ctx.sections, 1))
        parts = _splitting(ctx.sections).run((grad.movedim(1, -1),), False, -1)
        return tuple(part.movedim(-1, 1) for part in parts)


def join_channels(pieces: Sequence[Tensor]) -> Tensor:
    """As torch.cat(pieces, 1), of admitted tensors."""
    kinds = {(x.dtype, x.device, x.shape[0], x.shape[2:]) for x in pieces}
    if len(kinds) == 1 and all(map(_is_dense, pieces)):
        return _Join.apply(*pieces)
    return torch.cat(pieces, 1)
