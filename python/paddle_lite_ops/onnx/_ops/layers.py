"""Builders for products and normalizations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._graph._parameters import widened
from .._builder import Builder, Value, axes_of, builds, rank_of, shape_of
from .._sizes import dtype_in, product, sizes_of
from .arithmetic import add, divide, multiply, subtract
from .elementwise import number_like
from .indexing import along, gather
from .logic import equal, where
from .reductions import l1_norm, l2_norm, mean_over
from .shapes import counting, flat
from .windows import require_images


@builds("MatMul")
def matmul(b: Builder, x: Value, y: Value) -> Any:
    return b.op("matmul", x, y)


# Before opset 7 `broadcast` had to be set for a smaller c; it does not change a result.
@builds("Gemm")
def gemm(
    b: Builder,
    x: Value,
    y: Value,
    c: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    broadcast: int = 0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    if rank_of(y) != 2 or (rank_of(x) != 2 and b.opset < 29):
        raise ValueError(f"it takes matrices, got the shapes {shape_of(x)} and {shape_of(y)}")
    out = b.op("matmul", x, y, transpose_X=bool(transA), transpose_Y=bool(transB), alpha=alpha)
    if c is None or beta == 0:
        return out
    return b.stretch("elementwise_add", out, c if beta == 1 else b.op("scale", c, scale=beta), "C")


def _by_own_statistics(b: Builder, x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    """As PyTorch exports the standardized weights of BiT and NFNet."""
    if 0 in shape_of(x):
        return x
    axes = [axis for axis in range(rank_of(x)) if axis != 1]
    out = _standardized(b, x, axes, epsilon)[0]
    for type, factor, label in (
        ("elementwise_mul", scale, "scale"),
        ("elementwise_add", bias, "B"),
    ):
        column = b.reshape(factor, [*sizes_of(factor), *[1] * (rank_of(x) - 2)])
        out = b.stretch(type, out, b.cast(column, dtype_in(out)), label)
    return b.cast(out, dtype_in(x))


# `momentum` concerns only training.
@builds("BatchNormalization")
def batch_normalization(
    b: Builder,
    x: Value,
    *statistics: Value,
    epsilon: float = 1e-5,
    is_test: int = 0,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    if training_mode and not any(b.wanted[1:]):
        return _by_own_statistics(b, x, statistics[0], statistics[1], epsilon)
    # Before opset 14 the further outputs, read or not, are what asks for training.
    if training_mode or (b.opset < 7 and not is_test) or any(b.named[1:]):
        raise NotImplementedError("training mode")
    # MXNet marked ordinary ones so. The real one has statistics for each element of a sample.
    if not spatial and any(rank_of(one) > 1 for one in statistics):
        rows = b.reshape(x, [sizes_of(x)[0], product(sizes_of(x)[1:])])
        flattened = (flat(b, one) for one in statistics)
        return b.reshape(
            batch_normalization(b, rows, *flattened, epsilon=epsilon, is_test=1), sizes_of(x)
        )
    wide = _widened_like(b, x, *statistics)
    if rank_of(x) != 1:
        return b.op("batch_norm", x, *wide, epsilon=epsilon, is_test=True)
    column = b.reshape(x, [*sizes_of(x), 1])  # A vector is a batch of one channel.
    return b.reshape(b.op("batch_norm", column, *wide, epsilon=epsilon, is_test=True), sizes_of(x))


# `seed` and the ratio concern only training.
@builds("Dropout")
def dropout(
    b: Builder,
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    is_test: int = 0,
    ratio: float = 0.5,
    seed: int = 0,
) -> Any:
    trains = (
        not is_test if b.opset < 7 else training is not None and b.number(training, "training_mode")
    )
    if trains and (ratio if rate is None else b.number(rate, "ratio")) != 0:
        raise NotImplementedError("training mode")
    if not b.wants(1):
        return x
    return x, b.fill(sizes_of(x), np.ones((), bool if b.opset >= 10 else dtype_in(x)))


@builds("LRN")
def lrn(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    require_images(x)
    return b.op("lrn", x, n=size, k=bias, alpha=alpha / max(size, 1), beta=beta)


def _standardized(
    b: Builder, x: Value, axes: Sequence[int], epsilon: float
) -> tuple[Value, Value, Value]:
    """Also the mean and the inverse of the deviation; all in float32 at least."""
    x = b.widen(x)
    # A mean is rounded, and the deviation's inverse would magnify that where the values lie close
    # together. Their distances from the first are exact there, and 0 if they are all equal.
    first = b.op("strided_slice", x, axes=list(axes), starts=[0] * len(axes), ends=[1] * len(axes))
    distances = subtract(b, x, first)
    offset = mean_over(b, distances, list(axes))
    centred, mean = subtract(b, distances, offset), add(b, first, offset)
    variance = mean_over(b, multiply(b, centred, centred), list(axes))
    inverse = b.op("pow", b.op("scale", variance, bias=epsilon), factor=-0.5)
    return multiply(b, centred, inverse), mean, inverse


def _widened_like(b: Builder, x: Value, *values: Value) -> list[Value]:
    return [b.cast(value, widened(dtype_in(x))) for value in values]


@builds("InstanceNormalization")
def instance_normalization(
    b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Any:
    require_images(x)
    if 0 in shape_of(x):
        return x
    return b.op("instance_norm", x, *_widened_like(b, x, scale, bias), epsilon=epsilon)


# The statistics are always in float32 at least, whatever `stash_type` allows.
@builds("GroupNormalization")
def group_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    factors = _widened_like(b, x, scale, bias)
    if b.opset < 21 and rank_of(x) > 1 and num_groups > 0:  # There each group has one of them.
        each = b.tensor_of(sizes_of(x)[1] // num_groups)
        groups = divide(b, counting(b, sizes_of(x)[1]), each)
        factors = [gather(b, one, groups) for one in factors]
    return b.op("group_norm", x, *factors, groups=num_groups, epsilon=epsilon)


@builds("LayerNormalization")
def layer_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    if stash_type != 1:
        raise NotImplementedError("a stash_type other than float32")
    axes = range(axes_of([axis], rank_of(x))[0], rank_of(x))
    if 0 in shape_of(x) and not any(b.wanted[1:3]):
        return x, None, None
    given, own = [one for one in (scale, bias) if one is not None], shape_of(x)[axes[0] :]
    # A size above 1 cannot be stretched, so an unknown one must equal it.
    fits = all(
        len(shape_of(one)) == len(own)
        and all(
            size == has > 0 or (has < 0 < size - 1)
            for size, has in zip(shape_of(one), own, strict=True)
        )
        for one in given
    )
    if fits and not any(b.wanted[1:3]):
        factors = _widened_like(b, x, *(flat(b, one) for one in given))
        return b.op("layer_norm", x, *factors, begin_norm_axis=axes[0], epsilon=epsilon), None, None
    standard, *statistics = _standardized(b, x, axes, epsilon)
    out = b.stretch("elementwise_mul", b.cast(standard, dtype_in(x)), scale, "Scale")
    if bias is not None:
        out = b.stretch("elementwise_add", out, bias, "B")
    return out, *(b.cast(one, "float32") for one in statistics)


@builds("RMSNormalization")
def rms_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    wide, axes = b.widen(x), list(range(axes_of([axis], rank_of(x))[0], rank_of(x)))
    root = b.op("sqrt", b.op("scale", mean_over(b, multiply(b, wide, wide), axes), bias=epsilon))
    return b.stretch(
        "elementwise_mul", b.cast(divide(b, wide, root), dtype_in(scale)), scale, "scale"
    )


@builds("LpNormalization")
def lp_normalization(b: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Any:
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, got {p}")
    wide = b.widen(x)
    norm = (l1_norm if p == 1 else l2_norm)(b, wide, axes_of([axis], rank_of(x)))
    divisor = where(b, equal(b, norm, number_like(norm, 0)), number_like(norm, 1), norm)
    return b.cast(divide(b, wide, divisor), dtype_in(x))


def _over_classes(b: Builder, x: Value, axis: int | None, apply: Callable[..., Any]) -> Any:
    """Before opset 13, they are all the axes from that one on."""
    (first,) = axes_of([(1 if b.opset < 13 else -1) if axis is None else axis], rank_of(x))
    if b.opset >= 13 or first == rank_of(x) - 1:
        return apply(x, axis=first)
    sizes = sizes_of(x)
    return b.reshape(
        apply(b.reshape(x, [*sizes[:first], product(sizes[first:])]), axis=first), sizes
    )


@builds("Softmax")
def softmax(b: Builder, x: Value, *, axis: int | None = None) -> Any:
    return _over_classes(b, x, axis, partial(b.op, "softmax"))


@builds("LogSoftmax")
def log_softmax(b: Builder, x: Value, *, axis: int | None = None) -> Any:
    return _over_classes(b, x, axis, partial(b.op, "log_softmax"))


@builds("Hardmax")
def hardmax(b: Builder, x: Value, *, axis: int | None = None) -> Any:
    def mark(rows: Value, axis: int) -> Any:
        classes = along(b, sizes_of(rows)[axis], axis, rank_of(rows))
        return b.cast(
            equal(b, b.op("arg_max", rows, axis=axis, keepdims=True), classes), dtype_in(x)
        )

    return _over_classes(b, x, axis, mark)
