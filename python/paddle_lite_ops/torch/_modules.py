"""`accelerate`, which marks modules. Pickles name this module, `_mark` and the classes at its end.

PyTorch looks modules up by their exact class, to fuse, quantize, trace or script them, so the class
must stay. A method on the instance would stay bound to it in a shallow copy, such as DataParallel's
replica, and hooks would be scripted, or handed on to a quantized module. So a mark is plain data,
which every copy takes along, and one method of each class looks for it.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._dynamo.eval_frame import skip_code
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from . import _vision
from ._serving import ORIGINALS, warn_afresh
from ._substitutes import substitute
from ._takeover import _graph_pass
from ._takeover._router import (
    ROUTERS,
    heed_properties,
    is_ours_to_rewrite,
    runs_eagerly,
    upsampling_of,
)
from ._takeover._wrapped import SWITCHED, UNWRAPPED, calls_replacement, is_own

_Model = TypeVar("_Model")
_Method = Callable[..., Any]


class _Mark:
    """An accelerated module's `_paddle_lite_ops`, which is None for any other."""

    def __init__(self, strict: bool, kind: type | None) -> None:
        self.strict, self._kind = strict, kind

    def __reduce__(self) -> tuple[Any, ...]:
        return _mark, (self.strict, self._kind)


def _calling(name: str, attributes: tuple[str, ...]) -> _Method:
    def forward(module: Any, strict: bool, input: Tensor) -> Any:
        return substitute(name, strict, input, *[getattr(module, each) for each in attributes])

    return forward


def _padding(mode: str) -> _Method:
    def forward(module: Any, strict: bool, input: Tensor) -> Tensor:
        return substitute("pad", strict, input, module.padding, mode)

    return forward


def _upsampling(module: Any, strict: bool, input: Tensor) -> Tensor:
    return substitute("interpolate", strict, input, *upsampling_of(module))


def _of_boxes(name: str, attributes: tuple[str, ...]) -> _Method:
    def forward(module: Any, strict: bool, input: Tensor, rois: Any) -> Tensor:
        return substitute(
            name, strict, input, rois, *[getattr(module, each) for each in attributes]
        )

    return forward


def _unpooling(name: str) -> _Method:
    def forward(
        module: Any, strict: bool, input: Tensor, indices: Tensor, output_size: Any = None
    ) -> Tensor:
        window = module.kernel_size, module.stride, module.padding
        return substitute(name, strict, input, indices, *window, output_size)

    return forward


def _is_depthwise(convolution: Any) -> bool:
    return bool(1 < convolution.groups == convolution.in_channels == convolution.out_channels)


def _convolution(name: str) -> _Method:
    def forward(
        module: Any, strict: bool, input: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        padding = module.padding
        if module.padding_mode != "zeros":
            cells, padding = module._reversed_padding_repeated_twice, (0,) * len(module.stride)
            input = substitute("pad", strict, input, cells, module.padding_mode)
        geometry = module.stride, padding, module.dilation, module.groups
        if not _is_depthwise(module):
            return ORIGINALS[name](input, weight, bias, *geometry)
        return substitute(name, strict, input, weight, bias, *geometry)

    return forward


def _methods(rank: int) -> dict[type, _Method]:
    window = "kernel_size", "stride", "padding"
    divisor = ("divisor_override",) if rank > 1 else ()
    pools = {
        "MaxPool": ("max_pool", (*window, "dilation", "ceil_mode", "return_indices")),
        "AvgPool": ("avg_pool", (*window, "ceil_mode", "count_include_pad", *divisor)),
        "LPPool": ("lp_pool", ("norm_type", "kernel_size", "stride", "ceil_mode")),
        "AdaptiveMaxPool": ("adaptive_max_pool", ("output_size", "return_indices")),
        "AdaptiveAvgPool": ("adaptive_avg_pool", ("output_size",)),
    }
    methods = {
        family: _calling(f"{function}{rank}d", attributes)
        for family, (function, attributes) in pools.items()
    }
    methods["MaxUnpool"] = _unpooling(f"max_unpool{rank}d")
    methods["Conv"] = _convolution(f"conv{rank}d")
    return {getattr(nn, f"{family}{rank}d"): method for family, method in methods.items()}


_WINDOWED = _methods(1) | _methods(2) | _methods(3)
_BORDERS = {"Reflection": "reflect", "Replication": "replicate", "Circular": "circular"}
_FRACTIONAL = "kernel_size", "output_size", "output_ratio", "return_indices", "_random_samples"
_METHODS = {
    **_WINDOWED,
    **{
        getattr(nn, f"{word}Pad{rank}d"): _padding(mode)
        for word, mode in _BORDERS.items()
        for rank in (1, 2, 3)
    },
    nn.FractionalMaxPool2d: _calling("fractional_max_pool2d", _FRACTIONAL),
    nn.FractionalMaxPool3d: _calling("fractional_max_pool3d", _FRACTIONAL),
    nn.Upsample: _upsampling,
}
_OF_TORCHVISION = {
    "RoIAlign": _of_boxes(
        "roi_align", ("output_size", "spatial_scale", "sampling_ratio", "aligned")
    ),
    "RoIPool": _of_boxes("roi_pool", ("output_size", "spatial_scale")),
}
_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
# With the model's own classes, those whose forward method runs rewritten.
_REWRITTEN = nn.Sequential, _BatchNorm, _InstanceNorm, nn.GroupNorm
_lock = threading.Lock()


def _switch(original: _Method, ours: _Method) -> _Method:
    # Cells, as the method gets other globals.
    is_compiling, accelerated = torch.compiler.is_dynamo_compiling, _graph_pass.accelerated

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def is_changed() -> bool:
        return made in SWITCHED and calls_replacement(original)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        mark = self._paddle_lite_ops
        if mark is None or is_changed():
            return original(self, *args, **kwargs)
        if is_compiling():
            accelerated(mark.strict)
        return ours(self, mark.strict, *args, **kwargs)

    # TorchScript reads the source of `__wrapped__`, but looks its names up in this one's globals.
    # torch.compile limits the compilations of a code object, so each class gets its own.
    scope = original.__globals__
    made = FunctionType(method.__code__.replace(), scope, closure=method.__closure__)
    return functools.update_wrapper(made, original)


def _all_methods() -> dict[type, _Method]:
    found = {_vision.module_class(name): method for name, method in _OF_TORCHVISION.items()}
    return _METHODS | {kind: method for kind, method in found.items() if kind is not None}


def _rewriting(original: _Method) -> _Method:
    def forward(module: Any, strict: bool, /, *args: Any, **kwargs: Any) -> Any:
        if not runs_eagerly():
            return original(module, *args, **kwargs)
        router = ROUTERS[strict]
        return router.settle(router.run(original, module, *args, **kwargs))

    # After a graph break torch.compile would compile it anew for every class.
    skip_code(forward.__code__)
    return forward


def _owner_to_rewrite(kind: type) -> Any:
    """The class whose forward method it has, if that is the model's own or one of _REWRITTEN."""
    owner = next(each for each in kind.__mro__ if "forward" in vars(each))
    if owner.__module__.partition(".")[0] == "torch" or owner in _all_methods():
        return owner if owner in _REWRITTEN else None
    return owner if is_ours_to_rewrite(vars(owner)["forward"]) else None


def _can_be_wrapped(forward: Any) -> bool:
    """TorchScript would not find a wrapped method's cells, nor torch.fx its further arguments."""
    code = forward.__code__
    has_more = code.co_kwonlyargcount or code.co_flags & (
        inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    )
    return not has_more and set(code.co_freevars) <= {"__class__"}


def _mark(strict: bool, own: Any = None) -> _Mark:
    """With the first mark, made or unpickled, PyTorch's classes begin to look for it.

    So does the forward method of the class `own`, which is to run rewritten.
    """
    kind: Any
    with _lock:
        if owner := own and _owner_to_rewrite(own):
            heed_properties(own)
        if owner and owner.forward not in UNWRAPPED and _can_be_wrapped(original := owner.forward):
            owner._paddle_lite_ops = None
            owner.forward = _switch(original, _rewriting(original))
            UNWRAPPED[owner.forward] = original
        for kind, ours in _all_methods().items():
            if "_paddle_lite_ops" in vars(kind):
                continue
            kind._paddle_lite_ops = None
            name = "_conv_forward" if kind in _CONVOLUTIONS else "forward"
            if not is_own(kind, name):
                continue
            setattr(kind, name, switch := _switch(original := getattr(kind, name), ours))
            SWITCHED[switch] = original
            if kind in _CONVOLUTIONS:
                # After a graph break torch.compile would compile it anew for every layer.
                skip_code(switch.__code__)
    return _Mark(strict, own)


torch.serialization.add_safe_globals([_mark])


def _is_served(module: Any) -> bool:
    if isinstance(module, _CONVOLUTIONS):
        return _is_depthwise(module) or module.padding_mode != "zeros"
    return isinstance(module, tuple(_all_methods()))


def accelerate(model: _Model, *, strict: bool = False) -> _Model:
    """Gives the model our pooling, resizing, padding, depthwise convolution and fused norms.

    On the CPU it also takes dense 3x3 convolutions. Each module stays the same object, of the same
    class, with its hooks and parameters. A convolution or a norm decides at each call which library
    is the faster. What is exported, traced or scripted from the model holds PyTorch's own operators.

    Args:
        model: It is changed in place, and returned.
        strict: A tensor that our kernels cannot take raises NotImplementedError, where otherwise it
            goes to PyTorch with one warning.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module, got {type(model).__name__}")
    warn_afresh()
    mark = functools.cache(functools.partial(_mark, bool(strict)))
    for module in model.modules():
        kind: Any = type(module)
        if _owner_to_rewrite(kind):
            vars(module)["_paddle_lite_ops"] = mark(kind)
        elif _is_served(module):
            vars(module)["_paddle_lite_ops"] = mark()
    return model


def unmark(model: nn.Module) -> nn.Module:
    for module in model.modules():
        vars(module).pop("_paddle_lite_ops", None)
    return model


def _pickled_class(kind: type) -> type:
    """Pickles of version 0.1 name a subclass, whose instances load as marked modules of `kind`."""

    def restore(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = kind
        self.__setstate__(state)
        self._paddle_lite_ops = _mark(vars(self).pop("_strict", False))

    members = {"__setstate__": restore, "__module__": __name__}
    return type(f"Accelerated{kind.__name__}", (kind,), members)


globals().update({made.__name__: made for made in map(_pickled_class, _WINDOWED)})
