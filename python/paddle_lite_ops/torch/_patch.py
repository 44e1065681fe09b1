"""Our functions in the place of those of torch.nn.functional and torchvision.ops, for a while."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._dynamo import trace_rules

from . import _vision
from ._arguments import PerAxis
from ._serving import ORIGINALS, warn_afresh
from ._substitutes import NAMES, substitute


def _stand_in(name: str, strict: bool) -> Callable[..., Any]:
    original = ORIGINALS[name]

    def any_other(*args: Any, **kwargs: Any) -> Any:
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

    def pad(
        input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
    ) -> Tensor:
        if mode == "constant":
            return original(input, pad, mode, value)
        return substitute(name, strict, input, pad, mode, value)

    special: dict[str, Callable[..., Any]] = {"conv": conv, "pad": pad}
    function = special.get(name[:4], any_other)
    # An FX graph names a function by these.
    function.__module__ = "torchvision.ops" if name in _vision.NAMES else "torch.nn.functional"
    function.__name__ = function.__qualname__ = name
    return function


STAND_INS = {
    (name, strict): _stand_in(name, strict)
    for name in (*NAMES, *_vision.NAMES)
    for strict in (False, True)
}
_lock = threading.Lock()
_open_blocks: dict[object, bool] = {}
_displaced: dict[tuple[Any, str], Callable[..., Any]] = {}


def _install() -> None:
    """Blocks on several threads may end in any order. The latest that is still open counts."""
    for (module, name), own in _displaced.items():
        setattr(
            module, name, STAND_INS[name, [*_open_blocks.values()][-1]] if _open_blocks else own
        )


def _correct_dynamo() -> None:
    """It keeps a list of PyTorch's functions, which has the stand-ins if it was made in a block."""
    if not trace_rules.get_torch_obj_rule_map().keys().isdisjoint(STAND_INS.values()):
        trace_rules.clear_lru_cache()


@contextmanager
def patch(*, strict: bool = False) -> Iterator[None]:
    """Gives torch.nn.functional our pooling, unpooling, resizing, padding and warping.

    Depthwise convolution is ours where that is faster, and so are roi_align and roi_pool if
    torchvision has been imported. It holds for all threads, autograd's among them, and for every
    module that calls those functions. A name that was bound earlier, by
    `from torch.nn.functional import ...`, keeps PyTorch's function.

    Args:
        strict: A tensor that our kernels cannot take raises NotImplementedError, where otherwise it
            goes to PyTorch with one warning.
    """
    block = object()
    with _lock:
        if not _open_blocks:
            _displaced.clear()
            warn_afresh()
        for module, name in [*((torch.nn.functional, name) for name in NAMES), *_vision.bindings()]:
            _displaced.setdefault((module, name), vars(module)[name])
        _open_blocks[block] = bool(strict)
        _install()
    try:
        yield
    finally:
        with _lock:
            del _open_blocks[block]
            _install()
            if not _open_blocks:
                _correct_dynamo()
