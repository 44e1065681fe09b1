"""Our functions in the place of those of torch.nn.functional, for a while."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ._arguments import PerAxis
from ._serving import ORIGINALS, warn_afresh
from ._substitutes import NAMES, substitute

_Functions = dict[str, Callable[..., Any]]


def _stand_in(name: str, strict: bool) -> Callable[..., Any]:
    original = ORIGINALS[name]

    def pool(*args: Any, **kwargs: Any) -> Any:
        return substitute(name, strict, *args, **kwargs)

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
        return substitute(name, strict, input, weight, bias, stride, padding, dilation, groups)

    function: Callable[..., Any] = pool if "pool" in name else conv
    # An FX graph names a function by these.
    function.__module__ = torch.nn.functional.__name__
    function.__name__ = function.__qualname__ = name
    return function


_STAND_INS = {strict: {name: _stand_in(name, strict) for name in NAMES} for strict in (False, True)}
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
            _displaced.update({name: vars(torch.nn.functional)[name] for name in NAMES})
            warn_afresh()
        _open_blocks[block] = bool(strict)
        _install()
    try:
        yield
    finally:
        with _lock:
            del _open_blocks[block]
            _install()
