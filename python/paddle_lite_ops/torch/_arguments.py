"""The arguments of torch.nn.functional, checked under PyTorch's names."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._admission import Refusal

Sizes = tuple[int, ...]
PerAxis = int | Sequence[int]

_AXES = ("length", "height, width", "depth, height, width")


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def integer(value: Any, name: str) -> int:
    """A symbolic one is fixed at its present value, as PyTorch does."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def per_axis(value: Any, rank: int, name: str, least: int = 1) -> Sizes:
    if type(value) is int and value >= least:
        return (value,) * rank
    try:
        entries = tuple(map(operator.index, value if _is_list(value) else (value,)))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a list of them, got {value!r}") from None
    if len(entries) != rank:
        if len(entries) != 1:
            raise ValueError(
                f"{name} must have one entry, or one for each axis ({_AXES[rank - 1]}), "
                f"got {value!r}"
            )
        entries *= rank
    if min(entries) < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}")
    return entries


def _strides(stride: Any, kernel_size: Sizes) -> Sizes:
    if stride is None or (type(stride) in (list, tuple) and not stride):
        return kernel_size
    return per_axis(stride, len(kernel_size), "stride")


def _window(
    rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Any, ...]:
    size, cells = per_axis(kernel_size, rank, "kernel_size"), per_axis(padding, rank, "padding", 0)
    if any(2 * before > length for before, length in zip(cells, size, strict=True)):
        raise ValueError(f"padding must be at most half of kernel_size {size}, got {padding!r}")
    return (
        size,
        _strides(stride, size),
        cells,
        per_axis(dilation, rank, "dilation"),
        ceil_mode,
        False,
    )


_cached_window = lru_cache(maxsize=1024, typed=True)(_window)


def window(*args: Any) -> tuple[Any, ...]:
    """A pooling operator's options, from the rank and the arguments from kernel_size on."""
    try:
        return _cached_window(*args)
    except TypeError:  # A list has no hash,
        frozen = [tuple(arg) if type(arg) is list else arg for arg in args]
    try:
        return _cached_window(*frozen)
    except (TypeError, ValueError):  # nor has a symbolic size; and errors quote what was given.
        pass
    return _window(*args)


def is_batched(input: Tensor, rank: int) -> bool:
    axes: int = input.ndim
    if axes != rank + 2 and axes != rank + 1:
        raise ValueError(
            f"input must have the axes (channels, {_AXES[rank - 1]}), with or without a batch "
            f"before them, got the shape {list(input.shape)}"
        )
    return axes == rank + 2


def size_of(value: Any, name: str = "an entry of output_size") -> int:
    """It may stay symbolic."""
    return value if isinstance(value, torch.SymInt) else integer(value, name)


def adaptive_size(input: Tensor, output_size: Any, rank: int) -> Sizes:
    """The sizes may be symbolic."""
    given = output_size if _is_list(output_size) else [size_of(output_size)] * rank
    if len(given) != rank:
        raise ValueError(
            f"output_size must have an entry for each axis ({_AXES[rank - 1]}), got {output_size!r}"
        )
    sizes = tuple(
        input.shape[axis - rank] if size is None else size_of(size)
        for axis, size in enumerate(given)
    )
    for size in sizes:
        if size < 0:
            raise ValueError(f"output_size must not be negative, got {output_size!r}")
        if size == 0:
            raise Refusal("an output size of 0")
    return sizes


def unpooled_size(
    input: Tensor, rank: int, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> Sizes:
    """The sizes may be symbolic."""
    lengths = per_axis(kernel_size, rank, "kernel_size")
    steps, cells = _strides(stride, lengths), per_axis(padding, rank, "padding", 0)
    usual = tuple(
        (input.shape[axis - rank] - 1) * steps[axis] + lengths[axis] - 2 * cells[axis]
        for axis in range(rank)
    )
    sizes = usual
    if output_size is not None:
        if not _is_list(output_size) or len(output_size) not in (rank, input.ndim, rank + 2):
            raise ValueError(
                f"output_size must have an entry for each axis ({_AXES[rank - 1]}), or be a whole "
                f"shape, got {output_size!r}"
            )
        sizes = tuple(map(size_of, output_size[-rank:]))
    for size, middle, step in zip(sizes, usual, steps, strict=True):
        if size < 1:
            raise ValueError(f"the output must have sizes of at least 1, got {list(sizes)}")
        if not middle - step < size < middle + step:
            raise ValueError(
                f"output_size must be less than a stride away from {list(usual)}, "
                f"got {output_size!r}"
            )
    return sizes
