"""Writes the bytes of a saved program, which docs/training.md specifies. C++ reads them."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ._description import Description

Values = Mapping[str, NDArray[Any]]


def _checksum(program: str, values: Values) -> str:
    listed = sorted(values.items())
    index = [[name, value.dtype.name, value.shape] for name, value in listed]
    digest = hashlib.sha256((program + json.dumps(index, separators=(",", ":"))).encode())
    for _, value in listed:
        digest.update(value.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _spell(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, tuple):
        return list(map(_spell, value))
    finite = not isinstance(value, float) or math.isfinite(value)
    return value if finite else {"float": repr(value)}


def encode(description: Description, values: Values) -> bytes:
    import safetensors.numpy

    if "__metadata__" in values:
        raise ValueError("save: safetensors reserves the name '__metadata__'; rename that variable")
    # The lines that added the ops are paths of the author's machine.
    ops = [
        {key: op[key] for key in ("type", "inputs", "outputs", "for_training")}
        | {"attrs": {name: _spell(value) for name, value in op["attrs"].items()}}
        for op in description["ops"]
    ]
    program = json.dumps(description | {"ops": ops}, allow_nan=False, separators=(",", ":"))
    values = {name: np.asarray(value, order="C") for name, value in values.items()}
    metadata = {
        "format": _core.FORMAT,
        "version": str(_core.FORMAT_VERSION),
        "program": program,
        "sha256": _checksum(program, values),
    }
    content: bytes = safetensors.numpy.save(values, metadata)
    return content
