"""Builders for products, normalizations and reductions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph._parameters import widened
from .._builder import (
    BUILDERS,
    Builder,
    Value,
    axes_of,
    axis_set,
    builds,
    constant_in,
    rank_of,
    shape_of,
)
from .._sizes import dtype_in, product, sizes_of
from .arithmetic import add, multiply, subtract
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
    # Before opset 14 the further outputs, read or not, are what asks for training.
    if training_mode or (b.opset < 7 and not is_test) or any(b.named[1:]):
        raise NotImplementedError("training mode")
    if not spatial and rank_of(x) > 2:
        raise NotImplementedError("spatial=0")
    wide = [b.cast(value, widened(dtype_in(x))) for value in statistics]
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


def _reduce(b: Builder, type: str, x: Value, axes: Sequence[int]) -> Value:
    """Keeps the axes, with size 1."""
    if not axes:
        return x
    dtype = dtype_in(x)
    wide = b.cast(x, np.dtype("int32")) if dtype.itemsize == 1 else x
    return b.cast(b.op(type, wide, dim=list(axes), keep_dim=True), dtype)


def _standardized(
    b: Builder, x: Value, axes: Sequence[int], epsilon: float
) -> tuple[Value, Value, Value]:
    """Also the mean and the inverse of the deviation; all in float32 at least."""
    x = b.widen(x)
    # A mean is rounded, and the deviation's inverse would magnify that where the values lie close
    # together. Their distances from the first are exact there, and 0 if they are all equal.
    first = b.op("strided_slice", x, axes=list(axes), starts=[0] * len(axes), ends=[1] * len(axes))
    distances = subtract(b, x, first)
    offset = _reduce(b, "reduce_mean", distances, axes)
    centred, mean = subtract(b, distances, offset), add(b, first, offset)
    variance = _reduce(b, "reduce_mean", multiply(b, centred, centred), axes)
    inverse = b.op("pow", b.op("scale", variance, bias=epsilon), factor=-0.5)
    return multiply(b, centred, inverse), mean, inverse


@builds("InstanceNormalization")
def instance_normalization(
    b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    require_images(x)
    if 0 in shape_of(x):
        return x
    wide = [b.cast(value, widened(dtype_in(x))) for value in (scale, bias)]
    standard, _, _ = _standardized(b, x, range(2, rank_of(x)), epsilon)
    return b.cast(b.op("affine_channel", standard, *wide), dtype_in(x))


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
    if 0 in shape_of(x) and not any(b.wanted[1:]):
        return x
    standard, *statistics = _standardized(b, x, axes, epsilon)
    out = b.stretch("elementwise_mul", b.cast(standard, dtype_in(x)), scale, "Scale")
    if bias is not None:
        out = b.stretch("elementwise_add", out, bias, "B")
    return out, *(b.cast(one, "float32") for one in statistics)


def _class_axes(b: Builder, x: Value, axis: int | None) -> range:
    """Before opset 13, all the axes from that one on."""
    (first,) = axes_of([(1 if b.opset < 13 else -1) if axis is None else axis], rank_of(x))
    return range(first, rank_of(x) if b.opset < 13 else first + 1)


@builds("Softmax")
def softmax(b: Builder, x: Value, *, axis: int | None = None) -> Any:
    axes, sizes = _class_axes(b, x, axis), sizes_of(x)
    if len(axes) == 1:
        return b.op("softmax", x, axis=axes[0])
    rows = b.reshape(x, [*sizes[: axes[0]], product(sizes[axes[0] :])])
    return b.reshape(b.op("softmax", rows), sizes)


@builds("LogSoftmax")
def log_softmax(b: Builder, x: Value, *, axis: int | None = None) -> Any:
    axes, sizes = _class_axes(b, x, axis), sizes_of(x)
    if len(axes) == 1:
        return b.op("log_softmax", x, axis=axes[0])
    rows = b.reshape(x, [*sizes[: axes[0]], product(sizes[axes[0] :])])
    return b.reshape(b.op("log_softmax", rows), sizes)


@builds("ArgMax")
def arg_max(
    b: Builder, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    if not select_last_index:
        return b.op("arg_max", x, axis=axis, keepdims=bool(keepdims))
    (axis,) = axes_of([axis], rank_of(x))
    length = int(b.known(np.array(sizes_of(x)[axis]), "select_last_index on an axis"))
    turned = b.op("strided_slice", x, axes=[axis], starts=[-1], ends=[-length - 1], strides=[-1])
    return subtract(b, np.array(length - 1), arg_max(b, turned, axis=axis, keepdims=keepdims))


def _largest(array: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    least = False if array.dtype == bool else np.iinfo(array.dtype).min
    return array.max(axes, keepdims=keepdims, initial=least)


def _reduction(
    of_constants: Callable[..., Any], of_nothing: float | None, type: str = ""
) -> Callable[..., Value]:
    """With the op that does it, if there is one."""

    def build(
        b: Builder,
        x: Value,
        given: Value | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        chosen = axis_set(b.integers(axes if given is None else given, "axes"), rank_of(x))
        if not chosen and noop_with_empty_axes:
            return x
        chosen = chosen or list(range(rank_of(x)))
        empty = any(shape_of(x)[axis] == 0 for axis in chosen)
        if empty and of_nothing is None:
            raise NotImplementedError("an empty axis")
        if not type or (isinstance(x, np.ndarray) and dtype_in(x).kind in "iub"):
            array = constant_in(x, sizes=not type)
            return np.asarray(
                of_constants(array, tuple(chosen), keepdims=bool(keepdims)), array.dtype
            )
        if empty:
            if dtype_in(x).kind in "iub":
                raise NotImplementedError(f"the dtype {dtype_in(x)}")
            sizes = [1 if axis in chosen else size for axis, size in enumerate(sizes_of(x))]
            out = b.fill(sizes, np.array(of_nothing, dtype_in(x)))
        else:
            out = _reduce(b, type, x, chosen)
        kept = [size for axis, size in enumerate(sizes_of(out)) if keepdims or axis not in chosen]
        return b.reshape(out, kept)

    return build


BUILDERS.update(
    ReduceMax=_reduction(_largest, -np.inf, "reduce_max"),
    ReduceMean=_reduction(np.mean, None, "reduce_mean"),
    ReduceProd=_reduction(np.prod, 1),
    ReduceSum=_reduction(np.sum, 0, "reduce_sum"),
)
