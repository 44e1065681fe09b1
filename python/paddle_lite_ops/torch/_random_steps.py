"""Random ops take their step from PyTorch's generator, which checkpointing and tracing know."""

import json
from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from ._graph import Output, slots_of
from ._ops import _any_op


def call_with_new_step(
    type: str,
    attrs: str,
    operands: Sequence[tuple[str, Any]],
    wanted: Sequence[Output] | None = None,
    device: Any = None,
) -> dict[Output, Any]:
    """As `_any_op.call`. An op that has no slot for the step gets it through its seeds."""
    if "Step" in slots_of(type, "inputs"):
        step = torch.randint(2**62, [1], device=operands[0][1].device if operands else device)
        return _any_op.call(type, attrs, [*operands, ("Step", step)], wanted, device)
    given, step = json.loads(attrs), int(torch.randint(2**62, (), device="cpu"))
    seeds = {name: _core.seed_at_step(given.get(name, 0), step) for name in _core.seeds_of(type)}
    return _any_op.call(type, json.dumps(given | seeds), operands, wanted, device)
