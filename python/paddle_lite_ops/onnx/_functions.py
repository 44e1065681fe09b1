"""Replaces the calls of a model's own functions by their nodes.

`onnx.inliner` will not do: it drops a function's default attributes, and a node that it has moved
does not say which opset it was written for.
"""

import graphlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import onnx

from ._nodes import Node, nodes_of, opset_of

# Functions that each call the next twice make a small file stand for any number of nodes.
_MAX_NODES = 1_000_000

_Key = tuple[str, str, str]  # The domain, the name and the overload.


def _key_of(call: Node) -> _Key:
    return call.domain, call.op_type, call.overload


def _bound(attributes: Sequence[Any], arguments: dict[str, Any]) -> list[Any]:
    """An attribute that refers to one of the function's takes its value, or is absent like it."""
    bound = []
    for attribute in attributes:
        if not attribute.ref_attr_name:
            bound.append(attribute)
        elif attribute.ref_attr_name in arguments:
            bound.append(onnx.AttributeProto())
            bound[-1].CopyFrom(arguments[attribute.ref_attr_name])
            bound[-1].name = attribute.name
    return bound


class _Expander:
    def __init__(self, model: Any, names: Iterable[str]) -> None:
        self._functions: dict[_Key, Any] = {}
        for function in model.functions:
            key = function.domain, function.name, function.overload
            if self._functions.setdefault(key, function) != function:
                raise ValueError(f"the function {function.name!r} is defined twice")
        self._bodies = {
            key: nodes_of(function, opset_of(function, opset_of(model, 1)))
            for key, function in self._functions.items()
        }
        self._taken, self._calls = set(names), itertools.count()

    def expand(self, nodes: Sequence[Node]) -> list[Node]:
        self._require_an_end(nodes)
        expanded = []
        for outermost in nodes:
            pending = [outermost]
            while pending:
                node = pending.pop()
                if _key_of(node) in self._functions:
                    pending += reversed(self._body_of(node, outermost.where))
                else:
                    expanded.append(node)
        return expanded

    def _require_an_end(self, nodes: Sequence[Node]) -> None:
        calls = {key: list(map(_key_of, body)) for key, body in self._bodies.items()}
        counts: dict[_Key, int] = {}
        try:
            for key in graphlib.TopologicalSorter(calls).static_order():
                counts[key] = 1 + sum(counts[called] for called in calls.get(key, ()))
        except graphlib.CycleError as error:
            raise ValueError(f"the function {error.args[1][0][1]!r} calls itself") from None
        if sum(counts.get(_key_of(node), 0) for node in nodes) > _MAX_NODES:
            raise ValueError(f"its functions expand to more than {_MAX_NODES} nodes")

    def _body_of(self, call: Node, where: str) -> list[Node]:
        function = self._functions[_key_of(call)]
        for label, given, formal in (
            ("inputs", call.inputs, function.input),
            ("outputs", call.outputs, function.output),
        ):
            if any(given[len(formal) :]):
                raise ValueError(
                    f"{call.op_type} at {call.where}: the function has {len(formal)} {label}, "
                    f"got {len(given)}"
                )
        stem, place = f"{function.name}_{next(self._calls)}", f"{function.name} at {where}"
        names = dict.fromkeys(["", *function.input], "")
        names.update(zip(function.input, call.inputs, strict=False))
        copies = []
        for formal, given in zip(function.output, call.outputs, strict=False):
            if given and formal in names:  # It returns an input, or one value twice.
                copies.append(Node("", "Identity", [names[formal]], [given], [], 1, place))
            elif given:
                names[formal] = given

        def renamed(formals: Sequence[str]) -> list[str]:
            for formal in formals:
                if formal not in names:
                    names[formal] = self._new_name(f"{stem}/{formal}")
            return [names[formal] for formal in formals]

        arguments = {one.name: one for one in (*function.attribute_proto, *call.attributes)}
        return [
            replace(
                node,
                inputs=renamed(node.inputs),
                outputs=renamed(node.outputs),
                captured=renamed(node.captured),
                attributes=_bound(node.attributes, arguments),
                where=f"{node.where} in {place}",
            )
            for node in self._bodies[_key_of(call)]
        ] + copies

    def _new_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def expanded_nodes(model: Any, names: Iterable[str]) -> list[Node]:
    """The nodes of a ModelProto's graph. `names` are its inputs, initializers and outputs."""
    nodes = nodes_of(model.graph, opset_of(model, 1))
    used = [name for node in nodes for name in (*node.reads, *node.outputs)]
    return _Expander(model, [*names, *used]).expand(nodes)
