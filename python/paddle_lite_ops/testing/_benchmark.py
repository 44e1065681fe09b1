"""Times each kernel of an op."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._graph._program import Program
from .._place import Place
from .._registry._registry import list_ops, use_kernel
from .._runtime._executor import Executor
from .._runtime._scope import Scope
from ._case import Case, case_of, is_floating, kernels_on, named_inputs, places_with_kernels
from ._gradients import random_upstream


class Timing(NamedTuple):
    """`share` is the kernel's bytes a second, read plus written, over those of a copy of as many."""

    op: str
    kernel: str
    place: Place
    seconds: float
    share: float


def _time(run: Callable[[], object], op: str) -> tuple[float, int]:
    """The median time of that op's step, in batches of about 5 ms, and its bytes."""

    def once(repeats: int) -> _core.TraceEntry:
        with _core.Trace(repeats) as trace:
            run()
        return [entry for entry in trace.entries if entry.op == op][-1]

    first = once(1)
    if first.seconds > 1:
        return first.seconds, first.bytes
    repeats = int(np.clip(0.005 / max(once(1).seconds, 1e-9), 1, 1000))
    return statistics.median(once(repeats).seconds for _ in range(5)), first.bytes


def _copy_time(place: Place, moved: int) -> float:
    program, data = Program(), np.ones(max(moved // 2, 1), np.uint8)
    variable = program.global_block().create_var("x", data.shape, data.dtype)
    # A fetched feed is copied.
    return _time(
        partial(Executor(place).run, program, {variable: data}, variable, Scope(), False), "copy"
    )[0]


def _runs(case: Case, place: Place) -> dict[str, Callable[[], object]]:
    names = [name for names in case.outputs.values() for name in names]
    runs: dict[str, Callable[[], object]] = {case.type: partial(case.forward, place, names)}
    if f"{case.type}_grad" in list_ops():
        outputs = {
            name: out for name, out in case.forward(place, names).items() if is_floating(out)
        }
        if outputs and (inputs := case.differentiable()):
            runs[f"{case.type}_grad"] = partial(
                case.backward, place, random_upstream(outputs), inputs
            )
    return runs


def benchmark(
    type: str, inputs: Mapping[str, Any] | Sequence[Any], attrs: Mapping[str, Any] | None = None
) -> list[Timing]:
    """Prints and returns the time of each kernel of the op and of its gradient, on every place.

    The arguments are `check_op`'s. Only the kernel is timed, with warm caches, and not the call or
    any transfer; kernels that decline the case are left out.
    """
    case = case_of(type, *named_inputs("benchmark", type, inputs), dict(attrs or {}))
    timings = []
    for place in places_with_kernels(type):
        copy_time = cache(partial(_copy_time, place))
        with suppress(NotImplementedError):
            for op, run in _runs(case, place).items():
                for kernel in kernels_on(op, place):
                    with use_kernel(kernel, op=op), suppress(NotImplementedError):
                        seconds, moved = _time(run, op)
                        timings.append(
                            Timing(op, str(kernel), place, seconds, copy_time(moved) / seconds)
                        )
    if not timings:
        raise NotImplementedError(f"{type}: no kernel on this machine takes the case")
    rows = [("op", "kernel", "place", "time", "of the copy rate")]
    rows += [
        (t.op, t.kernel, str(t.place), f"{t.seconds * 1e6:.1f} µs", f"{t.share:.0%}")
        for t in timings
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            *(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(row, "<<<>>", widths, strict=True)
            ),
            sep="  ",
        )
    return timings
