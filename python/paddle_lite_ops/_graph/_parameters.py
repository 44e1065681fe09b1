"""Variables that live in a scope, and the startup program's ops that give them their values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._registry._registry import require_text
from .._runtime._arrays import to_numpy
from ._program import (
    Program,
    Variable,
    VariableLike,
    as_list,
    default_main_program,
    gradients,
    program_guard,
    program_of,
    sizes_of,
    startup_of,
)

Initializer = ArrayLike | Callable[[tuple[int, ...]], ArrayLike | Variable]


@dataclass(frozen=True)
class RandomOp:
    """A default initializer: an op that writes the variable itself, and so is seeded by its name."""

    type: str
    attrs: dict[str, float]


def he_normal(fan_in: int) -> RandomOp:
    return RandomOp("gaussian_random", {"std": math.sqrt(2 / max(fan_in, 1))})


def xavier_uniform(fan_in: int, fan_out: int) -> RandomOp:
    bound = math.sqrt(6 / max(fan_in + fan_out, 1))
    return RandomOp("uniform_random", {"min": -bound, "max": bound})


def widened(dtype: np.dtype[Any] | None) -> str:
    """The dtype of statistics and of an optimizer's state."""
    return "float64" if dtype == np.float64 else "float32"


class Builder:
    """Adds persistable variables to a program and to its startup program."""

    def __init__(self, main: Program, label: str) -> None:
        self.main, self.startup, self._label = main, startup_of(main), label
        if self.startup is main:
            raise ValueError(f"{label}: the main and the startup program must be two programs")

    def unused_name(self, stem: str, suffix: str = "") -> str:
        """The first of stem_0, stem_1, ... that, with the suffix, neither program has."""
        number = self.main._name_numbers.get(stem, 0)
        while self.has(f"{stem}_{number}{suffix}"):
            number += 1
        self.main._name_numbers[stem] = number
        return f"{stem}_{number}"

    def has(self, name: str) -> bool:
        return self.main._core.has(name) or self.startup._core.has(name)

    def add(
        self,
        name: str,
        shape: Sequence[int],
        dtype: object,
        initializer: Initializer | RandomOp,
        *,
        parameter: bool = True,
    ) -> Variable:
        """A name that is already in use, for the same shape and dtype, is shared."""
        wanted = tuple(shape), _core.to_dtype(dtype)
        for program in (self.startup, self.main):
            found = program.var(name) if program._core.has(name) else None
            if found and (not found.persistable or (found.shape, found.dtype) != wanted):
                raise ValueError(
                    f"{self._label}: {name!r} must be new, or persistable with the shape "
                    f"{wanted[0]} and the dtype {wanted[1]}; the program has {found!r}"
                )
        # A variable that only the main program has, as after `load`, has its value already.
        for program in () if self.main._core.has(name) else (self.startup, self.main):
            if program._core.has(name):
                continue
            variable = program.global_block().create_var(name, shape, dtype, persistable=True)
            if parameter:
                program._parameters[name] = None
            if program is self.startup:
                self._initialize(variable, wanted[0], initializer)
        return self.main.var(name)

    def _initialize(
        self, variable: Variable, shape: tuple[int, ...], given: Initializer | RandomOp
    ) -> None:
        with program_guard(self.startup):
            value = given(shape) if callable(given) else given
        type, inputs = "cast", {}
        attrs: dict[str, Any] = {"shape": shape, "dtype": variable.dtype}
        if isinstance(value, RandomOp):
            type, attrs = value.type, attrs | value.attrs
        elif isinstance(value, Variable):
            inputs, attrs = {"X": value}, {"out_dtype": variable.dtype}
        elif isinstance(value, Real):
            type, attrs = "fill_constant", attrs | {"value": float(value)}
        else:
            label = f"{self._label}: the initial value of {variable.name!r}"
            array = to_numpy(value, label)
            if array.shape != shape:
                raise ValueError(f"{label} must have the shape {shape}, got {array.shape}")
            type, attrs = "assign_value", attrs | {"values": array.astype(np.float64).ravel()}
        self.startup._append(type, inputs, {"Out": variable}, attrs)


@contextmanager
def building(main: Program, label: str) -> Iterator[Builder]:
    """If the block raises, both programs stay as they were."""
    builder = Builder(main, label)
    with main._all_or_nothing(), builder.startup._all_or_nothing():
        yield builder
    main._link(builder.startup)


def create_parameter(
    shape: Sequence[int],
    dtype: object = "float32",
    name: str | None = None,
    initializer: Initializer | None = None,
) -> Variable:
    """A trainable variable of the default main program, which the startup program initialises.

    `initializer` is a number, an array, or a function from the shape to an array or to a Variable
    (it is called with the startup program as the default one). The default is Xavier's uniform.
    """
    label, sizes = "create_parameter", sizes_of(shape, "create_parameter")
    if -1 in sizes:
        raise ValueError(f"{label}: shape must have known sizes, got {shape!r}")
    if _core.to_dtype(dtype).kind in "iub":
        raise TypeError(f"{label}: dtype must be a floating-point one, got {dtype!r}")
    taps, (rows, columns) = math.prod(sizes[2:]), [*sizes, *sizes, 1, 1][:2]
    default = xavier_uniform(rows * taps, columns * taps)
    with building(default_main_program(), label) as builder:
        name = builder.unused_name("parameter") if name is None else name
        name = require_text(name, f"{label}: name")
        return builder.add(name, sizes, dtype, default if initializer is None else initializer)


def append_backward(
    loss: Variable, parameters: Sequence[VariableLike] | None = None
) -> list[tuple[Variable, Variable]]:
    """Appends the gradient of the loss, summed, and returns (parameter, gradient) pairs.

    By default that is for all the program's parameters. Those that the loss does not depend on, or
    whose `stop_gradient` is set, are left out.
    """
    if not isinstance(loss, Variable):
        raise TypeError(f"append_backward: loss must be a Variable, got {type(loss).__name__}")
    program = program_of(loss)
    numbers = [
        program._number(parameter, "append_backward: a parameter")
        for parameter in (program.parameters() if parameters is None else as_list(parameters))
    ]
    wanted = [Variable(program, number) for number in dict.fromkeys(numbers)]
    pairs = zip(wanted, gradients(loss, wanted), strict=True)
    return [(parameter, gradient) for parameter, gradient in pairs if gradient is not None]
