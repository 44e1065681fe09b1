"""Frees for fusion the results that a later op reads only for their sizes."""

from ... import _core
from .._description import Description, names_in
from .graph import Graph, result_of

_POINTWISE = {
    *("affine_channel", "batch_norm", "clip", "erf", "gelu", "hard_swish", "leaky_relu", "relu"),
    *("scale", "sigmoid", "swish", "elementwise_add", "elementwise_div", "elementwise_mul"),
}


def borrow_from_successors(graph: Graph) -> None:
    """Such an op takes the sizes from the last result that has kept them."""
    origins: dict[str, str] = {}  # For each result of a pointwise op, the first of its shape.
    latest: dict[str, str] = {}  # By origin.
    lent_slots = {
        type: {slot["name"] for slot in _core.describe_op(type)["inputs"] if slot["shape_only"]}
        for type in {op["type"] for op in graph.ops}
    }

    def rule(graph: Graph, op: Description) -> Description:
        inputs = dict(op["inputs"])
        for slot in lent_slots[op["type"]] & inputs.keys():
            inputs[slot] = [latest.get(origins.get(name, name), name) for name in inputs[slot]]
        if op["type"] in _POINTWISE:
            computed = [name for name in names_in(inputs) if graph.constant(name) is None]
            sources = {origins.get(name, name) for name in computed}
            if len(sources) == 1 and graph.shape(computed[0]) == graph.shape(result_of(op)):
                origins[result_of(op)] = sources.pop()
                latest[origins[result_of(op)]] = result_of(op)
        return op | {"inputs": inputs}

    graph.rewrite(rule)
