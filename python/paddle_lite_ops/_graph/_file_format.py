"""The bytes of a saved program. docs/training.md specifies them."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ._description import Description

FORMAT, VERSION = "paddle_lite_ops", 2
_DTYPES = {
    "F32": "float32",
    "F64": "float64",
    "F16": "float16",
    "BF16": "bfloat16",
    "I8": "int8",
    "U8": "uint8",
    "I32": "int32",
    "I64": "int64",
    "BOOL": "bool",
}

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


def _unspell(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unspell, value))
    return float(value["float"]) if isinstance(value, dict) else value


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
        "format": FORMAT,
        "version": str(VERSION),
        "program": program,
        "sha256": _checksum(program, values),
    }
    content: bytes = safetensors.numpy.save(values, metadata)
    return content


def _read_metadata(content: bytes) -> dict[str, str]:
    """Reads the header here, as safetensors does not say whether a file is foreign or cut short."""
    if len(content) <= 8:
        raise ValueError(f"it is truncated: it has only {len(content)} bytes")
    end = 8 + int.from_bytes(content[:8], "little")
    if content[8:9] != b"{" or end > 100_000_008:
        raise ValueError("it is not a saved program: it does not start like a safetensors file")
    if end > len(content):
        raise ValueError(
            f"it is truncated: it has {len(content)} bytes, and its header alone {end}"
        )
    try:
        header = json.loads(content[8:end])
        metadata: dict[str, str] = header.pop("__metadata__", None) or {}
        size = end + max((entry["data_offsets"][1] for entry in header.values()), default=0)
        format, version = metadata.get("format"), metadata.get("version", "")
        number = int(version) if format == FORMAT else None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError("it is damaged: its header cannot be read") from None
    if number is None:
        raise ValueError(
            "it is not a saved program: it is a safetensors file that `save` did not write"
        )
    if number > VERSION:
        raise ValueError(
            f"it has format version {number}, and this release reads up to {VERSION}: "
            "upgrade paddle_lite_ops"
        )
    if number < 1 or version != str(number):
        raise ValueError(f"it is damaged: there is no format version {version!r}")
    if size > len(content):
        raise ValueError(f"it is truncated: it has {len(content)} of its {size} bytes")
    return metadata


def _add_master_copies(description: Description) -> None:
    """Version 1 had none. The first step makes each from its parameter."""
    variables = {variable["name"]: variable for variable in description["variables"]}
    masters: dict[str, str] = {}
    for op in description["ops"]:
        if op["type"] not in ("sgd", "momentum", "adam") or "MasterParam" in op["inputs"]:
            continue
        (name,) = op["inputs"]["Param"]
        parameter = variables[name]
        if parameter["dtype"] not in ("float16", "bfloat16") or op["outputs"]["ParamOut"] != [name]:
            continue
        if name not in masters:
            masters[name] = f"{name}.master"
            while masters[name] in variables:
                masters[name] += "_"
            changes = {"name": masters[name], "kind": "persistent", "dtype": "float32"}
            variables[masters[name]] = parameter | changes | {"zeros_if_absent": True}
        op["inputs"]["MasterParam"] = op["outputs"]["MasterParamOut"] = [masters[name]]
    description["variables"] += [variables[name] for name in masters.values()]


def decode(content: bytes) -> tuple[Description, Values]:
    """Raises a ValueError that says what is wrong with the file."""
    import safetensors

    metadata = _read_metadata(content)
    try:
        values = {
            name: np.frombuffer(entry["data"], _core.to_dtype(_DTYPES[entry["dtype"]])).reshape(
                entry["shape"]
            )
            for name, entry in safetensors.deserialize(content)
        }
        program, checksum = metadata["program"], metadata["sha256"]
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"it is damaged or was altered: {error!r}") from None
    if _checksum(program, values) != checksum:
        raise ValueError("it is damaged or was altered: its checksum does not match")
    description: Description = json.loads(program)
    for op in description["ops"]:
        op["attrs"] = {name: _unspell(value) for name, value in op["attrs"].items()}
    if metadata["version"] == "1":
        _add_master_copies(description)
    return description, values
