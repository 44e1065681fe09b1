"""Ops over named values, as plain data: a gradient's ops, or a Program's."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from .. import _core

# A slot, and a position in it.
Output = tuple[str, int]


class Node(NamedTuple):
    type: str
    attrs: str  # JSON
    inputs: Sequence[tuple[str, str]]  # Slots and names.
    outputs: Sequence[tuple[str, int, str]]  # Slots, positions and names.
    releases: Sequence[str] = ()  # The names that no later node reads.


@cache
def slots_of(type: str, side: str) -> dict[str, dict[str, Any]]:
    """The declarations of an op's "inputs" or "outputs", by name."""
    return {slot["name"]: slot for slot in _core.describe_op(type)[side]}


def node_of(op: Mapping[str, Any]) -> Node:
    """From an entry of a Program's description."""
    return Node(
        op["type"],
        json.dumps(op["attrs"]),
        [(slot, name) for slot, names in op["inputs"].items() for name in names],
        [(slot, *entry) for slot, names in op["outputs"].items() for entry in enumerate(names)],
    )


def prune(nodes: Sequence[Node], results: Iterable[str], state: Iterable[str] = ()) -> list[Node]:
    """The nodes that the results need, with the outputs that are needed or that belong to `state`."""
    needed, state, kept = set(results), set(state), []
    for node in reversed(nodes):
        reads, writes = {name for _, name in node.inputs}, {name for *_, name in node.outputs}
        if needed.isdisjoint(writes):
            continue
        outputs = [output for output in node.outputs if output[2] in needed or output[2] in state]
        kept.append(node._replace(outputs=outputs, releases=sorted(reads - needed - state)))
        needed |= reads
    return kept[::-1]


def evaluate(
    nodes: Iterable[Node], values: dict[str, Any], apply: Callable[..., Mapping[Output, Any]]
) -> None:
    """Adds the nodes' outputs to `values`. A private value may be missing, or None."""
    for node in nodes:
        operands = [
            (slot, values[name]) for slot, name in node.inputs if values.get(name) is not None
        ]
        wanted = tuple((slot, position) for slot, position, _ in node.outputs)
        results = apply(node.type, node.attrs, operands, wanted)
        for name in node.releases:
            values.pop(name, None)
        for slot, position, name in node.outputs:
            values[name] = results.get((slot, position))
