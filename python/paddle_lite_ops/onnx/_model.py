"""A parsed model: its file, its declarations and its tensors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from .. import _core
from ._external_data import external_bytes
from ._functions import expanded_nodes
from ._nodes import running_order


def dtype_of(element_type: int | str) -> np.dtype[Any]:
    """From a TensorProto.DataType, or its name."""
    try:
        if isinstance(element_type, str):
            element_type = onnx.TensorProto.DataType.Value(element_type.upper())
        dtype: np.dtype[Any] = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except (KeyError, ValueError):
        raise ValueError(f"there is no element type {element_type!r}") from None
    return dtype


def is_supported(dtype: np.dtype[Any]) -> bool:
    """Whether a variable can have it. A constant can have more."""
    try:
        _core.to_dtype(dtype)
    except (TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Input:
    dtype: np.dtype[Any] | None  # None if it is no tensor.
    shape: list[int] | None  # With -1 for open sizes; None if even the rank is open.


def _input_of(declared: Any) -> Input:
    if not declared.type.HasField("tensor_type"):
        return Input(None, None)
    tensor = declared.type.tensor_type
    sizes = [
        max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim
    ]
    return Input(dtype_of(tensor.elem_type), sizes if tensor.HasField("shape") else None)


class Model:
    def __init__(self, proto: Any, label: str = "the model", path: Path | None = None) -> None:
        self.label, self._path = label, path
        with self.explaining():
            if not proto.HasField("graph") or proto.ir_version < 1:
                raise ValueError("it is not an ONNX model, or is truncated: it has no graph")
            if not proto.opset_import and proto.ir_version >= 3:
                raise ValueError("it is truncated or damaged: it names no opset")
            if not proto.graph.output:
                raise ValueError("its graph has no outputs")
            self.ir_version: int = proto.ir_version
            graph = proto.graph
            self.initializers = {tensor.name: tensor for tensor in graph.initializer}
            self.initializers |= {one.values.name: one for one in graph.sparse_initializer}
            declared = {given.name: _input_of(given) for given in graph.input}
            self.outputs: list[str] = [output.name for output in graph.output]
            given = [*declared, *self.initializers]
            nodes = expanded_nodes(proto, [*given, *self.outputs])
            self.names = {*given, *(name for node in nodes for name in node.outputs)}
            self.nodes = running_order(nodes, given, self.outputs)
        # The inputs that have an initializer are optional.
        self.defaults = {name: declared[name] for name in declared if name in self.initializers}
        self.inputs = {name: declared[name] for name in declared if name not in self.initializers}

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Model":
        content, proto = Path(path).read_bytes(), onnx.ModelProto()
        label = repr(os.fspath(path))
        if not content:
            raise ValueError(f"cannot load {label}: it is empty")
        try:
            proto.ParseFromString(content)
        except DecodeError:
            # A model starts with its version, field 1.
            fault = "truncated or damaged" if content[0] == 8 else "not an ONNX model"
            raise ValueError(f"cannot load {label}: it is {fault}") from None
        return Model(proto, label, Path(path).absolute())

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"cannot load {self.label}: {error}") from None

    def array(self, tensor: Any) -> NDArray[Any]:
        """The values of a TensorProto or a SparseTensorProto."""
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._densified(tensor)
        dtype, shape = dtype_of(tensor.data_type), list(tensor.dims)
        if min(shape, default=0) < 0:
            raise ValueError(f"the tensor {tensor.name!r} has a negative size: {shape}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = external_bytes(tensor, dtype, self._path)
            tensor = onnx.TensorProto(name=tensor.name, dims=shape, data_type=tensor.data_type)
            tensor.raw_data = data
        try:
            array: NDArray[Any] = onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError):
            raise ValueError(
                f"the data of the tensor {tensor.name!r} does not fit {dtype}{shape}"
            ) from None
        return array.astype(str) if dtype.kind == "O" else array

    def _densified(self, sparse: Any) -> NDArray[Any]:
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        dense = np.zeros(sparse.dims, values.dtype)
        try:
            if (indices < 0).any():
                raise IndexError
            (dense.reshape(-1) if indices.ndim == 1 else dense)[
                indices if indices.ndim == 1 else tuple(indices.T)
            ] = values
        except IndexError:
            raise ValueError(f"the indices of {sparse.values.name!r} are out of range") from None
        return dense
