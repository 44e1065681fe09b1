"""Spells sizes as the inputs and attributes of the ops that take them."""

from collections.abc import Sequence
from typing import Any

from .._graph._program import Variable
from ._sizes import Number, Size, Step


def as_factors(sizes: Sequence[Size | int]) -> tuple[list[Variable], dict[str, Any]]:
    """For `reshape_as` and `fill_as`, which take only products."""
    lenders: dict[Variable, int] = {}
    factors = [
        entry
        for axis, size in enumerate(sizes)
        if isinstance(size, Size)
        for lender, lent in size.axes
        for entry in (axis, lenders.setdefault(lender, len(lenders)), lent)
    ]
    shape = [size.constant if isinstance(size, Size) else int(size) for size in sizes]
    return list(lenders), {"shape": shape, "factors": factors}


class _Speller:
    def __init__(self) -> None:
        self.lenders: dict[Variable, int] = {}
        self.steps: dict[str, int] = {}
        self._taken: dict[Step, int] = {}

    def position_of(self, number: Number) -> int:
        if not isinstance(number, Size):
            return (
                self._add("float", number)
                if isinstance(number, float)
                else self._add("int", int(number))
            )
        if number.step is not None:
            return (
                self._taken[number.step] if number.step in self._taken else self._take(number.step)
            )
        position = None if number.constant == 1 else self._add("int", number.constant)
        for lender, axis in number.axes:
            factor = self._add("size", self.lenders.setdefault(lender, len(self.lenders)), axis)
            position = factor if position is None else self._add("mul", position, factor)
        return position or 0

    def _add(self, *words: object) -> int:
        return self.steps.setdefault(" ".join(map(str, words)), len(self.steps))

    def _take(self, last: Step) -> int:
        """Without recursion, as a model's arithmetic may be of any depth."""
        pending = [last]
        while pending:
            step = pending[-1]
            inner = (one.step for one in step.operands if isinstance(one, Size) and one.step)
            if missing := [one for one in inner if one not in self._taken]:
                pending += missing
            else:
                self._taken[pending.pop()] = self._add(
                    step.op, *map(self.position_of, step.operands)
                )
        return self._taken[last]


def as_steps(numbers: Sequence[Number]) -> tuple[list[Variable], dict[str, Any]]:
    """For `sized` and `size_values`."""
    speller = _Speller()
    results = list(map(speller.position_of, numbers))
    return list(speller.lenders), {"steps": list(speller.steps), "results": results}
