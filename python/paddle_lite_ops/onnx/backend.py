"""ONNX's standard backend interface, on "CPU", "CUDA" or "CUDA:1".

The module itself serves as the backend, as in `onnx.backend.test.BackendTest(backend)`.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from .. import _core
from .._place import CPUPlace, CUDAPlace, Place, gpu_of
from ._model import Model
from ._session import Session

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _place_of(device: str) -> Place | None:
    match = re.fullmatch(r"CPU(?::0)?|CUDA(?::(\d{1,4}))?", str(device).upper())
    if match is None:
        return None
    return CUDAPlace(int(match[1] or 0)) if match[0].startswith("CUDA") else CPUPlace()


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    listed = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) != len(names):
        raise ValueError(
            f"there must be {len(names)} inputs ({', '.join(names)}), got {len(listed)}"
        )
    return dict(zip(names, listed, strict=True))


class BackendRep(onnx.backend.base.BackendRep):  # type: ignore[misc]
    """A prepared model."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._results = onnx.backend.base.namedtupledict("Outputs", session.model.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes an array, a list of them or a dict. The results go by position or by name.

        A dict may also replace the initializers that the model lists as inputs.
        """
        feed = _by_name(inputs, list(self._session.model.inputs))
        results: tuple[Any, ...] = self._results(*self._session.run(feed))
        return results


class Backend(onnx.backend.base.Backend):  # type: ignore[misc]
    """A model is a ModelProto or a file's path. Further keywords are accepted, as ONNX asks."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        place = _place_of(device)
        return place is not None and gpu_of(place) < _core.gpu_count()

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        if not cls.supports_device(device):
            return False
        try:
            cls.prepare(model, device)
        except NotImplementedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        place = _place_of(device)
        if place is None:
            raise ValueError(f"the device must be 'CPU', 'CUDA' or 'CUDA:N', got {device!r}")
        if isinstance(model, str | os.PathLike):
            return BackendRep(Session(Model.read(model), place))
        if not isinstance(model, onnx.ModelProto):
            raise TypeError(f"the model must be a ModelProto or a path, got {type(model).__name__}")
        return BackendRep(Session(Model(model), place))

    @classmethod
    def run_model(
        cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(
        cls, node: Any, inputs: Any, device: str = "CPU", outputs_info: object = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Under the keyword `opset_version`, else the newest opset. `outputs_info` is not needed."""
        helper = onnx.helper
        given = _by_name(inputs, [name for name in node.input if name])
        feed = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape
            )
            for name, one in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs), opset_imports=[opset]
        )
        return cls.run_model(model, feed, device)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
