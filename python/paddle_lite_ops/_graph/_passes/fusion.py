"""Joins a convolution with the padding before it, and the residual and the clip after it."""

from .._description import Description
from .graph import Graph, channel_axis, only

_FUSED = {f"conv{rank}d": f"fused_conv{rank}d" for rank in (1, 2, 3)}
_FUSED["depthwise_conv2d"] = "fused_conv2d"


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


def _fuse_convolution(graph: Graph, op: Description) -> Description:
    shape = graph.shape(only(op, "Input"))
    groups = op["attrs"].get("groups", shape[channel_axis(op, len(shape))])
    if groups < 1:
        return op
    fused = op | {"type": _FUSED[op["type"]], "attrs": op["attrs"] | {"groups": groups}}
    return _with_padding(graph, fused)


def _fuse_residual(graph: Graph, op: Description) -> Description:
    terms = op["inputs"]["X"] + op["inputs"].get("Y", [])
    if len(terms) != 2:
        return op
    for term, other in (terms, terms[::-1]):
        conv = graph.private_writer(term)
        if conv is None or conv["type"] not in _FUSED.values():
            continue
        if "Residual" in conv["inputs"] or _clips(conv):
            continue
        if op["type"] == "sum" or graph.same_shape(term, other):
            return graph.absorb(conv, op, {"Residual": [other]})
    return op


def _fuse_clip(graph: Graph, op: Description) -> Description:
    writer = graph.private_writer(only(op, "X"))
    if (
        writer is None
        or writer["type"] not in (*_FUSED.values(), "affine_channel")
        or _clips(writer)
    ):
        return op
    return graph.absorb(writer, op, {}, **({"min": 0.0} if op["type"] == "relu" else op["attrs"]))


_RULES = dict.fromkeys(_FUSED, _fuse_convolution) | {
    "elementwise_add": _fuse_residual,
    "sum": _fuse_residual,
    "relu": _fuse_clip,
    "clip": _fuse_clip,
}


def fuse_convolutions(graph: Graph) -> None:
    graph.rewrite(lambda graph, op: _RULES[op["type"]](graph, op) if op["type"] in _RULES else op)
