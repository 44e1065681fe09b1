"""The one call path behind every function of `ops`."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._graph._arithmetic import is_number
from .._graph._program import Variable, default_main_program, program_of
from .._runtime._arrays import Crossing, gpu_holding, library_of
from .._runtime._tensor import HOST
from . import _op_docs
from ._registry import op_info, require_text

_LITERALS = (list, tuple, int, float)


def _lend_dtype(slots: list[list[Any]], tensors: list[list[_core.Tensor]]) -> bool:
    """Gives lists and numbers the dtype of the first floating-point array, if there are both."""
    places = [(at, index) for at, slot in enumerate(slots) for index in range(len(slot))]
    literals = [(at, index) for at, index in places if type(slots[at][index]) in _LITERALS]
    dtypes = (tensors[at][index].dtype for at, index in places if (at, index) not in literals)
    dtype = next((dtype for dtype in dtypes if dtype.kind not in "iub"), None)
    if dtype is None:
        return False
    for at, index in literals:
        tensors[at][index] = _core.Tensor.from_numpy(np.asarray(slots[at][index]).astype(dtype))
    return bool(literals)


class Op:
    """How an op's slots meet the arguments and results of its function."""

    def __init__(self, type: str) -> None:
        self.info = info = op_info(type)
        described = _core.describe_op(type)
        self.results = _op_docs.results_of(info)
        self.tuple: Callable[..., Any] = namedtuple(  # type: ignore[misc]
            _op_docs.result_class(info), [slot.keyword for slot in self.results]
        )
        # The extension counts private slots too.
        self.input_count = len(described["inputs"])
        inputs, outputs = (
            [slot["name"] for slot in described[side]] for side in ("inputs", "outputs")
        )
        self.input_positions = [inputs.index(slot.name) for slot in info.inputs]
        self.result_positions = [outputs.index(slot.name) for slot in self.results]
        self.attribute_names = {attribute.name for attribute in info.attrs}
        self.labels = [f"{type}: {_core.speak_of(name)}" for name in inputs]

    def call(self, args: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        name, stream = attrs.pop("name", None), attrs.pop("stream", None)
        slots = self.bind(args, attrs)
        values = [value for slot in slots for value in slot]
        if values and stream is None and all(value.__class__ is np.ndarray for value in values):
            outputs = _core.run_op(self.info.type, slots, attrs, HOST, True)
            return self.pack([outputs[position] for position in self.result_positions])
        if values and not any(isinstance(value, Variable) for value in values):
            return self.pack(self.run(slots, values, attrs, stream))
        if stream is not None:
            raise TypeError(
                f"{self.info.type}: stream is for arrays; give a program's to Executor.run"
            )
        return self.pack(self.append(slots, values, attrs, name))

    def bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[list[Any]]:
        """What each slot holds. Takes the inputs out of `keywords`."""
        info = self.info
        if len(args) > len(info.inputs):
            raise TypeError(
                f"{info.type}: takes {len(info.inputs)} positional inputs, got {len(args)}; "
                "attributes are given by name"
            )
        slots: list[list[Any]] = [[] for _ in range(self.input_count)]
        for index, slot in enumerate(info.inputs):
            if slot.name in keywords and slot.name not in (slot.keyword, *self.attribute_names):
                raise TypeError(f"{info.type}: write the input {slot.name} as {slot.keyword}=")
            if index >= len(args):
                value = keywords.pop(slot.keyword, None)
            elif slot.keyword in keywords:
                raise TypeError(f"{info.type}: {slot.keyword} is given twice")
            else:
                value = args[index]
            if slot.duplicable and isinstance(value, list | tuple):
                slots[self.input_positions[index]] = list(value)
            elif value is not None:
                slots[self.input_positions[index]] = [value]
        return slots

    def run(
        self, slots: list[list[Any]], values: list[Any], attrs: dict[str, Any], stream: object
    ) -> list[list[Any]]:
        labelled = list(zip(self.labels, slots, strict=True))
        gpus = {gpu_holding(value, label) for label, slot in labelled for value in slot}
        if len(gpus) > 1:
            places = " and ".join("the CPU" if gpu < 0 else f"GPU {gpu}" for gpu in sorted(gpus))
            raise ValueError(f"{self.info.type}: the inputs must be on one device, got {places}")
        crossing = Crossing(gpus.pop(), values, stream, back=True)
        tensors = [[crossing.take(value, label) for value in slot] for label, slot in labelled]
        try:
            outputs = _core.run_op(self.info.type, tensors, attrs, crossing.context, False)
        except TypeError:
            if not _lend_dtype(slots, tensors):
                raise
            outputs = _core.run_op(self.info.type, tensors, attrs, crossing.context, False)
        library = library_of(values[0])
        return [
            [crossing.give_back(tensor, library) for tensor in outputs[at]]
            for at in self.result_positions
        ]

    def append(
        self, slots: list[list[Any]], values: list[Any], attrs: dict[str, Any], name: object
    ) -> list[list[Any]]:
        info = self.info
        programs = (program_of(value) for value in values if isinstance(value, Variable))
        inputs = {
            slot.name: slots[at][0]
            if len(slots[at]) == 1 and is_number(slots[at][0])
            else slots[at]
            for slot, at in zip(info.inputs, self.input_positions, strict=True)
        }
        name = "" if name is None else require_text(name, f"{info.type}: name")
        outputs = next(programs, default_main_program())._append(info.type, inputs, {}, attrs, name)
        return [outputs[slot.name] for slot in self.results]

    def pack(self, outputs: list[list[Any]]) -> Any:
        results = [
            values if slot.duplicable else (values[0] if values else None)
            for slot, values in zip(self.results, outputs, strict=True)
        ]
        return results[0] if len(results) == 1 else self.tuple(*results)


def make(type: str) -> Callable[..., Any]:
    """The function for an op, with its signature and docstring."""
    op = Op(type)
    on_numpy = _core.NumpyCall(type, op.input_positions, op.result_positions, op.tuple).run

    def function(*args: Any, **kwargs: Any) -> Any:
        results = on_numpy(args, kwargs)
        return op.call(args, kwargs) if results is NotImplemented else results

    function.__name__ = function.__qualname__ = type
    function.__module__ = "paddle_lite_ops.ops"
    function.__doc__ = _op_docs.docstring(op.info)
    function.__signature__ = _op_docs.signature(op.info)  # type: ignore[attr-defined]
    return function
