"""Runs an op and its gradient under each of its kernels."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import paddle_lite_ops as plo
from paddle_lite_ops import _core
from paddle_lite_ops.testing._case import kernels_on

SUPPORT = Path(__file__).parent
DATA, ROOT = SUPPORT.with_name("data"), SUPPORT.parents[2]
LIBRARIES = ("cudnn", "onednn")


def is_installed(kernel):
    """A wheel may have been built with oneDNN's headers, and installed without the library."""
    try:
        with plo.use_kernel(kernel if kernel == "onednn" else "reference"):
            plo.ops.pool2d(np.ones((1, 1, 2, 2), "float32"), ksize=2)
    except NotImplementedError as error:
        return "cannot be loaded" not in str(error)
    return True


def runner(type, place, x, attrs, upstream=None, *more_inputs):
    """A function that gives the op's outputs, then the gradient of x if there is an upstream one."""
    program, feed = plo.Program(), {}
    with plo.program_guard(program):

        def fed(value):
            variable = plo.data(f"input{len(feed)}", value.shape, value.dtype)
            feed[variable] = value
            return variable

        variable = fed(x)
        outputs = getattr(plo.ops, type)(variable, *map(fed, more_inputs), **attrs)
        fetches = list(outputs) if isinstance(outputs, tuple) else [outputs]
        if upstream is not None:
            fetches += plo.gradients(fetches[0], variable, fed(upstream))
    return lambda: plo.Executor(place).run(program, feed, fetches)


def differentiate(type, place, inputs, attrs, upstream):
    """Like `runner`, for the first output and the gradients of all the floating-point inputs."""
    program, feed = plo.Program(), {}
    with plo.program_guard(program):
        for value in [*inputs, upstream]:
            feed[plo.data(f"input{len(feed)}", value.shape, value.dtype)] = value
        *variables, weight = feed
        output = getattr(plo.ops, type)(*([variables] if type == "concat" else variables), **attrs)
        floating = [variable for variable in variables if variable.dtype.kind not in "iub"]
        fetches = [output, *plo.gradients(output, floating, weight)]
    return lambda: plo.Executor(place).run(program, feed, fetches)


def under_each_kernel(type, place, run):
    """Yields (kernel, results) for the kernels that accept the case, as two of them must."""
    for kernel in kernels_on(type, place):
        try:
            with plo.use_kernel(kernel, op=type):
                results = run()
        except NotImplementedError:
            if kernel in ("reference", "generic"):
                raise
        else:
            yield kernel, results


def kernels_run(function):
    """(op, kernel) for each step that the function's runs take."""
    with _core.Trace() as trace:
        function()
    return [(entry.op, entry.kernel) for entry in trace.entries]


def assert_same_bits(actual, expected, label=""):
    """Any NaN equals any other; the zeros differ."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    if actual.dtype.kind not in "iub":
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(
            np.signbit(actual) & (actual == 0), np.signbit(expected) & (expected == 0), label
        )
    np.testing.assert_array_equal(actual, expected, label)


def assert_rounds_to(actual, exact, magnitude, label=""):
    """Allows one rounding to the dtype, and float32 arithmetic on terms of that total magnitude."""
    half_spacing = {"bfloat16": 2.0**-8, "float16": 2.0**-11}.get(actual.dtype.name, 0)
    arithmetic = 2.0**-48 if actual.dtype == np.float64 else 2.0**-19
    smallest = 2.0**-24 if actual.dtype == np.float16 else 0
    error = np.abs(actual.astype(np.float64) - exact)
    excess = error - (half_spacing * np.abs(exact) + arithmetic * magnitude + smallest)
    assert actual.shape == exact.shape, label
    assert np.all(excess <= 0), (
        f"{label}: off by {error.flat[np.argmax(excess)]} at {np.argmax(excess)}"
    )


def run_python(code, timeout=240, **environment):
    """The words that the code prints in a new process, which must exit cleanly."""
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | environment,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout.split()
