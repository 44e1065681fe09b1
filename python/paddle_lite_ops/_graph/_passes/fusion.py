"""Joins a layer with the padding or the gate before it, and the residual, the activation and the clip
after it."""

from typing import Any

from .._description import Description
from .graph import Graph, channel_axis, ends_with_sums, is_bare, only

_FUSED = {f"conv{rank}d": f"fused_conv{rank}d" for rank in (1, 2, 3)}
_FUSED["depthwise_conv2d"] = "fused_conv2d"
_LAYERS = (*_FUSED.values(), "fused_linear")


def _clips(op: Description) -> bool:
    return "min" in op["attrs"] or "max" in op["attrs"]


def _with_padding(graph: Graph, conv: Description) -> Description:
    pad, algorithm = graph.private_writer(only(conv, "Input")), conv["attrs"]["padding_algorithm"]
    if pad is None or pad["type"] != "pad" or algorithm.startswith("SAME"):
        return conv
    cells = list(pad["attrs"]["paddings"])
    first = 4 if channel_axis(conv, len(cells) // 2) == 1 else 2
    spatial = cells[first : first + len(cells) - 4]
    zeros = pad["attrs"]["mode"] == "constant" and pad["attrs"]["pad_value"] == 0
    if not zeros or sum(spatial) != sum(cells) or 0 in graph.shape(only(pad, "X")):
        return conv
    own = conv["attrs"]["paddings"] if algorithm == "EXPLICIT" else [0]
    paddings = [added + own[side * len(own) // len(spatial)] for side, added in enumerate(spatial)]
    graph.drop(pad)
    return conv | {
        "inputs": conv["inputs"] | {"Input": pad["inputs"]["X"]},
        "attrs": conv["attrs"] | {"paddings": paddings, "padding_algorithm": "EXPLICIT"},
    }


def _with_gate(graph: Graph, conv: Description) -> Description:
    """Squeeze-and-excite's product, which a 1x1 window takes as it reads."""
    product, filter = graph.private_writer(only(conv, "Input")), graph.shape(only(conv, "Filter"))
    if product is None or product["type"] != "elementwise_mul":
        return conv
    if set(filter[2:]) != {1} or conv["attrs"]["groups"] != 1:
        return conv
    factors, channels = [only(product, "X"), only(product, "Y")], channel_axis(conv, len(filter))
    spatial = [axis for axis in range(1, len(filter)) if axis != channels]
    for images, gate in (factors, factors[::-1]):
        shape = graph.shape(gate)
        fits = len(shape) == len(filter) and all(shape[axis] == 1 for axis in spatial)
        if fits and graph.same_shape(images, gate, [0, channels]):
            graph.drop(product)
            return conv | {"inputs": conv["inputs"] | {"Input": [images], "Gate": [gate]}}
    return conv


def _fuse_convolution(graph: Graph, op: Description) -> Description:
    shape = graph.shape(only(op, "Input"))
    groups = op["attrs"].get("groups", shape[channel_axis(op, len(shape))])
    if groups < 1:
        return op
    fused = op | {"type": _FUSED[op["type"]], "attrs": op["attrs"] | {"groups": groups}}
    return _with_gate(graph, _with_padding(graph, fused))


def _fuse_residual(graph: Graph, op: Description) -> Description:
    terms = op["inputs"]["X"] + op["inputs"].get("Y", [])
    if len(terms) != 2:
        return op
    for term, other in (terms, terms[::-1]):
        conv = graph.private_writer(term)
        if conv is None or conv["type"] not in _LAYERS or not is_bare(conv):
            continue
        if op["type"] == "sum" or graph.same_shape(term, other):
            return graph.absorb(conv, op, {"Residual": [other]})
    return op


def _fuse_clip(graph: Graph, op: Description) -> Description:
    writer = graph.private_writer(only(op, "X"))
    if writer is None or writer["type"] not in (*_LAYERS, "affine_channel") or _clips(writer):
        return op
    return graph.absorb(writer, op, {}, **({"min": 0.0} if op["type"] == "relu" else op["attrs"]))


def _fuse_activation(graph: Graph, op: Description) -> Description:
    layer, attrs = graph.private_writer(only(op, "X")), op["attrs"]
    if layer is None or layer["type"] not in _LAYERS or not ends_with_sums(layer):
        return op
    # The fused forms have no other beta, no approximation, and NaN for an infinity times 0.
    if attrs.get("beta", 1) != 1 or attrs.get("approximate") or attrs.get("alpha") == 0:
        return op
    slope: dict[str, Any] = attrs if op["type"] == "leaky_relu" else {}
    name = "silu" if op["type"] == "swish" else op["type"]
    return graph.absorb(layer, op, {}, activation=name, **slope)


_RULES = dict.fromkeys(_FUSED, _fuse_convolution) | {
    **dict.fromkeys(("gelu", "hard_swish", "leaky_relu", "swish"), _fuse_activation),
    "elementwise_add": _fuse_residual,
    "sum": _fuse_residual,
    "relu": _fuse_clip,
    "clip": _fuse_clip,
}


def fuse_convolutions(graph: Graph) -> None:
    graph.rewrite(lambda graph, op: _RULES[op["type"]](graph, op) if op["type"] in _RULES else op)
