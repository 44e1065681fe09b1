"""Holds every pooling kernel to the oracle."""

from functools import partial

import numpy as np

import paddle_lite_ops as plo
import pooling_oracle
from harness import (
    LIBRARIES,
    assert_rounds_to,
    assert_same_bits,
    runner,
    under_each_kernel,
)


def check_max(type, place, sample, x, random):
    """Returns the (op, kernel) pairs that ran."""
    out, mask = pooling_oracle.max_pool(x, sample.attrs)
    mask = mask.astype(sample.attrs.get("mask_dtype", "int32"))
    upstream = None if x.dtype.kind in "iu" else random.standard_normal(out.shape).astype(x.dtype)
    fed = sample.place_in(x), sample.attrs, None if upstream is None else sample.place_in(upstream)
    run, ran = runner(type, place, *fed), set()
    if upstream is not None:
        gradient = pooling_oracle.scatter(x.shape, mask, upstream)
        magnitude = pooling_oracle.scatter(x.shape, mask, np.abs(upstream))
    for op in [type] if upstream is None else [type, f"{type}_grad"]:
        for kernel, results in under_each_kernel(op, place, run):
            label = f"{op} by {kernel} on {x.dtype} {sample}"
            assert_same_bits(sample.take_out(results[0]), out, label)
            assert_same_bits(sample.take_out(results[1]), mask, label)
            if upstream is not None:
                assert_rounds_to(sample.take_out(results[2]), gradient, magnitude, label)
            ran.add((op, kernel))
    # Kernels take other paths with no gradient to serve, and with nothing reading the mask.
    program = plo.Program()
    with plo.program_guard(program):
        outputs = getattr(plo.ops, type)(plo.data("x", fed[0].shape, x.dtype), **sample.attrs)
    for fetches in (outputs[:1], outputs[:2]):
        run = partial(plo.Executor(place).run, program, {"x": fed[0]}, fetches)
        for kernel, results in under_each_kernel(type, place, run):
            for actual, expected in zip(results, (out, mask), strict=False):
                label = f"{len(fetches)} outputs by {kernel} on {x.dtype} {sample}"
                assert_same_bits(sample.take_out(actual), expected, label)
    return ran


def check_pool(type, place, sample, x, random):
    """Returns the (op, kernel) pairs that ran."""
    attrs, ran = sample.attrs, set()
    upstream = random.standard_normal(
        x.shape[:2] + pooling_oracle.output_shape(x.shape[2:], attrs)
    ).astype(x.dtype)
    out, gradient = pooling_oracle.pool(x, upstream, attrs)
    is_max, is_lp = attrs["pooling_type"] == "max", attrs["pooling_type"] == "lp"
    out_size, gradient_size = pooling_oracle.pool(
        x if is_max else np.abs(x), np.abs(upstream), attrs
    )
    if x.dtype == np.float16 and not is_max and max(out_size.max(), gradient_size.max()) > 6e4:
        return ran  # The true result overflows.
    if is_lp and x.itemsize == 2 and attrs["norm_type"] == 2:
        # This gradient divides by the norm as it was stored.
        stored = 2.0**-8 if x.dtype.name == "bfloat16" else 2.0**-11
        gradient_size = gradient_size * (1 + 2.0**19 * stored * 1.01)
    run = runner(type, place, sample.place_in(x), attrs, sample.place_in(upstream))
    for op in (type, f"{type}_grad"):
        for kernel, results in under_each_kernel(op, place, run):
            if kernel in LIBRARIES and not np.isfinite(x.astype(np.float64)).all():
                continue  # See test_library_kernels.py.
            label = f"{op} by {kernel} on {x.dtype} {sample}"
            if not is_max:
                assert_rounds_to(sample.take_out(results[0]), out, out_size, label)
            elif kernel in LIBRARIES:
                np.testing.assert_array_equal(sample.take_out(results[0]), out, label)
            else:
                assert_same_bits(sample.take_out(results[0]), out, label)
            assert_rounds_to(sample.take_out(results[1]), gradient, gradient_size, label)
            ran.add((op, kernel))
    return ran


GLOBAL = {"global_pooling": True}


def window(ksize, strides=1, paddings=0, **more):
    return {"ksize": ksize, "strides": strides, "paddings": paddings, **more}
