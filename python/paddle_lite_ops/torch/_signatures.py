"""All that our checks can tell of a call: its arguments, each tensor's layout, the thread's modes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad, profiler
from torch.utils import _python_dispatch

from ._memory import TORCH
from ._storage import ORDINARY_TYPES

_MOST = 4096
_OBSERVERS = (
    _C._are_functorch_transforms_active,
    _C._is_tracing,
    _C._is_torch_function_mode_enabled,
    _C._len_torch_dispatch_stack,
    partial(getattr, _python_dispatch, "_is_in_torch_dispatch_mode"),
    partial(getattr, profiler, "_is_profiler_enabled"),
)
# Takes a name, arguments and keywords. It gives None if one of them is not a plain value. A probe's
# answer counts by its identity.
signature: Callable[[Any, Any, Any], bytes | None] = TORCH.signer(
    ORDINARY_TYPES,
    torch.device,
    (
        torch.is_grad_enabled,
        (
            _C._is_any_autocast_enabled,
            *(
                partial(ask, device)
                for ask in (torch.is_autocast_enabled, torch.get_autocast_dtype)
                for device in ("cpu", "cuda")
            ),
        ),
        partial(getattr, forward_ad, "_current_level"),
        *_OBSERVERS,
    ),
)


def is_observed() -> bool:
    """Whether anything but autograd's backward mode would see an operator that is called now."""
    return forward_ad._current_level >= 0 or any(probe() for probe in _OBSERVERS)


def remember(table: dict[Any, Any], key: bytes | None, value: Any) -> None:
    if len(table) >= _MOST:
        table.clear()
    if key is not None:
        table[key] = value
