"""What `accelerate` and `patch` run in the place of torch.nn.functional.

The model's author has not chosen us, so all that a caller can see stays PyTorch's: strides, errors,
the function that a subclass is shown, and the operators of an exported graph.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.compiler import is_exporting
from torch.overrides import _get_overloaded_args, has_torch_function

from . import _vision, functional
from ._admission import Refusal, exports_onnx
from ._notes import note
from ._ops import _depthwise
from ._overrides import call_through_handlers
from ._serving import ORIGINALS, name_in, refuse
from ._shortcuts import call_and_learn
from ._signatures import remember, signature
from ._strides import with_pytorchs_strides

_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    name: with_pytorchs_strides(name, getattr(functional, name).__wrapped__)
    for name in functional.__all__
    if not name.startswith(("conv", "fused"))
} | {f"conv{rank}d": _depthwise.where_faster(rank) for rank in (1, 2, 3)}

# Those of torch.nn.functional.
NAMES = tuple(name for name in _IMPLEMENTATIONS if name not in _vision.NAMES)
_ORIGINALS = {name: ORIGINALS[name] for name in NAMES}
_shortcuts: dict[Any, Callable[..., Any]] = {}
_slower: dict[Any, bool] = {}


def _is_about_arguments(error: Exception) -> bool:
    """And not about memory, or what a kernel on the GPU found after its own call had returned."""
    return type(error) in (TypeError, ValueError) and "in an earlier call" not in str(error)


def _leave_depthwise(name: str, args: Any, kwargs: Any) -> Any:
    note(f"depthwise {name}", "PyTorch is as fast at these sizes")
    return ORIGINALS[name](*args, **kwargs)


def _attempt(strict: bool, name: str, args: Any, kwargs: Any, key: bytes | None = None) -> Any:
    try:
        result = call_and_learn(_shortcuts, key, _IMPLEMENTATIONS[name], args, kwargs)
    except _depthwise.Slower:
        remember(_slower, key, True)
        reason, is_valid = "", True
    except Refusal as refusal:
        reason, is_valid = str(refusal), True
    except (TypeError, ValueError) as error:
        if not _is_about_arguments(error):
            name_in(error, name)
            raise
        reason, is_valid = f"these arguments ({error})", False
    else:
        if not name.startswith("conv"):
            note(name)
        return result
    if not reason:
        return _leave_depthwise(name, args, kwargs)
    note(name, f"we cannot take {reason}")
    if is_valid:
        refuse(name, reason, strict)
        return ORIGINALS[name](*args, **kwargs)
    # PyTorch raises its own error, or it takes more than its documentation says.
    result = ORIGINALS[name](*args, **kwargs)
    refuse(name, reason, strict)
    return result


def _stays_pytorchs(name: str, args: Any, kwargs: Any) -> bool:
    """Its uint8 filters round twice, and a subclass would never be shown torchvision's function."""
    if name in _vision.NAMES:
        overloaded = _get_overloaded_args((*args, *kwargs.values()))
        return any(type(value) is not torch.Tensor for value in overloaded)
    if name != "interpolate":
        return False
    input = args[0] if args else kwargs.get("input")
    mode = args[3] if len(args) > 3 else kwargs.get("mode", "nearest")
    return getattr(input, "dtype", None) is torch.uint8 and mode not in ("nearest", "nearest-exact")


def substitute(name: str, strict: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Stands for that function of torch.nn.functional or torchvision.ops."""
    if is_exporting() and not exports_onnx():
        return ORIGINALS[name](*args, **kwargs)
    if shortcut := _shortcuts.get(key := signature(name, args, kwargs)):
        note(name)
        return shortcut(args[0])
    if key in _slower:
        return _leave_depthwise(name, args, kwargs)
    if _stays_pytorchs(name, args, kwargs):
        note(name, "it filters uint8, or has a subclass of Tensor")
        return ORIGINALS[name](*args, **kwargs)
    if name in _ORIGINALS and has_torch_function((*args, *kwargs.values()) if kwargs else args):
        return call_through_handlers(_ORIGINALS, partial(_attempt, strict), name, args, kwargs)
    return _attempt(strict, name, args, kwargs, key)


# torch.compile then runs it on fake tensors, and has no need to read its code.
torch.compiler.allow_in_graph(substitute)
