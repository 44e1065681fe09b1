"""The gradient that kernels are held to."""

from collections.abc import Sequence

import numpy as np

from .._place import CPUPlace, Place
from ._case import Arrays, Case, is_floating
from ._numeric_gradient import NumericCheck


def random_upstream(outputs: Arrays) -> Arrays:
    """Nowhere near zero, and not uniform, which would hide a gradient sent to the wrong place."""
    random = np.random.default_rng(0)
    return {
        name: np.asarray(random.uniform(0.5, 1.5, out.shape) * random.choice([-1, 1], out.shape))
        .astype(out.dtype)
        .astype(np.float64)
        for name, out in outputs.items()
    }


def verified_gradients(
    case: Case, place: Place, upstream: Arrays, names: Sequence[str], delta: float, tolerance: float
) -> Arrays:
    """The op's own gradients, at the best precision that it has, once differences confirm them."""
    precise = {
        name: v.astype(np.float64) if is_floating(v) else v for name, v in case.values.items()
    }
    for where in dict.fromkeys([CPUPlace(), place]):
        try:
            candidate = case.with_values(precise)
            expected = candidate.backward(where, upstream, names)
        except (NotImplementedError, TypeError):
            continue
        # A small step keeps clear of the kinks that distinct values have between them.
        check = NumericCheck(candidate, where, upstream, min(delta, 1e-6), min(tolerance, 1e-4))
        check.run(names, f"{case.type} in float64 on {where}")
        return expected
    NumericCheck(case, place, upstream, delta, tolerance).run(names, f"{case.type} on {place}")
    return case.backward(place, upstream, names)
