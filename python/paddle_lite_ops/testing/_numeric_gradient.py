"""Checks a gradient against differences of the forward op, where the op is smooth.

At a kink, such as a tie in max pooling, the slopes to the left and the right differ and neither is
the gradient. Such elements are checked in two other ways: all equal elements are moved together,
which keeps the ties, and the whole check is repeated with the ties broken by a little noise.
"""

from collections.abc import Sequence

import numpy as np

from .._place import Place
from ._case import Array, Arrays, Case
from ._compare import assert_close, rounding_of

_MAX_ELEMENTS = 2048  # Of a larger input, a sample is checked.


def _finite_alike(first: Arrays, second: Arrays) -> bool:
    return all(
        np.array_equal(np.isfinite(first[name]), np.isfinite(second[name])) for name in first
    )


class NumericCheck:
    def __init__(
        self, case: Case, place: Place, upstream: Arrays, delta: float, tolerance: float
    ) -> None:
        self._case, self._place, self._upstream = case, place, upstream
        # A step must show in the outputs.
        coarsest = max(
            rounding_of(out.dtype) for out in case.forward(place, list(upstream)).values()
        )
        self._delta, self._tolerance = max(delta, coarsest**0.5), tolerance
        self._random = np.random.default_rng(0)

    def run(self, names: Sequence[str], label: str) -> None:
        for name in names:
            what = f"the gradient of {name} from {label}"
            smooth = self._check(self._case, name, f"{what}, against differences")
            if smooth.all():
                continue
            self._check_together(name, f"{what}, summed with equal elements moved together")
            moved = self._with_ties_broken(name)
            checked = moved and self._check(moved, name, f"{what}, with ties broken").any()
            if not checked and not smooth.any():
                raise AssertionError(
                    f"{what} cannot be checked: the op is nowhere smooth in {name}"
                )

    def _with_ties_broken(self, name: str) -> Case | None:
        """By as much noise as keeps the input within the op's domain."""
        case, value = self._case, self._case.values[name]
        centre = case.forward(self._place, list(self._upstream))
        for steps in (100, 10):
            noise = self._random.uniform(-steps, steps, value.shape) * self._steps(value)
            moved = case.with_values({**case.values, name: (value + noise).astype(value.dtype)})
            if _finite_alike(moved.forward(self._place, list(centre)), centre):
                return moved
        return None

    def _steps(self, value: Array) -> Array:
        return np.asarray(self._delta * np.abs(np.nan_to_num(value, posinf=0, neginf=0)).clip(1))

    def _slopes(
        self, case: Case, name: str, step: Array, centre: Arrays
    ) -> tuple[float, float, float]:
        """The changes to the left and to the right, and how much of them rounding can explain."""
        changes, noise = [], 0.0
        for sign in (-1, 1):
            moved = (case.values[name] + sign * step).astype(case.values[name].dtype)
            outputs = case.forward(self._place, list(centre), {**case.values, name: moved})
            change = 0.0 if _finite_alike(outputs, centre) else np.nan
            for output, weight in self._upstream.items():
                after, before = (
                    outputs[output].astype(np.float64),
                    centre[output].astype(np.float64),
                )
                changed = (after != before) & np.isfinite(after) & np.isfinite(before)
                change += float(np.sum((after[changed] - before[changed]) * weight[changed]))
                larger = np.maximum(np.abs(before[changed]), np.abs(after[changed]))
                size = float(np.sum(larger * np.abs(weight[changed])))
                noise += size * rounding_of(outputs[output].dtype)
            changes.append(sign * change)
        return changes[0], changes[1], noise

    def _is_smooth(self, left: float, right: float, noise: float) -> bool:
        return abs(left - right) <= self._tolerance * max(abs(left), abs(right)) + 4 * noise

    def _change(
        self, case: Case, name: str, step: Array, centre: Arrays
    ) -> tuple[float, float] | None:
        """What the gradient makes of the step, and the doubt in that; None at a kink."""
        left, right, noise = self._slopes(case, name, step, centre)
        if self._is_smooth(left, right, noise):
            return (left + right) / 2, noise
        # Half the step has a quarter of the bend if that is curvature, and half if it is a kink.
        half_left, half_right, _ = self._slopes(case, name, step / 2, centre)
        bend, whole, halves = right - left, (left + right) / 2, half_left + half_right
        allowed = abs(bend) / 20 + 8 * noise
        if abs(bend - 4 * (half_right - half_left)) <= allowed and abs(whole - halves) <= allowed:
            return (4 * halves - whole) / 3, abs(whole - halves) + 4 * noise
        return None

    def _check(self, case: Case, name: str, label: str) -> Array:
        """Returns, for each element tried, whether the op is smooth in it."""
        value = case.values[name]
        analytic = case.backward(self._place, self._upstream, [name])[name]
        centre = case.forward(self._place, list(self._upstream))
        numeric, steps, smooth = analytic.astype(np.float64), self._steps(value), []
        finite = np.flatnonzero(np.isfinite(value))
        for flat in self._random.permutation(finite)[:_MAX_ELEMENTS]:
            at = np.unravel_index(flat, value.shape)
            step = np.zeros(value.shape)
            step[at] = steps[at]
            change = self._change(case, name, step, centre)
            smooth.append(change is not None)
            if change is not None and not abs(change[0] - analytic[at] * steps[at]) <= change[1]:
                numeric[at] = change[0] / steps[at]
        scale = float(np.abs(np.nan_to_num(numeric)).max(initial=0))
        assert_close(
            analytic,
            numeric,
            label,
            atol=self._tolerance * scale / 100,
            rtol=self._tolerance,
            equal_nan=True,
        )
        return np.array(smooth, dtype=bool)

    def _check_together(self, name: str, label: str) -> None:
        case, value = self._case, self._case.values[name]
        distinct, which = np.unique(value, return_inverse=True)
        direction = self._random.uniform(-1, 1, distinct.size)[which].reshape(value.shape)
        # Zero stays, being where most kinks of one argument are.
        step = np.where(np.isfinite(value) & (value != 0), direction * self._steps(value), 0)
        left, right, noise = self._slopes(
            case, name, step, case.forward(self._place, list(self._upstream))
        )
        if not self._is_smooth(left, right, noise):
            return
        terms = np.where(
            step != 0, case.backward(self._place, self._upstream, [name])[name] * step, 0
        )
        slack = self._tolerance * float(np.linalg.norm(terms)) + noise
        assert_close(
            np.array(terms.sum() / self._delta),
            np.array((left + right) / 2 / self._delta),
            label,
            atol=slack / self._delta,
            rtol=0,
            equal_nan=False,
        )
