"""New numbers from a ProgramModule's random ops at each call, the ones that an Executor would draw."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .. import _core
from ._graph import Node, slots_of

STEP = {
    "name": _core.RANDOM_STEP,
    "kind": "persistent",
    "shape": [1],
    "dtype": "int64",
    "stop_gradient": True,
}
_MOST_REMEMBERED = 1024
_remembered: OrderedDict[int, Tensor] = OrderedDict()


def with_step(op: dict[str, Any], seeds: Mapping[str, int]) -> dict[str, Any]:
    """An entry of a description, with its seeds written out and the step as an input."""
    if not seeds:
        return op
    inputs = op["inputs"] | {"Step": [_core.RANDOM_STEP]}
    return op | {"attrs": op["attrs"] | dict(seeds), "inputs": inputs}


def without_foreign_step(node: Node, values: Mapping[str, Any]) -> Node:
    """An op that has no slot for the step gets it through its seeds."""
    if "Step" in slots_of(node.type, "inputs") or ("Step", _core.RANDOM_STEP) not in map(
        tuple, node.inputs
    ):
        return node
    attrs, step = json.loads(node.attrs), int(values[_core.RANDOM_STEP])
    seeds = {name: _core.seed_at_step(attrs[name], step) for name in _core.seeds_of(node.type)}
    inputs = [(slot, name) for slot, name in node.inputs if slot != "Step"]
    return node._replace(attrs=json.dumps(attrs | seeds), inputs=inputs)


def take_step(count: Tensor) -> Tensor:
    """Gives the count and advances it, except in a call that checkpointing repeats.

    Checkpointing restores PyTorch's generator, so a number from that identifies the first call.
    """
    if not torch.compiler.is_compiling():
        call = int(torch.randint(2**62, (), device="cpu"))
        if torch._C._current_graph_task_id() != -1 and call in _remembered:
            return _remembered[call]
    step = count.clone()
    count.add_(1)
    if not torch.compiler.is_compiling():
        _remembered[call] = step
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    return step
