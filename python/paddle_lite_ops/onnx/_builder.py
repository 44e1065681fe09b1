"""What an ONNX op's builder works with, and the table of builders."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._graph._program import Program, Variable
from .._registry import _op_function
from .._registry._registry import op_info
from ._sizes import (
    NeedsInputs,
    Number,
    Size,
    Step,
    dtype_in,
    is_float,
    needs_sizes,
    settled,
    sizes_of,
)
from ._steps import as_factors, as_steps

Array = NDArray[Any]
Value = Variable | Array  # An array is a constant, or holds sizes.

# A builder takes a Builder, the node's inputs by position and its attributes by keyword, and returns
# its output or a tuple of them. An attribute that is not among its keywords is not supported.
BUILDERS: dict[str, Callable[..., Any]] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def builds(op_type: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        BUILDERS[op_type] = function
        return function

    return register


def shape_of(value: Value) -> tuple[int, ...]:
    return value.shape or ()


def rank_of(value: Value) -> int:
    return len(shape_of(value))


def require_one_dtype(*values: Value) -> None:
    """NumPy, which folds constants, would promote them instead."""
    dtypes = [dtype_in(value) for value in values]
    if len(set(dtypes)) > 1 and any(dtype.kind != "U" for dtype in dtypes):
        raise ValueError(f"its operands must have one dtype, got {', '.join(map(str, dtypes))}")


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    """Counts negative axes from the end."""
    listed = list(axes)
    if not all(-rank <= axis < rank for axis in listed):
        raise ValueError(f"an axis must be from {-rank} to {rank - 1}, got {listed}")
    counted = [axis % rank for axis in listed]
    if len(set(counted)) < len(counted):
        raise ValueError(f"no axis may be named twice, got {listed}")
    return counted


def axis_set(axes: Iterable[int], rank: int) -> list[int]:
    """For the ops that let an axis be named twice."""
    return sorted({axes_of([axis], rank)[0] for axis in axes})


def constant_in(value: Value, label: str = "an operand", *, sizes: bool = False) -> Array:
    """For what is only ever folded. With `sizes` it may hold unknown ones."""
    if isinstance(value, Variable):
        raise NotImplementedError(
            f"{label} that {'are' if label.endswith('s') else 'is'} not constant"
        )
    if value.dtype == object and not sizes:
        raise needs_sizes(f"{label} from")
    return value


class Builder:
    """Appends ops to a program. Those that read only constants run at once instead."""

    def __init__(self, reserved: Iterable[str], measures_inputs: bool) -> None:
        """Without `measures_inputs`, an input that holds sizes must become a constant."""
        self.program = Program()
        self.values: dict[str, Array] = {}
        self.opset = 1  # The current node's.
        self.stem = ""  # For the names of the current node's variables.
        self.wanted: list[bool] = []  # For each output of the current node, whether it is read.
        self.named: list[bool] = []  # And whether it is there at all.
        self._taken, self._measures_inputs = set(reserved), measures_inputs
        self._measured: dict[Variable, Array] = {}
        self._constants: dict[int, tuple[Array, str]] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    def wants(self, output: int) -> bool:
        return any(self.wanted[output : output + 1])

    def name_constant(self, array: Array, name: str) -> None:
        self._constants.setdefault(id(array), (array, name))

    def variable(self, value: Value) -> Variable:
        if isinstance(value, Variable):
            return value
        if value.dtype == object:
            return self._computed(value)
        if id(value) not in self._constants:
            self.name_constant(value, self._new_name())
        name = self._constants[id(value)][1]
        if name not in self.values:
            self.program.global_block().create_var(name, value.shape, value.dtype, persistable=True)
            self.values[name] = value
        return self.program.var(name)

    def op(self, type: str, *inputs: Value | list[Value] | None, **attrs: Any) -> Any:
        """As the function of that name in `ops`."""
        slots = [given if isinstance(given, list) else [given] for given in inputs]
        if all(
            value is None or (isinstance(value, np.ndarray) and value.dtype != object)
            for slot in slots
            for value in slot
        ):
            if type not in self._functions:
                self._functions[type] = _op_function.make(type)
            return self._functions[type](*inputs, **attrs)
        return self.append(type, slots, attrs)

    def append(
        self, type: str, slots: Sequence[Sequence[Value | None]], attrs: dict[str, Any]
    ) -> Any:
        info, core = op_info(type), self.program._core
        inputs = {
            slot.name: [self.variable(value)._id for value in values if value is not None]
            for slot, values in zip(info.inputs, slots, strict=False)
        }
        made = core.append(type, inputs, {}, attrs, self._new_name(), "")
        results = [
            Variable(self.program, number)
            for slot in info.outputs
            if not slot.intermediate
            for number in made[slot.name]
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def needs_value_of(self, value: Value) -> bool:
        """Whether it is an input that must become a constant to give sizes."""
        return (
            not self._measures_inputs
            and isinstance(value, Variable)
            and value in self.program.inputs
        )

    def known(self, value: Value, label: str, *, sizes: bool = False) -> Array:
        """An input that the program needs as an attribute, and so could take from a model's input.

        With `sizes` it may hold unknown ones, and those may come from integer data.
        """
        if not isinstance(value, Variable):
            return constant_in(value, label, sizes=sizes)
        fits = sizes and dtype_in(value).kind in "iu" and -1 not in shape_of(value)
        if fits and not self.needs_value_of(value):
            return self._measure(value)
        if value in self.program.inputs:
            message = f"{label} from the input {value.name!r}, not a constant"
            raise NeedsInputs(message, frozenset([value.name]))
        return constant_in(value, label)

    def entries(self, value: Value, label: str, *, sizes: bool = False) -> list[Any]:
        """Of an input that lists integers. With `sizes` some may be unknown."""
        array = self.known(value, label, sizes=sizes)
        if dtype_in(array).kind not in "iu" or array.ndim != 1:
            raise ValueError(
                f"{label} must be a list of integers, got {dtype_in(array)}{list(array.shape)}"
            )
        return list(array.tolist())

    def size(self, value: Value, label: str) -> Any:
        """Of an input that is one integer, which may be unknown."""
        array = self.known(value, label, sizes=True)
        if dtype_in(array).kind not in "iu" or array.size != 1:
            raise ValueError(
                f"{label} must be one integer, got {dtype_in(array)}{list(array.shape)}"
            )
        return array.item()

    def tensor_of(self, number: Number) -> Array:
        """Without axes, in int64 or float64."""
        return settled(
            np.array(number, object), np.dtype("float64" if is_float(number) else "int64")
        )

    def sized(self, sizes: Sequence[Number]) -> Variable:
        """For an input that only lends its sizes."""
        lenders, attrs = as_steps(sizes)
        result: Variable = self.append("sized", [lenders], attrs)
        return result

    def integers(self, value: Value | Sequence[int], label: str) -> list[int]:
        """From an input, or the attribute that older opsets had instead."""
        return list(value) if isinstance(value, Sequence) else self.entries(value, label)

    def number(self, value: Value, label: str) -> float:
        if any(size not in (1, -1) for size in shape_of(value)):
            raise NotImplementedError(f"{label} of more than one number")
        return _as_attribute(self.known(value, label), label)

    def cast(self, x: Value, dtype: object) -> Value:
        wanted = _core.to_dtype(dtype)
        return x if dtype_in(x) == wanted else self.op("cast", x, out_dtype=wanted)

    def widen(self, x: Value) -> Value:
        """For a formula of several ops, which would lose digits or overflow in 16 bits."""
        return self.cast(x, "float32") if dtype_in(x).name in ("float16", "bfloat16") else x

    def reshape(self, x: Value, sizes: Sequence[Size | int], zero_keeps: bool = False) -> Value:
        """One size may be -1. With `zero_keeps`, an unknown one that comes to 0 is x's own."""
        own = sizes_of(x)
        if own == list(sizes):
            return x
        numbers = [size for size in sizes if not isinstance(size, Size)]
        if isinstance(x, np.ndarray) and len(numbers) == len(sizes):
            return x.reshape(numbers)
        kept = [
            0 if isinstance(size, Size) and own[axis : axis + 1] == [size] else size
            for axis, size in enumerate(sizes)
        ]
        if 0 not in numbers and not any(isinstance(size, Size) for size in kept):
            result: Value = self.append("reshape", [[x]], {"shape": kept})
            return result
        lenders, attrs = self._borrowed(sizes)
        borrowing: Value = self.append(
            "reshape_as", [[x], lenders], {**attrs, "zero_keeps": zero_keeps}
        )
        return borrowing

    def stretch(self, type: str, whole: Value, part: Value, label: str) -> Value:
        """An elementwise op whose `part` may be broadcast, but must not make `whole` grow."""
        pairs = list(zip(shape_of(part)[::-1], shape_of(whole)[::-1], strict=False))
        if rank_of(part) > rank_of(whole) or any(own > 1 and to == 1 for own, to in pairs):
            raise ValueError(
                f"{label} must broadcast to the shape {list(shape_of(whole))}, "
                f"got {list(shape_of(part))}"
            )
        result: Value = self.op(type, whole, part)
        # Where only the run can tell, a reshape is the check.
        may_grow = any(own != 1 and to in (1, -1) for own, to in pairs)
        return self.reshape(result, sizes_of(whole)) if may_grow else result

    def fill(self, sizes: Sequence[Size | int], value: Array) -> Value:
        lenders, attrs = self._borrowed(sizes)
        if not lenders:
            return np.broadcast_to(value.reshape(()), attrs["shape"])
        attrs |= {"value": _as_attribute(value, "a value"), "dtype": value.dtype}
        result: Value = self.append("fill_as", [lenders], attrs)
        return result

    def _borrowed(self, sizes: Sequence[Size | int]) -> tuple[list[Variable], dict[str, Any]]:
        stepped = [size for size in dict.fromkeys(sizes) if isinstance(size, Size) and size.step]
        lent = dict(zip(stepped, sizes_of(self.sized(stepped)), strict=True)) if stepped else {}
        return as_factors([lent.get(size, size) for size in sizes])  # type: ignore[arg-type]

    def _computed(self, sizes: Array) -> Variable:
        """A tensor of sizes, for an op that takes it as data."""
        plain = float if dtype_in(sizes).kind == "f" else int
        lenders, attrs = as_steps(
            [one if isinstance(one, Size) else plain(one) for one in sizes.flat]
        )
        listed = self.cast(self.append("size_values", [lenders], attrs), dtype_in(sizes))
        return self.variable(self.reshape(listed, sizes.shape))

    def _measure(self, data: Variable) -> Array:
        """Integer data as a tensor of sizes."""
        shape = shape_of(data)
        if data not in self._measured:
            sizes = np.empty(math.prod(shape), object)
            if sizes.size:
                listed = self.reshape(self.cast(data, "int64"), [sizes.size])
                lenders = self.append("as_sizes", [[listed]], {})
                for at, lender in enumerate(lenders if sizes.size > 1 else [lenders]):
                    sizes[at] = Size(step=Step("sub", tuple(sizes_of(lender))))
            self._measured[data] = settled(sizes.reshape(shape), dtype_in(data))
        return self._measured[data]

    def _new_name(self) -> str:
        number = 0
        while (name := f"{self.stem}:{number}") in self._taken:
            number += 1
        self._taken.add(name)
        return name


def _as_attribute(array: Array, label: str) -> float:
    number = array.item()
    if isinstance(number, int) and float(number) != number:
        raise NotImplementedError(f"{label} that float64 cannot hold")
    return float(number)
