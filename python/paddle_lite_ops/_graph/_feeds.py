"""Holds a model's inputs to their declarations, for callers that convert nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A dtype and a shape, with -1 for any size and None for any rank.
Declared = tuple[np.dtype[Any] | None, Sequence[int] | None]


def spell(dtype: object, shape: Sequence[int] | None) -> str:
    if shape is None:
        return str(dtype)
    return f"{dtype}[{', '.join('?' if size < 0 else str(size) for size in shape)}]"


def checked_feeds(
    given: Mapping[str, Any], declared: Mapping[str, Declared], required: Iterable[str]
) -> dict[str, NDArray[Any]]:
    required = list(required)
    for name in given:
        if name not in declared:
            listed = ", ".join(f"{one!r} ({spell(*declared[one])})" for one in required or declared)
            raise ValueError(f"the model has no input {name!r}; it takes {listed or 'none'}")
    if missing := [
        f"{name!r} ({spell(*declared[name])})" for name in required if name not in given
    ]:
        raise ValueError(
            f"the model needs the input{'s' * (len(missing) > 1)} {', '.join(missing)}"
        )
    feeds = {}
    for name, value in given.items():
        array, (dtype, shape) = np.asarray(value), declared[name]
        # NumPy's files hold bfloat16 as two plain bytes.
        if dtype is not None and dtype.name == "bfloat16" and array.dtype == np.dtype("V2"):
            array = array.view(dtype)
        if dtype is None or array.dtype.name != dtype.name:
            raise TypeError(f"the input {name!r} must have the dtype {dtype}, got {array.dtype}")
        if shape is not None and (
            len(shape) != array.ndim
            or any(size not in (-1, real) for size, real in zip(shape, array.shape, strict=True))
        ):
            raise ValueError(
                f"the input {name!r} must have the shape {spell('', shape)}, got {list(array.shape)}"
            )
        feeds[name] = array.astype(dtype, copy=False)
    return feeds
