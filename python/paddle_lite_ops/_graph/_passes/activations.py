"""Finds SiLU, hard-swish and GELU where exporters have spelled them out."""

import math
from dataclasses import dataclass, field
from typing import Any

from .._description import Description
from .graph import Graph, only, result_of

_TOLERANCE = 1e-6  # The constants were rounded to float32.


@dataclass
class _Scaled:
    """source * scale + shift, by some ops that nothing else reads."""

    source: str
    scale: float = 1
    shift: float = 0
    ops: list[Description] = field(default_factory=list)


def _as_scaled(graph: Graph, op: Description) -> _Scaled | None:
    if op["type"] == "scale":
        scale, bias = op["attrs"]["scale"], op["attrs"]["bias"]
        return _Scaled(
            only(op, "X"), scale, bias * (1 if op["attrs"]["bias_after_scale"] else scale)
        )
    if op["type"] not in ("elementwise_add", "elementwise_mul", "elementwise_div"):
        return None
    source, other = only(op, "X"), only(op, "Y")
    if graph.constant(other) is None and op["type"] != "elementwise_div":
        source, other = other, source
    value = graph.constant(other)
    if value is None or value.size != 1 or value.ndim > len(graph.shape(source)):
        return None
    number = float(value.item())
    if value.dtype.kind in "iu" or (number == 0 and op["type"] == "elementwise_div"):
        return None
    if op["type"] == "elementwise_add":
        return _Scaled(source, 1, number)
    return _Scaled(source, number if op["type"] == "elementwise_mul" else 1 / number)


def _traced_back(graph: Graph, last: _Scaled) -> _Scaled:
    while (writer := graph.private_writer(last.source)) and (step := _as_scaled(graph, writer)):
        shift = step.shift * last.scale + last.shift
        last = _Scaled(step.source, step.scale * last.scale, shift, [*last.ops, writer])
    return last


def _agree(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(math.isclose(*pair, rel_tol=_TOLERANCE) for pair in pairs)


def _name_of(
    curve: Description, inner: _Scaled, scale: float, shift: float
) -> dict[str, Any] | None:
    """The op that is x * (curve(inner) * scale + shift), if there is one."""
    if curve["type"] == "sigmoid" and _agree((inner.shift, scale, shift), (0, 1, 0)):
        return {"type": "swish", "attrs": {"beta": inner.scale}}
    found = inner.scale, inner.shift, scale, shift
    if curve["type"] == "erf" and _agree(found, (math.sqrt(0.5), 0, 0.5, 0.5)):
        return {"type": "gelu", "attrs": {"approximate": False}}
    top = curve["attrs"].get("max", 0) if curve["type"] == "clip" else 0
    if top > 0 and curve["attrs"].get("min") == 0 and _agree(found, (top / 6, top / 2, 1 / top, 0)):
        return {"type": "hard_swish", "attrs": {}}
    return None


def _recognize(graph: Graph, op: Description) -> Description:
    product, outer = op, _Scaled("")
    if (last := _as_scaled(graph, op)) is not None:
        outer = _traced_back(graph, last)
        product = graph.private_writer(outer.source) or op
        outer.ops.append(product)
    if product["type"] != "elementwise_mul" or outer.shift != 0 or (last and product is op):
        return op
    factors = [_traced_back(graph, _Scaled(only(product, slot))) for slot in ("X", "Y")]
    for plain, gate in (factors, factors[::-1]):
        curve = graph.private_writer(gate.source)
        if curve is None or curve["type"] not in ("sigmoid", "erf", "clip") or plain.shift != 0:
            continue
        inner, factor = _traced_back(graph, _Scaled(only(curve, "X"))), plain.scale * outer.scale
        named = _name_of(curve, inner, gate.scale * factor, gate.shift * factor)
        if named is not None and inner.source == plain.source:
            for part in (*outer.ops, *plain.ops, *gate.ops, curve, *inner.ops):
                graph.drop(part)
            return (
                op | named | {"inputs": {"X": [plain.source]}, "outputs": {"Out": [result_of(op)]}}
            )
    return op


def _join_scale(graph: Graph, op: Description) -> Description:
    """A factor and then a term, as one op that rounds as the two do."""
    term = _as_scaled(graph, op) if op["type"] == "elementwise_add" else None
    writer = graph.private_writer(term.source) if term else None
    if term is None or writer is None or writer["type"] != "elementwise_mul":
        return op
    if (factor := _as_scaled(graph, writer)) is None:
        return op
    graph.drop(writer)
    attrs = {"scale": factor.scale, "bias": term.shift, "bias_after_scale": True}
    return op | {"type": "scale", "inputs": {"X": [factor.source]}, "attrs": attrs}


def recognize_activations(graph: Graph) -> None:
    graph.rewrite(_recognize)


def join_scales(graph: Graph) -> None:
    graph.rewrite(_join_scale)
