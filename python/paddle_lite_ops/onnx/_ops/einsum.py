"""The builder of Einsum, which contracts its operands from left to right."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from .._builder import Builder, Value, builds, rank_of, require_one_dtype, shape_of
from .._sizes import calculate, product, sizes_of
from .arithmetic import is_integer, multiply
from .indexing import gather
from .reductions import sum_over, without
from .shapes import counting, transpose

_Label = str | int  # A letter, or an axis of the ellipsis, counted from its end.


@dataclass
class _Term:
    value: Any
    labels: list[_Label]

    def size_of(self, label: _Label) -> Any:
        return sizes_of(self.value)[self.labels.index(label)] if label in self.labels else 1

    def arranged(self, b: Builder, labels: list[_Label]) -> Any:
        """With a size of 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return b.reshape(transpose(b, self.value, perm=order), list(map(self.size_of, labels)))

    def summed(self, b: Builder, needed: set[_Label]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return _Term(without(b, sum_over(b, self.value, axes), axes), kept)


def _labels_in(text: str, rank: int | None, spread: int = 0) -> list[_Label]:
    if not re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text):
        raise ValueError(f"a term must be letters with at most one ellipsis, got {text!r}")
    before, dots, after = text.partition("...")
    spread = spread if rank is None else rank - len(before + after)
    if rank is not None and (spread < 0 or (spread and not dots)):
        raise ValueError(f"the term {text!r} must have an operand's {rank} axes")
    return [*before, *range(-spread if dots else 0, 0), *after]


def _without_repeats(b: Builder, term: _Term) -> _Term:
    """Takes the diagonal of the axes that share a label."""
    for label in [label for label, count in Counter(term.labels).items() for _ in range(count - 1)]:
        pair = [axis for axis, own in enumerate(term.labels) if own == label][:2]
        others = [axis for axis in range(len(term.labels)) if axis not in pair]
        turned = transpose(b, term.value, perm=others + pair)
        *sizes, rows, columns = sizes_of(turned)
        side = calculate("same", rows, columns)
        positions = multiply(b, counting(b, side), b.tensor_of(side + 1))
        diagonal = gather(b, b.reshape(turned, [*sizes, rows * columns]), positions, axis=-1)
        term = _Term(diagonal, [*(term.labels[axis] for axis in others), label])
    return term


def _contracted(b: Builder, x: _Term, y: _Term, needed: set[_Label]) -> _Term:
    x, y = x.summed(b, needed | {*y.labels}), y.summed(b, needed | {*x.labels})
    shared = [label for label in x.labels if label in y.labels]
    batch, inner = ([label for label in shared if (label in needed) == kept] for kept in (1, 0))
    rows, columns = ([label for label in one.labels if label not in shared] for one in (x, y))
    stretches = any((x.size_of(label) == 1) != (y.size_of(label) == 1) for label in inner)
    if not inner or stretches or is_integer(x.value):
        labels = batch + rows + columns + inner
        return _Term(multiply(b, x.arranged(b, labels), y.arranged(b, labels)), labels).summed(
            b, needed
        )

    def matrices(term: _Term, first: list[_Label], second: list[_Label]) -> Any:
        sides = (product(list(map(term.size_of, side))) for side in (first, second))
        return b.reshape(
            term.arranged(b, batch + first + second), [*map(term.size_of, batch), *sides]
        )

    out = b.op("matmul", matrices(x, rows, inner), matrices(y, inner, columns))
    sizes = [*sizes_of(out)[:-2], *map(x.size_of, rows), *map(y.size_of, columns)]
    return _Term(b.reshape(out, sizes), batch + rows + columns)


def _require_sizes(terms: list[_Term]) -> None:
    known: dict[_Label, int] = {}
    for term in terms:
        for label, size in zip(term.labels, shape_of(term.value), strict=True):
            if size not in (1, -1) and known.setdefault(label, size) != size:
                raise ValueError(f"{label!r} must have one size, got {known[label]} and {size}")


@builds("Einsum")
def einsum(b: Builder, *operands: Value, equation: str) -> Any:
    require_one_dtype(*operands)
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(operands):
        raise ValueError(f"the equation must have {len(operands)} terms, got {equation!r}")
    terms = [
        _Term(x, _labels_in(text, rank_of(x))) for x, text in zip(operands, texts, strict=True)
    ]
    _require_sizes(terms)
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(
            sorted(str(one) for one in counts if counts[one] == 1 and isinstance(one, str))
        )
    wanted = _labels_in(right, None, sum(isinstance(label, int) for label in counts))
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise ValueError(f"the result must have distinct labels of the operands, got {right!r}")
    result, *rest = (_without_repeats(b, term) for term in terms)
    for at, term in enumerate(rest, 1):
        later = {label for one in rest[at:] for label in one.labels}
        result = _contracted(b, result, term, later | {*wanted})
    return result.summed(b, {*wanted}).arranged(b, wanted)
