"""Our functions in the place of those of torch.nn.functional, for a while."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from . import _depthwise, functional
from ._arguments import PerAxis
from ._serving import ORIGINALS, function_for, warn_afresh

_Functions = dict[str, Callable[..., Any]]


def _convolution(name: str, strict: bool) -> Callable[..., Any]:
    original, grouped = ORIGINALS[name], function_for(f"depthwise_{name}", strict)

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        if groups == 1:
            return original(input, weight, bias, stride, padding, dilation, groups)
        return grouped(input, weight, bias, stride, padding, dilation, groups)

    return conv


def _stand_ins(strict: bool) -> _Functions:
    pooling = {name: function_for(name, strict) for name in functional.__all__ if "pool" in name}
    names = (f"conv{rank}d" for rank in _depthwise.CONVOLUTIONS)
    return pooling | {name: _convolution(name, strict) for name in names}


_STAND_INS = {strict: _stand_ins(strict) for strict in (False, True)}
_lock = threading.Lock()
_open_blocks: dict[object, bool] = {}
_displaced: _Functions = {}


def _install() -> None:
    """Blocks on several threads may end in any order. The latest that is still open counts."""
    functions = _STAND_INS[[*_open_blocks.values()][-1]] if _open_blocks else _displaced
    for name, function in functions.items():
        setattr(torch.nn.functional, name, function)


@contextmanager
def patch(*, strict: bool = False) -> Iterator[None]:
    """Gives torch.nn.functional our pooling, unpooling and, where faster, depthwise convolution.

    It holds for all threads, autograd's among them, and for every module that calls those
    functions. A name that was bound earlier, by `from torch.nn.functional import ...`, keeps
    PyTorch's function.

    Args:
        strict: A tensor that our kernels cannot take raises NotImplementedError, where otherwise it
            goes to PyTorch with one warning.
    """
    block = object()
    with _lock:
        if not _open_blocks:
            _displaced.update({name: vars(torch.nn.functional)[name] for name in _STAND_INS[False]})
            warn_afresh()
        _open_blocks[block] = bool(strict)
        _install()
    try:
        yield
    finally:
        with _lock:
            del _open_blocks[block]
            _install()
