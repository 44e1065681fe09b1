"""Where PyTorch gives a row-major result for a channels-last input, and ours does not.

A model may rely on that, as by `.view()`.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._admission import admit
from ._arguments import Sizes
from ._memory import NUMBERS
from ._operator import records_gradient

_Function = Callable[..., Any]


def row_major(tensor: Tensor) -> Tensor:
    """Unlike `contiguous`, it also sets the strides of axes of size 1, which later layers read."""
    if tensor.is_contiguous():
        return tensor.to(memory_format=torch.contiguous_format)
    return tensor.contiguous()


def _for_gradient(input: Tensor) -> Tensor:
    """Our gradient has the order of the input, and PyTorch's is row-major."""
    admit(input, "input", NUMBERS)
    return input.contiguous() if records_gradient([input]) else input


def _always(pool: _Function) -> _Function:
    def function(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        results = pool(_for_gradient(input), *args, **kwargs)
        return tuple(map(row_major, results)) if type(results) is tuple else row_major(results)

    return function


def _unless_global(pool: _Function) -> _Function:
    def function(input: Tensor, output_size: Any) -> Tensor:
        is_global = output_size in (1, (1, 1, 1), [1, 1, 1])
        out = pool(input if is_global else _for_gradient(input), output_size)
        return out if out.shape[-3:] == (1, 1, 1) else row_major(out)

    return function


def _unless_extreme(pool: _Function) -> _Function:
    def function(input: Tensor, norm_type: Any, *args: Any, **kwargs: Any) -> Tensor:
        out = pool(input, norm_type, *args, **kwargs)
        return (
            out if not isinstance(norm_type, Tensor) and math.isinf(norm_type) else row_major(out)
        )

    return function


def _by_the_input(unpool: _Function, on_cpu_too: bool) -> _Function:
    """The input is the smaller to copy."""

    def function(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        admit(input, "input", NUMBERS)
        return unpool(row_major(input) if on_cpu_too or input.is_cuda else input, *args, **kwargs)

    return function


_ADAPTERS: dict[str, Callable[[_Function], _Function]] = {
    "avg_pool3d": _always,
    "adaptive_max_pool3d": _always,
    "adaptive_max_pool3d_with_indices": _always,
    "adaptive_avg_pool3d": _unless_global,
    "lp_pool3d": _unless_extreme,
    "max_unpool2d": lambda unpool: _by_the_input(unpool, on_cpu_too=False),
    "max_unpool3d": lambda unpool: _by_the_input(unpool, on_cpu_too=True),
}


def with_pytorchs_strides(name: str, implementation: _Function) -> _Function:
    return _ADAPTERS[name](implementation) if name in _ADAPTERS else implementation


def convolves_to_row_major(
    input: Tensor, weight: Tensor, stride: Sizes, dilation: Sizes, groups: int
) -> bool:
    """It depends on the library that PyTorch has for the case."""
    # The padding has no say in that, so any will do that makes room for the window.
    padding = [gap * (taps // 2) for gap, taps in zip(dilation, weight.shape[2:], strict=True)]
    backend = torch._C._select_conv_backend(
        input, weight, None, stride, padding, dilation, False, [0] * len(stride), groups, None
    )
    order = torch._C._conv_determine_backend_memory_format(input, weight, backend)
    return bool(order == torch.contiguous_format)
