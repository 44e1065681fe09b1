"""Every check of an op that needs no expected values."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._place import Place
from .._registry._registry import list_ops, use_kernel
from ._case import Arrays, Case, case_of, is_floating, kernels_on, named_inputs, places_with_kernels
from ._compare import assert_within_rounding
from ._empty_batch import Shapes, cut_to, ways_to_empty
from ._gradients import random_upstream, verified_gradients
from ._worker import announce, isolated, stage


def _audited(run: Callable[[], Arrays], label: str) -> Arrays:
    """A kernel's declining is passed on; any other error is a failure of the check."""
    announce(f"the check of {label}")
    with _core.Trace(audit=True) as trace:
        try:
            return run()
        except (ValueError, TypeError, RuntimeError) as error:
            if isinstance(error, NotImplementedError) and not trace.entries:
                raise
            if trace.entries and (last := trace.entries[-1]).finding:
                raise AssertionError(
                    f"{label}: the kernel {last.kernel} of {last.op} {last.finding}"
                ) from None
            raise AssertionError(f"{label}: {error}\n  (in {stage()})") from error


class _Checker:
    def __init__(self, case: Case, no_grad_set: Iterable[str]) -> None:
        self.case, self.ran, self.declined = case, dict[str, None](), "there is none"
        self.outputs = [name for names in case.outputs.values() for name in names]
        self.differentiable = case.differentiable(list(no_grad_set))

    def each_kernel(
        self, types: Sequence[str], place: Place, run: Callable[[], Arrays], situation: str
    ) -> list[tuple[str, Arrays]]:
        """Under every combination of those ops' kernels that accepts the case."""
        results, self.declined = [], "there is no kernel for that place"
        for kernels in itertools.product(*(kernels_on(type, place) for type in types)):
            forced = list(zip(types, kernels, strict=True))
            chosen = " and ".join(f"{type} by {kernel}" for type, kernel in forced)
            label = f"{chosen} on {place}{situation}"
            with ExitStack() as stack:
                for type, kernel in forced:
                    stack.enter_context(use_kernel(kernel, op=type))
                try:
                    results.append((label, _audited(run, label)))
                except NotImplementedError as error:
                    self.declined = str(error)
                    continue
            self.ran.update((f"{type} by {kernel} on {place}", None) for type, kernel in forced)
        return results

    def check(self, variants: Mapping[str, Arrays]) -> None:
        """The variants hold the same values, and their keys say how they differ."""
        type, names = self.case.type, self.differentiable
        accepted, outputs = [], []
        for place in places_with_kernels(type):
            for situation, values in variants.items():
                case = self.case.with_values(values)
                found = self.each_kernel(
                    [type], place, partial(case.forward, place, self.outputs), situation
                )
                accepted += [(place, situation, case)] if found else []
                outputs += found
        if not accepted:
            raise NotImplementedError(
                f"{type}: no kernel on this machine takes the case: {self.declined}"
            )
        _require_agreement(outputs, "")

        upstream = random_upstream(
            {name: out for name, out in outputs[0][1].items() if is_floating(out)}
        )
        if not upstream or not names:
            return
        types = [type, *{f"{type}_grad"}.intersection(list_ops())]
        gradients = []
        # Each alone too, as a kernel may be asked for only some of its outputs.
        for wanted in [names, *([name] for name in names if names[1:])]:
            for place, situation, case in accepted:
                found = self.each_kernel(
                    types, place, partial(case.backward, place, upstream, wanted), situation
                )
                if not found:
                    raise AssertionError(
                        f"{type} runs on {place}{situation}, but its gradient does not: {self.declined}"
                    )
                gradients += found
        _require_agreement(gradients, "the gradient of ")
        place, _, case = accepted[0]
        if all(case.values[name].size for name in names):
            announce(f"the check of the gradients of {type} against differences")
            try:
                exact = verified_gradients(case, place, upstream, names, 0.005, 0.005)
            except NotImplementedError:
                raise
            except RuntimeError as error:
                raise AssertionError(f"{error}\n  (in {stage()})") from error
            _require_agreement(
                [("the one that differences confirm", exact), gradients[0]], "the gradient of "
            )


def _require_agreement(results: Sequence[tuple[str, Arrays]], prefix: str) -> None:
    first_label, first = results[0]
    for label, arrays in results[1:]:
        for name, actual in arrays.items():
            assert_within_rounding(
                actual, first[name], f"{prefix}{name} from {label}, against {first_label}"
            )


def _check_unknown_sizes(case: Case) -> None:
    sizes = {
        f"{name}[{axis}]": size
        for name, value in case.values.items()
        for axis, size in enumerate(value.shape)
    }
    real = case.build()
    for situation, unknown in {"all sizes": slice(None), "the first axes": slice(1)}.items():
        shapes = {name: list(value.shape) for name, value in case.values.items()}
        for shape in shapes.values():
            shape[unknown] = [-1] * len(shape[unknown])
        label = f"the shape inference of {case.type}, with {situation} unknown"
        announce(label)
        try:
            program = case.build(shapes)
        except (ValueError, TypeError, RuntimeError) as error:
            raise AssertionError(f"{label}, fails: {error}") from error
        for name in itertools.chain(*case.outputs.values()):
            variable, expected = program.var(name), real.var(name)
            # An op may make up unknowns of its own, which cannot be worked out.
            with suppress(KeyError):
                inferred = tuple(program._core.shape(variable._id, sizes) or ())
                if (inferred, variable.dtype) != (expected.shape, expected.dtype):
                    raise AssertionError(
                        f"{label}, makes {name} {variable.dtype}{list(inferred)}; on the real sizes "
                        f"it makes {expected.dtype}{list(expected.shape or ())}"
                    )


def _memory_orders(case: Case) -> dict[str, Arrays]:
    first = {name: np.asarray(value, order="C") for name, value in case.values.items()}
    last = {
        name: np.moveaxis(np.ascontiguousarray(np.moveaxis(value, 1, -1)), -1, 1)
        for name, value in first.items()
        if value.ndim >= 3
    }
    return {"": first} | ({", with inputs channels-last in memory": first | last} if last else {})


_Given = tuple[str, dict[str, list[str]], Arrays, dict[str, Any]]


def _inferred_case(given: _Given) -> Case:
    announce(f"the shape inference of {given[0]}")
    return case_of(*given)


def _check_as_given(given: _Given, left_out: list[str]) -> list[str]:
    case = _inferred_case(given)
    _check_unknown_sizes(case)
    checker = _Checker(case, left_out)
    checker.check(_memory_orders(case))
    return list(checker.ran)


def _find_ways_to_empty(given: _Given, left_out: list[str]) -> list[Shapes]:
    case = _inferred_case(given)
    announce(f"the shape inference of {case.type}, with an empty batch")
    return ways_to_empty(case, case.differentiable(left_out))


def _check_emptied(given: _Given, left_out: list[str], shapes: Shapes) -> None:
    case = _inferred_case(given)
    empty = case.with_values(cut_to(case.values, shapes))
    _Checker(empty, left_out).check({", with an empty batch": empty.values})


def _check_empty_batch(given: _Given, left_out: list[str]) -> None:
    failures = []
    for shapes in isolated(_find_ways_to_empty, given, left_out):
        try:
            return isolated(_check_emptied, given, left_out, shapes)
        except AssertionError as failure:
            failures.append(f"{failure}\n  (emptied: {', '.join(shapes)})")
    if failures:
        raise AssertionError("\n".join(failures))


def check_op(
    type: str,
    inputs: Mapping[str, Any] | Sequence[Any],
    attrs: Mapping[str, Any] | None = None,
    *,
    no_grad_set: Iterable[str] = (),
    empty_batch: bool = True,
) -> list[str]:
    """Checks an op, its gradient and all their kernels on this case, on every place present.

    An AssertionError names the kernel and the element at fault. docs/writing-ops.md lists the checks.
    They run in another process, so a kernel's crash is an AssertionError too, which names the check.

    Args:
        type: The op.
        inputs: Arrays by slot, or in the slots' order; a list of them for a slot that holds a list.
        attrs: The attributes.
        no_grad_set: Floating-point inputs that are not meant to have a gradient.
        empty_batch: Whether the op must take a first input whose first axis is empty.

    Returns:
        The kernels that took the case, as "<op> by <kernel> on <place>".
    """
    names, values = named_inputs("check_op", type, inputs)
    given = type, names, values, _core.check_attrs(type, dict(attrs or {}))
    left_out = [no_grad_set] if isinstance(no_grad_set, str) else list(no_grad_set)
    ran = isolated(_check_as_given, given, left_out)
    if empty_batch:
        _check_empty_batch(given, left_out)
    return ran
