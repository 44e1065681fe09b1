"""Makes a layer of each product with a constant matrix, for the other passes to add to."""

import numpy as np

from .._description import Description
from .graph import Graph, only, result_of


def _as_layer(graph: Graph, op: Description) -> Description:
    if op["type"] != "matmul" or op["attrs"]["transpose_X"] or op["attrs"]["alpha"] != 1:
        return op
    name, weight = only(op, "Y"), graph.constant(only(op, "Y"))
    if weight is None or weight.ndim != 2:
        return op
    if not op["attrs"]["transpose_Y"]:
        name = graph.add_constant(f"{result_of(op)}.weight", np.ascontiguousarray(weight.T))
    inputs = {"X": op["inputs"]["X"], "Weight": [name]}
    return op | {"type": "fused_linear", "inputs": inputs, "attrs": {}}


def make_linear_layers(graph: Graph) -> None:
    graph.rewrite(_as_layer)
