"""An op's shape inference, replayed on PyTorch's symbolic sizes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .. import _core
from ._memory import DTYPE_NAMES, DTYPES, Outline


def _choosing(symbolic: Callable[[Any, Any], Any], first_wins: Callable[[Any, Any], Any]) -> Any:
    """Guards on which of two symbolic sizes wins, as PyTorch does for ceil_mode.

    Otherwise each layer's expression would hold several copies of the one before.
    """

    def choose(a: Any, b: Any) -> Any:
        if isinstance(a, int) or isinstance(b, int):
            return symbolic(a, b)
        return a if first_wins(a, b) else b

    return choose


_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "min": _choosing(torch.sym_min, operator.le),
    "max": _choosing(torch.sym_max, operator.ge),
}


def _replay(size: Any, symbols: dict[str, Any], operations: dict[str, Any]) -> Any:
    if isinstance(size, tuple):
        return operations[size[0]](*(_replay(side, symbols, operations) for side in size[1:]))
    return symbols[size] if isinstance(size, str) else size


def infer(
    type: str, attrs: dict[str, Any], operands: Sequence[tuple[str, Outline]]
) -> dict[tuple[str, int], Outline]:
    """The op's outputs, by slot and position."""
    symbols: dict[str, Any] = {}

    def named(size: Any) -> int | str:
        if isinstance(size, int):
            return size
        symbols[str(size)] = size
        return str(size)

    given = [
        (slot, list(map(named, value.shape)), DTYPE_NAMES[value.dtype], _is_reordered(value))
        for slot, value in operands
    ]
    outputs: dict[tuple[str, int], Outline] = {}
    for slot, sizes, dtype, channels_last in _core.infer_op(type, attrs, given):
        position = sum(earlier == slot for earlier, _ in outputs)
        try:
            shape = tuple(_replay(size, symbols, _OPERATIONS) for size in sizes)
        except KeyError:  # No expression gives this size, so a trace holds only for these inputs.
            fixed = [(at, one._replace(shape=[*map(int, one.shape)])) for at, one in operands]
            return infer(type, attrs, fixed)
        outputs[slot, position] = Outline(shape, DTYPES[dtype], channels_last)
    return outputs


def longest_adaptive_window(inputs: int, outputs: int) -> Any:
    """The sizes may be symbolic, and get no guard."""
    symbols = {"inputs": inputs, "outputs": outputs}
    return _replay(_core.longest_adaptive_window(), symbols, _OPERATIONS | {"min": torch.sym_min})


def present_sizes(shape: Iterable[Any]) -> tuple[int, ...]:
    """Symbolic sizes at their present values, without a guard: for a choice that any size allows."""
    return tuple([size if isinstance(size, int) else int(size.node.hint or 1) for size in shape])


def _is_reordered(value: Outline) -> bool:
    """Where both orders are the same memory, a run takes a tensor as row-major."""
    shape = value.shape
    return bool(value.channels_last and shape[1] != 1 and any(size != 1 for size in shape[2:]))
