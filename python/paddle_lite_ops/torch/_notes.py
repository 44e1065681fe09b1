"""What `explain` learns of each call: whose kernels ran it, and why not ours."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Notes = Counter[tuple[str, str | None]]
_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


def note(call: str, why_left: str | None = None) -> None:
    if (notes := _notes.get()) is not None:
        notes[call, why_left] += 1


@contextmanager
def taking_notes() -> Iterator[Notes]:
    token = _notes.set(notes := Notes())
    try:
        yield notes
    finally:
        _notes.reset(token)
