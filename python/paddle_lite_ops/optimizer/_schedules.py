"""Learning rates that the default main program computes from the count of its steps.

Each is a float64 Variable, for an optimizer's `learning_rate`. The count is the scope's
`@schedule_step`: it is 0 in the first run, and is saved with the rest. The test clone has none of this.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

from .. import ops
from .._graph._parameters import building
from .._graph._program import Variable, default_main_program
from ._arguments import count, number

_COUNTER, _NOW = "@schedule_step", "@schedule_step.now"


@contextmanager
def _at_step(label: str) -> Iterator[Variable]:
    main = default_main_program()
    with building(main, label) as builder:
        first_op = main._core.size()[0]
        if not main._core.has(_NOW):
            counter = builder.add(_COUNTER, [], "int64", 0, parameter=False)
            ops.cast(counter, out_dtype="float64", name=_NOW)
            ops.increment(counter)
        yield main.var(_NOW)
        main._core.mark_for_training(first_op)


def _constant(value: float) -> Variable:
    constant: Variable = ops.fill_constant(shape=[], value=value, dtype="float64")
    return constant


def cosine_decay(
    learning_rate: float, steps: int, *, minimum: float = 0, start: int = 0
) -> Variable:
    """Falls along half a cosine, over `steps` steps from the step `start`, and stays at `minimum`."""
    label = "cosine_decay"
    most, least = (
        number(f"{label}: learning_rate", learning_rate),
        number(f"{label}: minimum", minimum),
    )
    steps, start = count(f"{label}: steps", steps), count(f"{label}: start", start, 0)
    with _at_step(label) as step:
        angle = ops.clip(step - start, min=0, max=steps) * (math.pi / steps)
        rate: Variable = least + (most - least) / 2 * (1 + ops.cos(angle))
        return rate


def step_decay(learning_rate: float, step_size: int, gamma: float = 0.1) -> Variable:
    """Is multiplied by `gamma` after every `step_size` steps."""
    first, gamma = (
        number("step_decay: learning_rate", learning_rate),
        number("step_decay: gamma", gamma),
    )
    step_size = count("step_decay: step_size", step_size)
    with _at_step("step_decay") as step:
        rate: Variable = first * gamma ** ops.floor(step / step_size)
        return rate


def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Variable:
    """`values[i]` before the step `boundaries[i]`, and the last value after them all."""
    label = "piecewise_decay"
    steps = [count(f"{label}: a boundary", each, 0) for each in boundaries]
    rates = [number(f"{label}: a value", each) for each in values]
    if len(rates) != len(steps) + 1 or any(a >= b for a, b in pairwise(steps)):
        raise ValueError(
            f"{label}: boundaries must rise, and values must have one entry more, got {steps} and {rates}"
        )
    with _at_step(label) as step:
        rate = _constant(rates[0])
        for boundary, value in zip(steps, rates[1:], strict=True):
            rate = ops.where(step < boundary, rate, value)
        return rate


def linear_warmup(
    learning_rate: float | Variable, warmup_steps: int, start_lr: float = 0
) -> Variable:
    """Goes in a line from `start_lr` to `learning_rate`, which may be a schedule, and then follows it."""
    label = "linear_warmup"
    steps, first = (
        count(f"{label}: warmup_steps", warmup_steps),
        number(f"{label}: start_lr", start_lr),
    )
    with _at_step(label) as step:
        if isinstance(learning_rate, Variable):
            later = learning_rate.astype("float64")
        else:
            later = _constant(number(f"{label}: learning_rate", learning_rate))
        rate: Variable = ops.where(step < steps, first + (later - first) * (step / steps), later)
        return rate
