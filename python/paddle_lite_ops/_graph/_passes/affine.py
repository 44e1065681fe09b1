"""Folds per-channel factors and terms, batch normalization's first of all, into the op before."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._description import Description, names_in
from .._parameters import widened
from .graph import Array, Graph, channel_axis, is_bare, only, result_of

_CONVOLUTIONS = {
    f"{stem}{suffix}"
    for stem in ("conv1d", "conv2d", "conv3d", "depthwise_conv2d")
    for suffix in ("", "_transpose")
} | {"fused_linear"}


@dataclass
class _Affine:
    """source * scale + shift, along an axis; with no axis they are single numbers."""

    source: str
    axis: int | None
    scale: Array
    shift: Array


def _constants(graph: Graph, op: Description, *slots: str) -> list[Array] | None:
    values = [graph.constant(only(op, slot)) for slot in slots]
    exact = [value.astype(np.float64) for value in values if value is not None]
    return exact if len(exact) == len(slots) else None


def _of_normalization(graph: Graph, op: Description) -> _Affine | None:
    source, attrs = only(op, "X"), op["attrs"]
    axis = channel_axis(op, len(graph.shape(source)))
    if op["type"] == "affine_channel":
        values = _constants(graph, op, "Scale", "Bias")
        clips = "min" in attrs or "max" in attrs
        return None if values is None or clips else _Affine(source, axis, *values)
    values = _constants(graph, op, "Scale", "Bias", "Mean", "Variance")
    learns = not attrs["is_test"] and not attrs["use_global_stats"]
    if values is None or learns or any(map(graph.is_read, names_in(op["outputs"])[1:])):
        return None
    scale, bias, mean, variance = values
    scale = scale / np.sqrt(variance + attrs["epsilon"])
    return _Affine(source, axis, scale, bias - mean * scale)


def _of_arithmetic(graph: Graph, op: Description) -> _Affine | None:
    source, other = only(op, "X"), only(op, "Y")
    if graph.constant(other) is None and op["type"] != "elementwise_div":
        source, other = other, source
    value, shape = graph.constant(other), graph.shape(source)
    if value is None or value.ndim > len(shape):
        return None
    first = op["attrs"]["axis"] if op["attrs"]["axis"] >= 0 else len(shape) - value.ndim
    axes = [first + axis for axis, size in enumerate(value.shape) if size != 1]
    if len(axes) > 1 or (axes and shape[axes[0]] != value.size):
        return None
    values, axis = value.astype(np.float64).ravel(), axes[0] if axes else None
    if op["type"] == "elementwise_add":
        return _Affine(source, axis, np.ones(1), values)
    scale = values if op["type"] == "elementwise_mul" else 1 / values
    return _Affine(source, axis, scale, np.zeros(1))


def _affine_of(graph: Graph, op: Description) -> _Affine | None:
    if op["type"] in ("batch_norm", "affine_channel"):
        return _of_normalization(graph, op)
    if op["type"] in ("elementwise_add", "elementwise_mul", "elementwise_div"):
        return _of_arithmetic(graph, op)
    if op["type"] != "scale":
        return None
    scale, bias = op["attrs"]["scale"], op["attrs"]["bias"]
    shift = bias if op["attrs"]["bias_after_scale"] else bias * scale
    return _Affine(only(op, "X"), None, np.array([scale]), np.array([shift]))


def _store(
    graph: Graph, op: Description, dtype: np.dtype[Any], **values: Array
) -> dict[str, list[str]] | None:
    """New constants by slot, unless the dtype cannot hold them."""
    rounded = {slot: value.astype(dtype) for slot, value in values.items()}
    if not all(np.isfinite(value).all() for value in rounded.values()):
        return None
    return {
        slot: [graph.add_constant(f"{result_of(op)}.{slot.lower()}", value)]
        for slot, value in rounded.items()
    }


def _into_convolution(
    graph: Graph, conv: Description, op: Description, affine: _Affine
) -> dict[str, list[str]] | None:
    slot = "Weight" if conv["type"] == "fused_linear" else "Filter"
    filter, shape = graph.constant(only(conv, slot)), graph.shape(affine.source)
    channels = shape[channel_axis(conv, len(shape))]
    bias = _constants(graph, conv, "Bias") if "Bias" in conv["inputs"] else [np.zeros(1)]
    if filter is None or bias is None or filter.size == 0 or not is_bare(conv):
        return None
    scale = np.broadcast_to(affine.scale, channels)
    values = {"Bias": bias[0] * scale + affine.shift}
    if (scale != 1).any():
        # A transposed filter is [groups, inputs, outputs, taps].
        transposed = conv["type"].endswith("_transpose")
        groups, outputs = (
            (channels // filter.shape[1], filter.shape[1]) if transposed else (channels, 1)
        )
        grouped = filter.reshape(groups, len(filter) // groups, outputs, -1)
        scaled = grouped * scale.reshape(groups, 1, outputs, 1)
        values[slot] = scaled.reshape(filter.shape)
    return _store(graph, op, filter.dtype, **values)


def _as_inputs(
    graph: Graph, op: Description, scale: Array, shift: Array
) -> dict[str, list[str]] | None:
    dtype = np.dtype(widened(np.dtype(graph.variables[result_of(op)]["dtype"])))
    return _store(graph, op, dtype, Scale=scale, Bias=shift)


def _fold(graph: Graph, op: Description) -> Description:
    affine = _affine_of(graph, op)
    if affine is None:
        return op
    writer, inputs = graph.private_writer(affine.source), None
    if writer is not None and (
        writer["type"] in _CONVOLUTIONS or writer["type"] == "affine_channel"
    ):
        aligned = affine.axis in (None, channel_axis(writer, len(graph.shape(affine.source))))
        if aligned and writer["type"] in _CONVOLUTIONS:
            inputs = _into_convolution(graph, writer, op, affine)
        elif aligned and (first := _affine_of(graph, writer)):
            shift = first.shift * affine.scale + affine.shift
            inputs = _as_inputs(graph, op, first.scale * affine.scale, shift)
        if inputs is not None:
            return graph.absorb(writer, op, inputs)
    if op["type"] == "batch_norm" and (inputs := _as_inputs(graph, op, affine.scale, affine.shift)):
        return op | {
            "type": "affine_channel",
            "inputs": {"X": [affine.source]} | inputs,
            "outputs": {"Out": [result_of(op)]},
            "attrs": {"data_layout": "NCHW" if affine.axis == 1 else "NHWC"},
        }
    return op


def fold_affine(graph: Graph) -> None:
    with np.errstate(all="ignore"):
        graph.rewrite(_fold)
