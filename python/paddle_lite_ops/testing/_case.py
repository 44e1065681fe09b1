"""One op with its attributes as a program, run forward or backward on each of its kernels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

from .. import _core
from .._executor import Executor, Scope
from .._place import CUDAPlace, Place
from .._program import Program, gradients
from .._registry import kernels, use_kernel

Array = NDArray[Any]
Arrays = dict[str, Array]
_Result = TypeVar("_Result")


def is_floating(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"


@contextmanager
def poisoned_memory() -> Iterator[None]:
    """Keeps a reused buffer from hiding an element that a kernel did not write."""
    before = _core.set_poison(True)
    try:
        yield
    finally:
        _core.set_poison(before)


def on_each_kernel(type: str, place: Place, run: Callable[[], _Result]) -> dict[str, _Result]:
    """What `run` gives under each of the op's kernels that accepts the case, by a label."""
    device = "CUDA" if isinstance(place, CUDAPlace) else "CPU"
    results, reasons = {}, []
    for kernel in kernels(type):
        if kernel.device != device:
            continue
        try:
            with use_kernel(kernel, op=type), poisoned_memory():
                results[f"the kernel {kernel} of {type} on {place}"] = run()
        except NotImplementedError as error:
            reasons.append(str(error))
    if not results:
        raise NotImplementedError("\n".join(reasons) or f"{type} has no {device} kernel")
    return results


class Case:
    """Slots map to the names of their variables; `values` has the inputs' arrays by those names."""

    def __init__(
        self,
        type: str,
        inputs: Mapping[str, Sequence[str]],
        outputs: Mapping[str, Sequence[str]],
        attrs: Mapping[str, Any],
        values: Arrays,
    ) -> None:
        self.type, self.inputs, self.outputs, self.attrs, self.values = (
            type,
            inputs,
            outputs,
            attrs,
            values,
        )
        self._forward = self._build()

    def _build(self) -> Program:
        program = Program()
        block = program.global_block()
        for name, value in self.values.items():
            block.create_var(name, value.shape, value.dtype)
        for names in self.outputs.values():
            for name in names:
                block.create_var(name)
        block.append_op(self.type, self.inputs, self.outputs, self.attrs)
        return program

    def with_values(self, values: Arrays) -> "Case":
        return Case(self.type, self.inputs, self.outputs, self.attrs, values)

    def forward(self, place: Place, names: Sequence[str], values: Arrays | None = None) -> Arrays:
        feed = self.values if values is None else values
        return dict(
            zip(names, Executor(place).run(self._forward, feed, names, Scope()), strict=True)
        )

    def backward(self, place: Place, upstream: Arrays, names: Sequence[str]) -> Arrays:
        """The gradients of the named inputs, given those of some outputs."""
        program, feed, weights = self._build(), dict(self.values), []
        for name, value in upstream.items():
            dtype = program.var(name).dtype
            weights.append(program.global_block().create_var(shape=value.shape, dtype=dtype))
            feed[weights[-1].name] = value
        found = gradients(list(map(program.var, upstream)), list(map(program.var, names)), weights)
        for name, gradient in zip(names, found, strict=True):
            if gradient is None:
                raise AssertionError(f"{self.type}: no gradient reaches {name}")
        return dict(zip(names, Executor(place).run(program, feed, found, Scope()), strict=True))
