"""Pooling whose call would cost the host more than its kernel saves the GPU.

Only those two are left to PyTorch that it computes repeatably, and that most networks have.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..._registry._registry import forcing
from .._notes import note
from .._serving import ORIGINALS
from ._pending import SMALL

# By whether the tensor is on a GPU. On the CPU ours is the quicker at any size that matters.
FEWEST_POOLED = {False: 0, True: 1 << 21}
MODULES = {nn.MaxPool2d: "max_pool2d", nn.AdaptiveAvgPool2d: "adaptive_avg_pool2d"}


def is_left(name: str, x: Any, output_size: Any) -> bool:
    if type(x) is not Tensor or x.numel() >= FEWEST_POOLED[x.is_cuda]:
        return False
    is_global = type(output_size) in (int, tuple, list) and output_size in (1, (1, 1), [1, 1])
    if not (is_global or name == "max_pool2d"):
        return False
    if forcing.blocks or torch.are_deterministic_algorithms_enabled():
        return False
    note(name, SMALL)
    return True


def standing_in(name: str, ours: Callable[..., Any]) -> Callable[..., Any]:
    def pool(*args: Any, **kwargs: Any) -> Any:
        size = args[1] if len(args) > 1 else kwargs.get("output_size")
        chosen = ORIGINALS[name] if args and is_left(name, args[0], size) else ours
        return chosen(*args, **kwargs)

    return pool
