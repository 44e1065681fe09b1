"""One call of a registered op, described without its sizes: what it gives, and its gradient."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ... import _core
from .. import _graph
from .._graph import Node, Output
from .._inference import infer
from .._memory import DTYPES, Outline
from ._call import Call


class Operand(NamedTuple):
    slot: str
    dtype: str
    rank: int
    channels_last: bool
    has_data: bool


class Gradient(NamedTuple):
    """Its nodes read "input0", "output0", "grad0" and so on, numbered as in the Request."""

    nodes: Sequence[Node]
    results: Sequence[str | None]  # By operand.
    reads_data: frozenset[str]
    reads_shape: frozenset[str]


class Request(NamedTuple):
    type: str
    attrs: str  # JSON
    operands: tuple[Operand, ...]
    outputs: tuple[Output, ...]


def encode(request: Request) -> str:
    return json.dumps(request)


@lru_cache(maxsize=4096)
def decode(text: str) -> Request:
    type, attrs, operands, outputs = json.loads(text)
    operands = tuple(Operand(*operand) for operand in operands)
    return Request(type, attrs, operands, tuple((slot, position) for slot, position in outputs))


@lru_cache(maxsize=4096)
def call_for(request: Request) -> Call:
    slots = [operand.slot for operand in request.operands]
    return Call(request.type, json.loads(request.attrs), slots, request.outputs)


def infer_outputs(request: Request, shapes: Sequence[Sequence[int]]) -> dict[Output, Outline]:
    """All of the op's, whichever the request lists."""
    operands = [
        (operand.slot, Outline(shape, DTYPES[operand.dtype], operand.channels_last))
        for operand, shape in zip(request.operands, shapes, strict=True)
    ]
    return infer(request.type, json.loads(request.attrs), operands)


class _Example:
    """Shapes that a cache passes on without regard to them.

    Neither an op's outputs nor its gradient's ops depend on sizes, but shape inference needs some.
    """

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        self.shapes = shapes

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True

    def take(self) -> list[list[int]]:
        """With -1 for symbolic sizes, which must not outlive their trace."""
        shapes, self.shapes = self.shapes, ()
        return [[size if isinstance(size, int) else -1 for size in shape] for shape in shapes]


def _one_op(request: Request, example: _Example) -> tuple[_core.Program, dict[str, list[int]]]:
    program, inputs = _core.Program(), dict[str, list[int]]()
    for index, (operand, shape) in enumerate(zip(request.operands, example.take(), strict=True)):
        variable = program.add_var(f"input{index}", shape, operand.dtype)
        inputs.setdefault(operand.slot, []).append(variable)
    return program, program.append(request.type, inputs, {}, json.loads(request.attrs), "", "")


@lru_cache(maxsize=4096)
def _all_outputs(request: Request, example: _Example) -> tuple[Output, ...]:
    made = _one_op(request, example)[1]
    slots = _graph.slots_of(request.type, "outputs")
    return tuple((slot, position) for slot in slots for position in range(len(made[slot])))


def all_outputs(request: Request, shapes: Sequence[Sequence[int]]) -> tuple[Output, ...]:
    """Those that the op has for such operands, whichever the request lists."""
    return _all_outputs(request, _Example(shapes))


@lru_cache(maxsize=4096)
def _gradient(request: Request, wanted: tuple[bool, ...], example: _Example) -> Gradient:
    program, made = _one_op(request, example)
    slots, names = _graph.slots_of(request.type, "outputs"), {}
    targets, weights = [], []
    for index, (slot, position) in enumerate(request.outputs):
        output = made[slot][position]
        names[program.name(output)] = f"output{index}"
        dtype: Any = program.dtype(output)
        if not slots[slot]["intermediate"] and dtype.kind not in "iub":
            targets.append(output)
            weights.append(program.add_var(f"grad{index}", program.shape(output, None), dtype))
    sources = [index for index, wants in enumerate(wanted) if wants]
    found = dict(zip(sources, program.gradients(targets, sources, weights, ""), strict=True))

    def renamed(name: str) -> str:
        return names.get(name, name)

    results = [
        None if (variable := found.get(index)) is None else renamed(program.name(variable))
        for index in range(len(wanted))
    ]
    nodes = [
        node._replace(inputs=[(slot, renamed(name)) for slot, name in node.inputs])
        for node in map(_graph.node_of, _core.describe(program, set())["ops"][1:])
    ]
    data = {name for name in results if name is not None}
    nodes, shape = _graph.prune(nodes, data), set[str]()
    for node in nodes:
        for slot, name in node.inputs:
            (shape if _graph.slots_of(node.type, "inputs")[slot]["shape_only"] else data).add(name)
    return Gradient(nodes, results, frozenset(data), frozenset(shape))


def gradient(
    request: Request, wanted: tuple[bool, ...], shapes: Sequence[Sequence[int]]
) -> Gradient:
    """What the op's gradient maker appends, for the operands wanted."""
    return _gradient(request, wanted, _Example(shapes))
