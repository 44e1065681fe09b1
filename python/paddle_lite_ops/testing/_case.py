"""One op with its attributes as a program, run forward or backward on each of its kernels."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

from .. import _core
from .._graph._description import describe
from .._graph._program import Program, gradients
from .._place import CUDAPlace, Place, places_present
from .._registry._registry import Kernel, kernels, op_info, use_kernel
from .._runtime._arrays import Crossing, gpu_holding
from .._runtime._executor import Executor
from .._runtime._scope import Scope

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


def kernels_on(type: str, place: Place) -> list[Kernel]:
    device = "CUDA" if isinstance(place, CUDAPlace) else "CPU"
    return [kernel for kernel in kernels(type) if kernel.device == device]


def places_with_kernels(type: str) -> list[Place]:
    return [place for place in places_present() if kernels_on(type, place)]


def on_each_kernel(type: str, place: Place, run: Callable[[], _Result]) -> dict[str, _Result]:
    """What `run` gives under each of the op's kernels that accepts the case, by a label."""
    results, reasons = {}, []
    for kernel in kernels_on(type, place):
        try:
            with use_kernel(kernel, op=type), poisoned_memory():
                results[f"the kernel {kernel} of {type} on {place}"] = run()
        except NotImplementedError as error:
            reasons.append(str(error))
    if not results:
        raise NotImplementedError("\n".join(reasons) or f"{type} has no kernel for {place}")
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
        self._forward = self.build()

    def build(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Program:
        program = Program()
        block = program.global_block()
        for name, value in self.values.items():
            block.create_var(name, shapes[name] if shapes else value.shape, value.dtype)
        for names in self.outputs.values():
            for name in names:
                block.create_var(name)
        block.append_op(self.type, self.inputs, self.outputs, self.attrs)
        return program

    def differentiable(self, left_out: Collection[str] = ()) -> list[str]:
        """The inputs that should have a gradient, but for those slots and names."""
        described = _core.describe_op(self.type)
        left_out = {
            *left_out,
            *(
                slot["name"]
                for slot in described["inputs"]
                if slot["shape_only"] or slot["without_gradient"]
            ),
        }
        return [
            name
            for slot, names in self.inputs.items()
            for name in names
            if described["has_gradient"]
            and is_floating(self.values[name])
            and left_out.isdisjoint((slot, name))
        ]

    def with_values(self, values: Arrays) -> "Case":
        return Case(self.type, self.inputs, self.outputs, self.attrs, values)

    def forward(self, place: Place, names: Sequence[str], values: Arrays | None = None) -> Arrays:
        feed = self.values if values is None else values
        return dict(
            zip(names, Executor(place).run(self._forward, feed, names, Scope()), strict=True)
        )

    def backward(self, place: Place, upstream: Arrays, names: Sequence[str]) -> Arrays:
        """The gradients of the named inputs, given those of some outputs."""
        program, feed, weights = self.build(), dict(self.values), []
        for name, value in upstream.items():
            dtype = program.var(name).dtype
            weights.append(program.global_block().create_var(shape=value.shape, dtype=dtype))
            feed[weights[-1].name] = value
        found = gradients(list(map(program.var, upstream)), list(map(program.var, names)), weights)
        for name, gradient in zip(names, found, strict=True):
            if gradient is None:
                raise AssertionError(
                    f"{self.type}: no gradient reaches {name}; if none should, declare it "
                    "WithoutGradient() or list it in no_grad_set"
                )
        return dict(zip(names, Executor(place).run(program, feed, found, Scope()), strict=True))


def _on_host(value: Any, label: str) -> Array:
    return Crossing(gpu_holding(value, label), [value]).take(value, label).numpy()


def named_inputs(caller: str, type: str, inputs: object) -> tuple[dict[str, list[str]], Arrays]:
    """Names by slot, and arrays by name. A list may hold (name, array) pairs, as in OpTest."""
    info = op_info(type)
    if isinstance(inputs, list | tuple) and len(inputs) <= len(info.inputs):
        inputs = {slot.name: value for slot, value in zip(info.inputs, inputs, strict=False)}
    if not isinstance(inputs, Mapping):
        raise TypeError(
            f"{caller}: inputs must be a dict by slot, or a list for the {len(info.inputs)} slots "
            f"of {type}, got {inputs.__class__.__name__}"
        )
    declared = {key: slot for slot in info.inputs for key in (slot.name, slot.keyword)}
    given = {declared[key].name if key in declared else key: value for key, value in inputs.items()}
    names: dict[str, list[str]] = {}
    values: Arrays = {}
    for slot in sorted(
        given, key=lambda key: info.inputs.index(declared[key]) if key in declared else 0
    ):
        bound = given[slot]
        pairs = [] if bound is None else [(slot, bound)]
        if slot in declared and declared[slot].duplicable and isinstance(bound, list | tuple):
            pairs = [
                item if isinstance(item, tuple) else (f"{slot}{i}", item)
                for i, item in enumerate(bound)
            ]
        names[slot] = [name for name, _ in pairs]
        values.update((name, _on_host(value, f"{caller}: {name}")) for name, value in pairs)
    return names, values


def case_of(
    type: str, names: Mapping[str, Sequence[str]], values: Arrays, attrs: Mapping[str, Any]
) -> Case:
    """With every output that the op returns."""
    (op,) = describe(Case(type, names, {}, attrs, values).build())["ops"]
    outputs = {}
    for result in op_info(type).outputs:
        # An output may have an input's name.
        stem, count = (
            result.name + "'" * (result.name in values),
            len(op["outputs"].get(result.name, ())),
        )
        if count and not result.intermediate:
            outputs[result.name] = (
                [f"{stem}{i}" for i in range(count)] if result.duplicable else [stem]
            )
    return Case(type, names, outputs, attrs, values)
