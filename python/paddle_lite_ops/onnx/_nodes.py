"""A graph's nodes, and the order in which they run."""

import graphlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class Node:
    domain: str
    op_type: str
    inputs: Sequence[str]  # An absent input or output is "".
    outputs: Sequence[str]
    attributes: Sequence[Any]
    opset: int  # A function's nodes have the function's, which need not be the model's.
    where: str  # For messages.
    overload: str = ""
    captured: Sequence[str] = ()  # What its subgraphs read from around them.

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captured) if name]


def opset_of(owner: Any, default: int) -> int:
    """The version of the standard ops that a model or a function imports."""
    versions = [use.version for use in owner.opset_import if use.domain in STANDARD_DOMAINS]
    return int(max(versions, default=default))


def _captured(node: Any) -> Iterator[str]:
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            own = {value.name for value in (*graph.input, *graph.initializer)}
            own.update(name for inner in graph.node for name in inner.output)
            read = [name for inner in graph.node for name in (*inner.input, *_captured(inner))]
            read += [value.name for value in graph.output]
            yield from (name for name in read if name not in own)


def nodes_of(owner: Any, opset: int) -> list[Node]:
    """Those of a graph or a function, as it lists them."""
    return [
        Node(
            node.domain,
            node.op_type,
            list(node.input),
            list(node.output),
            list(node.attribute),
            opset,
            repr(node.name) if node.name else f"node {number}",
            node.overload,
            list(_captured(node)),
        )
        for number, node in enumerate(owner.node)
    ]


def running_order(
    nodes: Sequence[Node], given: Iterable[str], outputs: Iterable[str]
) -> list[Node]:
    """The nodes that the outputs need, each after those that it reads, and otherwise as listed.

    `given` names the graph's inputs and initializers.
    """
    writers: dict[str, list[int | None]] = {name: [None] for name in given}
    for number, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            writers.setdefault(name, []).append(number)

    def writers_of(names: Iterable[str]) -> list[int]:
        numbers = []
        for name in names:
            found = writers.get(name, [])
            if len(found) > 1:
                raise ValueError(f"{name!r} is defined twice")
            numbers += [number for number in found if number is not None]
        return numbers

    earlier: dict[int, list[int]] = {}
    pending = writers_of(outputs)
    while pending:
        if (number := pending.pop()) not in earlier:
            earlier[number] = writers_of(nodes[number].reads)
            pending += earlier[number]

    sorter = graphlib.TopologicalSorter(earlier)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        steps = [f"{nodes[number].op_type} at {nodes[number].where}" for number in error.args[1]]
        raise ValueError(f"its nodes form a cycle: {' -> '.join(steps)}") from None
    ready, ordered = list[int](), []
    while sorter.is_active():
        for number in sorter.get_ready():
            heapq.heappush(ready, number)
        number = heapq.heappop(ready)
        sorter.done(number)
        ordered.append(nodes[number])
    return ordered
