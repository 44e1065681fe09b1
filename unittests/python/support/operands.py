"""Operands for the tests of the ordinary ops."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from samples import FLOATS, Sample, integers

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def noise_and_exact(shape, dtype, seed=0):
    """The values, and the same in float64."""
    values = np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)
    return values, values.astype(np.float64)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def sum_to(full, shape):
    full = full.sum(tuple(range(full.ndim - len(shape))))
    return np.asarray(
        full.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)
    )


def rounded_twice(dtype):
    """Scales a magnitude, for terms that are stored in the dtype on the way."""
    return 1 + 2.0**19 * {"bfloat16": 2.0**-8, "float16": 2.0**-11}.get(dtype.name, 0)


def evaluate(place, build, *arrays):
    """What build(variables...) returns, on those arrays."""
    program = plo.Program()
    with plo.program_guard(program):
        variables = [plo.data(f"x{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
        fetches = build(*variables)
    feed = dict(zip(variables, arrays, strict=True))
    return plo.Executor(place).run(program, feed, fetches, plo.Scope())


def in_any_order(random, array):
    last = array.ndim >= 3 and random.integers(2)
    return Sample((), {}, "strided" if last else "first").place_in(array)


def any_array(random, least=0):
    shape = integers(random, least, 5, random.integers(4)) + integers(random, least, 40, 1)
    dtype = random.choice(["float32", "float16", "float64", "uint8", "int64", "bool"])
    return in_any_order(random, random.integers(0, 3, shape).astype(dtype))
