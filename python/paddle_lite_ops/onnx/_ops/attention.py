"""The builder of Attention."""

import functools
from typing import Any

import numpy as np

from .._builder import Builder, Value, builds, rank_of, shape_of
from .._model import dtype_of
from .._sizes import calculate, dtype_in, sizes_of
from .arithmetic import add, converted, divide, multiply, subtract
from .elementwise import number_like
from .indexing import along, gather
from .logic import at_most, both, equal, less, where
from .reductions import max_over
from .shapes import concat, counting, transpose
from .slicing import extend


def _by_head(b: Builder, x: Value, heads: int | None) -> Any:
    """As [batch, heads, positions, features]."""
    if rank_of(x) == 4:
        return x
    if rank_of(x) != 3 or heads is None or heads < 1:
        raise ValueError("its inputs must have 4 axes, or 3 with q_num_heads and kv_num_heads")
    batch, positions, width = sizes_of(x)
    return transpose(b, b.reshape(x, [batch, positions, heads, width // heads]), perm=[0, 2, 1, 3])


def _for_each_query_head(b: Builder, x: Value, query: Value) -> Any:
    own, wanted = sizes_of(x)[1], sizes_of(query)[1]
    if own in (1, wanted):
        return x
    each = wanted // calculate("max", own, 1)
    heads = counting(b, calculate("same", each * own, wanted))
    return gather(b, x, divide(b, heads, b.tensor_of(each)), axis=1)


def _visible(
    b: Builder, scores: Value, offset: Any, lengths: Value | None, left: int, right: int
) -> Any:
    """Whether a query sees a key, by their positions; None if all do."""
    queries, keys = (along(b, size, axis, 2) for axis, size in enumerate(sizes_of(scores)[2:]))
    rules = []
    if lengths is not None:
        lengths = b.reshape(lengths, [*sizes_of(lengths), 1, 1, 1])
        rules.append(less(b, keys, lengths))
        offset = subtract(b, lengths, b.tensor_of(sizes_of(scores)[2]))
    if max(left, right) >= 0:
        ahead = subtract(b, keys, add(b, queries, offset))
        rules += [at_most(b, np.array(-left), ahead)] * (left >= 0)
        rules += [at_most(b, ahead, np.array(right))] * (right >= 0)
    return functools.reduce(functools.partial(both, b), rules) if rules else None


def _bias(b: Builder, scores: Value, mask: Value | None, visible: Value | None) -> Any:
    zero, never = number_like(scores, 0), number_like(scores, -np.inf)
    if mask is None:
        return None if visible is None else where(b, visible, zero, never)
    is_bool = dtype_in(mask).kind == "b"
    bias = where(b, mask, zero, never) if is_bool else converted(b, mask, dtype_in(scores))
    missing = calculate("max", sizes_of(scores)[-1] - sizes_of(bias)[-1], 0)
    bias = extend(b, bias, {rank_of(bias) - 1: (0, missing)}, value=-np.inf)
    return bias if visible is None else where(b, visible, bias, never)


@builds("Attention")
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int | None = None,
) -> Any:
    if (past_key is None) != (past_value is None) or not 0 <= qk_matmul_output_mode <= 3:
        raise ValueError("past_key goes with past_value, and qk_matmul_output_mode is from 0 to 3")
    dtype, queries = dtype_in(query), b.widen(_by_head(b, query, q_num_heads))
    key, value = (_by_head(b, one, kv_num_heads) for one in (key, value))
    offset = b.tensor_of(0 if past_key is None else sizes_of(past_key)[2])
    if past_key is not None and past_value is not None:
        key, value = concat(b, past_key, key, axis=2), concat(b, past_value, value, axis=2)
    keys, values = (
        b.cast(_for_each_query_head(b, one, queries), dtype_in(queries)) for one in (key, value)
    )
    if scale is None and shape_of(queries)[3] < 0:
        width = calculate("to_float64", sizes_of(queries)[3])
        factor = b.tensor_of(calculate("pow", width, -0.5))
        queries, scale = multiply(b, queries, converted(b, factor, dtype_in(queries))), 1
    scale = shape_of(queries)[3] ** -0.5 if scale is None else scale

    raw = capped = b.op("matmul", queries, keys, transpose_Y=True, alpha=scale)
    if softcap > 0:
        capped = b.op("scale", b.op("tanh", b.op("scale", raw, scale=1 / softcap)), scale=softcap)
    right = 0 if is_causal else right_window_size
    bias = _bias(b, raw, mask, _visible(b, raw, offset, lengths, left_window_size, right))
    biased = capped if bias is None else add(b, capped, bias)
    precise = b.cast(biased, dtype_of(softmax_precision)) if softmax_precision == 11 else biased
    weights = b.cast(b.op("softmax", precise), dtype_in(raw))
    if bias is not None:
        sees_nothing = equal(b, max_over(b, bias, [rank_of(bias) - 1]), number_like(bias, -np.inf))
        weights = where(b, sees_nothing, number_like(weights, 0), weights)

    out = b.cast(b.op("matmul", weights, values), dtype)
    if rank_of(query) == 3:
        batch, heads, positions, width = sizes_of(out)
        out = b.reshape(transpose(b, out, perm=[0, 2, 1, 3]), [batch, positions, heads * width])
    return out, key, value, b.cast((raw, capped, biased, weights)[qk_matmul_output_mode], dtype)
