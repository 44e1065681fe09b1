"""The bytes of a tensor that lie in a file of their own."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np


def _size_in_file(dtype: np.dtype[Any], count: int) -> int:
    """Elements of less than a byte are packed."""
    bits = 8 * dtype.itemsize
    if bits == 8:
        for info in (ml_dtypes.iinfo, ml_dtypes.finfo):
            with suppress(ValueError):
                bits = info(dtype).bits
    return -(-count * bits // 8)


def _find(model: Path, location: str) -> Path:
    """A model is not trusted to name any file that it likes, so only two places are allowed.

    The second is for caches such as Hugging Face's, where the model and its data are links into
    one folder of blobs.
    """
    folder, home = Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent
    path = Path(os.path.realpath(folder / location))
    if os.path.isabs(location) or not (path.is_relative_to(folder) or path.parent == home):
        beside = (
            "" if home == folder else ", and not beside the file that the model's link leads to"
        )
        raise ValueError(f"is outside the model's folder{beside}")
    if not os.path.isfile(path):
        raise ValueError(f"is missing from {os.fspath(model.parent)!r}")
    return path


def _read(path: Path, entries: dict[str, str], dtype: np.dtype[Any], shape: list[int]) -> bytes:
    numbers = [entries.get(key, "0") for key in ("offset", "length")]
    if not all(number.isdecimal() for number in numbers):
        raise ValueError("has an offset or a length that is no count of bytes")
    (offset, length), needed = map(int, numbers), _size_in_file(dtype, math.prod(shape))
    # As in ONNX Runtime, a length of 0 is as good as none.
    if length not in (0, needed):
        raise ValueError(f"does not fit {dtype}{shape}: its length is {length}, not {needed}")
    if offset + needed > (size := path.stat().st_size):
        raise ValueError(f"is truncated: it has {size} of {offset + needed} bytes")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(needed)


def external_bytes(tensor: Any, dtype: np.dtype[Any], model: Path | None) -> bytes:
    """For a TensorProto of the model at that path."""
    entries = {entry.key: os.fsdecode(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        if model is None:
            raise ValueError("is not loaded, and the model's folder is not known")
        if "\0" in location:
            raise ValueError("is no file's name")
        return _read(_find(model, location), entries, dtype, list(tensor.dims))
    except ValueError as error:
        raise ValueError(f"the external data of {tensor.name!r}, {location!r}, {error}") from None
