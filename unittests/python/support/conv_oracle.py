"""Convolution in NumPy, tap by tap, in float64. It shares no rule with the library."""

import itertools

import numpy as np


def _per_axis(value, rank):
    return list(value) if isinstance(value, list | tuple) else [value] * rank


def _axes(sizes, ksize, attrs, transposed):
    """For each axis: the sizes of the large and the small side, stride, dilation and first padding."""
    rank = len(sizes)
    strides, dilations = (_per_axis(attrs.get(name, 1), rank) for name in ("strides", "dilations"))
    extra = _per_axis(attrs.get("output_padding", 0), rank)
    pads = _per_axis(attrs.get("paddings", 0), rank)
    pads = pads if len(pads) == 2 * rank else [pad for pad in pads for _ in range(2)]
    algorithm = attrs.get("padding_algorithm", "EXPLICIT")
    for i, (size, k, s, d) in enumerate(zip(sizes, ksize, strides, dilations, strict=True)):
        span = d * (k - 1) + 1
        before, after = pads[2 * i : 2 * i + 2] if algorithm == "EXPLICIT" else (0, 0)
        if algorithm.startswith("SAME"):
            large, small = (size * s, size) if transposed else (size, -(-size // s))
            before = (max((small - 1) * s + span - large, 0) + (algorithm == "SAME_LOWER")) // 2
        elif transposed:
            large, small = (size - 1) * s + span - before - after + extra[i], size
        else:
            large, small = size, (size + before + after - span) // s + 1
        yield large, small, s, d, before


def output_sizes(sizes, ksize, attrs, transposed):
    return [axis[0 if transposed else 1] for axis in _axes(sizes, ksize, attrs, transposed)]


def _taps(axes, ksize):
    """For each tap: itself, and the slices of the large and the small side that it joins."""
    per_axis = []
    for (large, small, s, d, before), k in zip(axes, ksize, strict=True):
        per_axis.append([])
        for tap in range(k):
            reach = tap * d - before
            first, last = max(-(reach // s), 0), min((large - 1 - reach) // s, small - 1)
            if first <= last:
                cells = slice(first * s + reach, last * s + reach + 1, s)
                per_axis[-1].append((tap, cells, slice(first, last + 1)))
    for parts in itertools.product(*per_axis):
        yield [(..., *indices) for indices in zip(*parts, strict=True)]


def conv(input, filter, bias, upstream, attrs, transposed):
    """The output, and the gradients of the input, the filter and the bias. Channels first."""
    input, filter, bias, upstream = (a.astype(np.float64) for a in (input, filter, bias, upstream))
    groups, ksize = attrs.get("groups", 1), filter.shape[2:]

    def grouped(images):
        return images.reshape(len(images), groups, images.shape[1] // groups, *images.shape[2:])

    large, small = map(grouped, (upstream, input) if transposed else (input, upstream))
    weights = filter.reshape(groups, len(filter) // groups, *filter.shape[1:])
    shrunk, grown, filter_gradient = (
        np.zeros(small.shape),
        np.zeros(large.shape),
        np.zeros(weights.shape),
    )
    axes = "dhw"[: len(ksize)]
    for tap, cells, windows in _taps(list(_axes(input.shape[2:], ksize, attrs, transposed)), ksize):
        shrunk[windows] += np.einsum(f"ngi{axes},goi->ngo{axes}", large[cells], weights[tap])
        grown[cells] += np.einsum(f"ngo{axes},goi->ngi{axes}", small[windows], weights[tap])
        filter_gradient[tap] = np.einsum(f"ngi{axes},ngo{axes}->goi", large[cells], small[windows])
    output, input_gradient = (grown, shrunk) if transposed else (shrunk, grown)
    return (
        output.reshape(upstream.shape) + bias.reshape(-1, *[1] * len(ksize)),
        input_gradient.reshape(input.shape),
        filter_gradient.reshape(filter.shape),
        upstream.sum((0, *range(2, upstream.ndim))),
    )
