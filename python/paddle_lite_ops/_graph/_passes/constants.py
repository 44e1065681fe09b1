"""Runs, once, the ops that read only constants."""

from ..._runtime._executor import Executor
from ..._runtime._scope import Scope
from .. import _description
from .._description import Description, names_in
from .._program import Program
from .graph import Graph


def _fold(graph: Graph, op: Description) -> Description | None:
    feed = {name: graph.constant(name) for name in names_in(op["inputs"])}
    writes = names_in(op["outputs"])
    if any(value is None for value in feed.values()) or any(
        name in graph.outputs or graph.variables[name]["kind"] != "value" for name in writes
    ):
        return op
    # A random op's values depend on the program's seed, which may yet be set.
    if "seed" in op["attrs"]:
        return op
    program = Program()
    variables = [graph.variables[name] | {"kind": "input"} for name in feed]
    variables += [graph.variables[name] for name in writes]
    _description.rebuild(
        {"variables": variables, "ops": [op], "outputs": [], "random_seed": 0}, program
    )
    wanted = [name for name in writes if graph.is_read(name)]
    try:
        values = Executor().run(program, feed, wanted, Scope())
    except NotImplementedError:  # It has kernels only for the GPU.
        return op
    for name, value in zip(wanted, values, strict=True):
        graph.set_constant(name, value)
    return None


def fold_constants(graph: Graph) -> None:
    graph.rewrite(_fold)
