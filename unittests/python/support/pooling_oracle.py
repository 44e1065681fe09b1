"""Pooling in NumPy, written from the documented rules and sharing no code with the library.

Arrays are channels-first. All windows are gathered at once, as [batch, channels, outputs, taps].
"""

import math
from functools import reduce

import numpy as np


def _per_axis(value, rank):
    return [value] * rank if np.isscalar(value) else list(value)


def _axis_windows(size, k, s, d, before, after, attrs):
    """Each window's positions, padding included, and where the declared padding ends."""
    if attrs.get("global_pooling"):
        return [range(size)], size
    if attrs.get("adaptive"):
        return [range(o * size // k, -(-(o + 1) * size // k)) for o in range(k)], size
    span, algorithm = d * (k - 1) + 1, attrs.get("padding_algorithm", "EXPLICIT")
    if algorithm == "VALID":
        before = after = 0
    elif algorithm != "EXPLICIT":
        total = max(0, (math.ceil(size / s) - 1) * s + span - size)
        before = total // 2 if algorithm == "SAME" else total - total // 2
        after = total - before
    ceil = algorithm == "EXPLICIT" and attrs.get("ceil_mode")
    starts = list(range(-before, size + after - span + (s if ceil else 1), s))
    if ceil and not attrs.get("keep_last_window") and starts and starts[-1] >= size:
        starts.pop()
    return [range(start, start + span, d) for start in starts], size + after


def windows(spatial, attrs):
    rank = len(spatial)
    k, s, d = (_per_axis(attrs.get(name, 1), rank) for name in ("ksize", "strides", "dilations"))
    pads = _per_axis(attrs.get("paddings", 0), rank)
    pads = [pad for pad in pads for _ in range(2 * rank // len(pads))]
    return [
        _axis_windows(spatial[i], k[i], s[i], d[i], pads[2 * i], pads[2 * i + 1], attrs)
        for i in range(rank)
    ]


def output_shape(spatial, attrs):
    """Has a 0 where no window fits."""
    return tuple(len(listed) for listed, _ in windows(spatial, attrs))


def _positions(spatial, attrs):
    """[outputs, taps]: flat positions in the plane, in row-major order; -1 for padding."""
    flat = np.zeros((1, 1), np.int64)
    for size, (listed, _) in zip(spatial, windows(spatial, attrs), strict=True):
        real = [[i for i in window if 0 <= i < size] for window in listed]
        width = max(1, *map(len, real))
        axis = np.array([row + [-1] * (width - len(row)) for row in real])[None, :, None, :]
        outer = flat[:, None, :, None]
        flat = np.where((outer < 0) | (axis < 0), -1, outer * size + axis)
        flat = flat.reshape(flat.shape[0] * flat.shape[1], -1)
    return flat


def _gather(x, attrs):
    positions = _positions(x.shape[2:], attrs)
    planes = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    wide = planes if x.dtype.kind in "iu" else planes.astype(np.float64)
    return wide[:, :, positions], positions, x.shape[:2] + output_shape(x.shape[2:], attrs)


def max_pool(x, attrs):
    """The maxima and their positions."""
    taps, positions, shape = _gather(x, attrs)
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    nans = (positions >= 0) & (taps != taps)
    numbers = (positions >= 0) & ~nans
    largest = np.where(numbers, taps, lowest).max(-1, keepdims=True)
    winner, found = (numbers & (taps == largest)).argmax(-1), numbers.any(-1)
    if attrs.get("nan_policy", "propagate") == "propagate":
        winner = np.where(nans.any(-1), taps.shape[-1] - 1 - nans[..., ::-1].argmax(-1), winner)
        found |= nans.any(-1)
    out = np.where(found, np.take_along_axis(taps, winner[..., None], -1)[..., 0], lowest)
    mask = np.where(found, positions[np.arange(len(positions)), winner], -1)
    return out.astype(x.dtype).reshape(shape), mask.reshape(shape)


def scatter(shape, positions, terms):
    """Adds terms, [batch, channels, ...], at positions of each plane. Those at -1 are dropped."""
    plane = math.prod(shape[2:])
    first = np.arange(shape[0] * shape[1]).reshape(shape[:2] + (1,) * (terms.ndim - 2)) * plane
    real = np.broadcast_to(positions >= 0, terms.shape)
    sums = np.bincount((first + positions)[real], terms[real].astype(np.float64), math.prod(shape))
    return sums.reshape(shape)


def _divisors(spatial, attrs):
    if attrs.get("divisor_override"):
        return attrs["divisor_override"]
    counts = [
        [
            sum(0 <= i < size if attrs.get("exclusive", True) else i < end for i in window)
            for window in listed
        ]
        for size, (listed, end) in zip(spatial, windows(spatial, attrs), strict=True)
    ]
    return np.maximum(reduce(np.multiply.outer, map(np.array, counts)), 1).ravel()


def pool(x, upstream, attrs):
    """The result of any pooling_type, and the input's gradient in float64."""
    kind = attrs.get("pooling_type", "max")
    if kind == "max":
        out, mask = max_pool(x, attrs)
        return out, scatter(x.shape, mask, upstream)
    taps, positions, shape = _gather(x, attrs)
    taps = np.where(positions >= 0, taps, 0)
    weights = upstream.astype(np.float64).reshape(taps.shape[:3])
    if kind == "avg":
        divisors = _divisors(x.shape[2:], attrs)
        out, terms = (
            taps.sum(-1) / divisors,
            np.broadcast_to((weights / divisors)[..., None], taps.shape),
        )
    else:
        p = attrs.get("norm_type", 2.0)
        out = (np.abs(taps) ** p).sum(-1) ** (1 / p)
        with np.errstate(all="ignore"):
            slopes = np.where(
                taps == 0, 0, np.sign(taps) * (np.abs(taps) / out[..., None]) ** (p - 1)
            )
        terms = slopes * weights[..., None]
    return out.reshape(shape), scatter(x.shape, positions, terms)
