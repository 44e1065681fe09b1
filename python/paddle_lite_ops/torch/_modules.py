"""PyTorch's modules with our kernels in them. Pickles name these classes."""

from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn

from . import _depthwise
from ._serving import function_for, warn_afresh

_Model = TypeVar("_Model")


class _Accelerated:
    """Stands before a module's class, and passes the module's attributes to our function."""

    _function: ClassVar[str]
    _attributes: ClassVar[tuple[str, ...]]
    _strict = False

    def _call(self, *tensors: Any, **more: Any) -> Any:
        attributes = [getattr(self, name) for name in self._attributes]
        return function_for(self._function, self._strict)(*tensors, *attributes, **more)

    def forward(self, input: Tensor) -> Any:
        return self._call(input)


class _Unpooling(_Accelerated):
    def forward(  # type: ignore[override]
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        return self._call(input, indices, output_size=output_size)


class _Depthwise(_Accelerated):
    def forward(self: Any, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            cells, padding = self._reversed_padding_repeated_twice, 0
            input = torch.nn.functional.pad(input, cells, self.padding_mode)
        return function_for(self._function, self._strict)(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


_WINDOW = "kernel_size", "stride", "padding"
_FAMILIES = {
    "MaxPool": ("max_pool", _Accelerated, (*_WINDOW, "dilation", "ceil_mode", "return_indices")),
    "AvgPool": ("avg_pool", _Accelerated, (*_WINDOW, "ceil_mode", "count_include_pad")),
    "LPPool": ("lp_pool", _Accelerated, ("norm_type", "kernel_size", "stride", "ceil_mode")),
    "AdaptiveMaxPool": ("adaptive_max_pool", _Accelerated, ("output_size", "return_indices")),
    "AdaptiveAvgPool": ("adaptive_avg_pool", _Accelerated, ("output_size",)),
    "MaxUnpool": ("max_unpool", _Unpooling, _WINDOW),
    "Conv": ("depthwise_conv", _Depthwise, ()),
}


def _replacement(family: str, rank: int) -> tuple[type, type]:
    function, base, attributes = _FAMILIES[family]
    if family == "AvgPool" and rank > 1:
        attributes += ("divisor_override",)
    original = getattr(nn, f"{family}{rank}d")
    members = {"_function": f"{function}{rank}d", "_attributes": attributes, "__module__": __name__}
    return original, type(f"Accelerated{original.__name__}", (base, original), members)


_REPLACEMENTS = dict(_replacement(family, rank) for family in _FAMILIES for rank in (1, 2, 3))
globals().update({kind.__name__: kind for kind in _REPLACEMENTS.values()})


def accelerate(model: _Model, *, strict: bool = False) -> _Model:
    """Gives the model's pooling, unpooling and depthwise convolution modules our kernels.

    Each module stays the same object, with its hooks and parameters; only its class becomes a
    subclass. Modules of other subclasses are left alone. A depthwise convolution decides at each
    call which library is the faster.

    Args:
        model: It is changed in place, and returned.
        strict: A tensor that our kernels cannot take raises NotImplementedError, where otherwise it
            goes to PyTorch with one warning.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module, got {type(model).__name__}")
    warn_afresh()
    for module in model.modules():
        replacement = _REPLACEMENTS.get(type(module))
        if replacement is not None and (
            not issubclass(replacement, _Depthwise)
            or _depthwise.is_depthwise(module.weight, module.groups)
        ):
            module.__class__ = replacement
        if isinstance(module, _Accelerated):
            module._strict = bool(strict)
    return model
