"""Rewrites a program for inference. Each pass changes a Graph in place."""

from collections.abc import Sequence

from ..._runtime._scope import Scope, global_scope
from .. import _description
from .._program import Program, Variable, VariableLike, as_list
from .affine import fold_affine
from .constants import fold_constants
from .fusion import fuse_convolutions
from .graph import Graph


def run_passes(graph: Graph) -> None:
    graph.prune()
    for rewrite in (fold_constants, fold_affine, fuse_convolutions):
        rewrite(graph)
        graph.prune()


def for_inference(
    program: Program,
    fetch_list: Sequence[VariableLike] | VariableLike | None = None,
    scope: Scope | None = None,
) -> tuple[Program, Scope]:
    """A quicker program that computes the fetches, and a new scope with a copy of its values.

    It is the test clone, with batch normalization folded into the convolutions before it, and
    residuals and relus fused into them. The program and the scope given stay as they are.

    Args:
        program: Any program, with or without training ops.
        fetch_list: What the new program is to compute; by default, the program's `outputs`.
        scope: Holds the values of its persistable variables; by default, the global scope.
    """
    scope = global_scope() if scope is None else scope
    for label, given, kind in (("program", program, Program), ("scope", scope, Scope)):
        if not isinstance(given, kind):
            raise TypeError(
                f"for_inference: {label} must be a {kind.__name__}, got {type(given).__name__}"
            )
    fetches = program.outputs if fetch_list is None else as_list(fetch_list)
    names = [
        Variable(program, program._number(fetch, "for_inference: a fetch")).name
        for fetch in fetches
    ]
    if not names:
        raise ValueError("for_inference: give a fetch_list, or set the program's outputs")
    description = _description.without_training(_description.describe(program) | {"outputs": names})
    if lost := [name for name in names if name not in description["outputs"]]:
        raise ValueError(f"for_inference: {lost[0]!r} is computed only in training")

    graph = Graph(program, description)
    graph.prune()
    snapshot = scope._snapshot(graph.read_from_scope())
    for name in graph.read_from_scope():
        if name not in snapshot:
            raise ValueError(
                f"for_inference: the scope has no value for {name!r}: set it, or run the startup program"
            )
        value, declared = snapshot[name], program.var(name)
        if (value.shape, value.dtype) != (declared.shape, declared.dtype):
            raise ValueError(
                f"for_inference: the scope's {name!r} must have the shape {declared.shape} and the "
                f"dtype {declared.dtype}, got {value.shape} and {value.dtype}"
            )
        graph.values[name] = value
    run_passes(graph)
    values = Scope()
    values.update(graph.values)
    return program._derive(graph.describe()), values
