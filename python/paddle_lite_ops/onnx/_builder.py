"""What an ONNX op's builder works with, and the table of builders."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._graph._program import Program, Variable
from .._registry import _op_function
from .._registry._registry import op_info
from ._sizes import NeedsInputs, Size, dtype_in, needs_sizes, sizes_of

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

    def __init__(self, reserved: Iterable[str]) -> None:
        self.program = Program()
        self.values: dict[str, Array] = {}
        self.opset = 1  # The current node's.
        self.stem = ""  # For the names of the current node's variables.
        self.wanted: list[bool] = []  # For each output of the current node, whether it is read.
        self.named: list[bool] = []  # And whether it is there at all.
        self._taken = set(reserved)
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
            Variable(self.program, made[slot.name][0])
            for slot in info.outputs
            if not slot.intermediate
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def known(self, value: Value, label: str, *, sizes: bool = False) -> Array:
        """An input that the program needs as an attribute, and so could take from a model's input."""
        if isinstance(value, Variable) and value in self.program.inputs:
            message = f"{label} from the input {value.name!r}, not a constant"
            raise NeedsInputs(message, frozenset([value.name]))
        return constant_in(value, label, sizes=sizes)

    def entries(self, value: Value, label: str, *, sizes: bool = False) -> list[Any]:
        """Of an input that lists integers. With `sizes` some may be unknown."""
        array = self.known(value, label, sizes=sizes)
        if dtype_in(array).kind not in "iu" or array.ndim != 1:
            raise ValueError(
                f"{label} must be a list of integers, got {dtype_in(array)}{list(array.shape)}"
            )
        return list(array.tolist())

    def integers(self, value: Value | Sequence[int], label: str) -> list[int]:
        """From an input, or the attribute that older opsets had instead."""
        return list(value) if isinstance(value, Sequence) else self.entries(value, label)

    def number(self, value: Value, label: str) -> float:
        if any(size not in (1, -1) for size in shape_of(value)):
            raise NotImplementedError(f"{label} of more than one number")
        return _as_attribute(self.known(value, label), label)

    def cast(self, x: Value, dtype: object) -> Value:
        wanted = _core.to_dtype(dtype)
        return x if x.dtype == wanted else self.op("cast", x, out_dtype=wanted)

    def widen(self, x: Value) -> Value:
        """For a formula of several ops, which would lose digits or overflow in 16 bits."""
        return self.cast(x, "float32") if dtype_in(x).name in ("float16", "bfloat16") else x

    def reshape(self, x: Value, sizes: Sequence[Size | int]) -> Value:
        """One size may be -1, and 0 means 0."""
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
        lenders, attrs = _borrowed(sizes)
        borrowing: Value = self.append("reshape_as", [[x], lenders], attrs)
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
        lenders, attrs = _borrowed(sizes)
        if not lenders:
            return np.broadcast_to(value.reshape(()), attrs["shape"])
        attrs |= {"value": _as_attribute(value, "a value"), "dtype": value.dtype}
        result: Value = self.append("fill_as", [lenders], attrs)
        return result

    def _computed(self, sizes: Array) -> Variable:
        """A tensor of sizes, for an op that takes it as data."""
        parts = []
        for size in sizes.flat:
            part: Value = np.array([size.constant if isinstance(size, Size) else size], np.int64)
            for axis in size.axes if isinstance(size, Size) else ():
                # No op gives a size, but it is the position of a 1 behind that many zeros.
                zeros = self.fill([Size(1, (axis,))], np.zeros((), np.uint8))
                marked = self.op("pad", zeros, paddings=[0, 1], pad_value=1)
                part = self.op("elementwise_mul", part, self.op("arg_max", marked, keepdims=True))
            parts.append(part)
        joined = self.reshape(self.op("concat", parts), sizes.shape)
        return self.variable(self.cast(joined, dtype_in(sizes)))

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


def _borrowed(sizes: Sequence[Size | int]) -> tuple[list[Variable], dict[str, Any]]:
    """The input Like and the attributes that spell these sizes."""
    lenders: dict[Variable, int] = {}
    factors = [
        entry
        for axis, size in enumerate(sizes)
        if isinstance(size, Size)
        for lender, lent in size.axes
        for entry in (axis, lenders.setdefault(lender, len(lenders)), lent)
    ]
    shape = [size.constant if isinstance(size, Size) else int(size) for size in sizes]
    return list(lenders), {"shape": shape, "factors": factors}
