"""Rewrites a program, for inference or for training. Each pass changes a Graph in place."""

from collections.abc import Sequence

from ... import _core
from ..._runtime._scope import Scope, global_scope
from .. import _description
from .._program import Program, Variable, VariableLike, as_list
from .activations import join_scales, recognize_activations
from .affine import fold_affine
from .constants import fold_constants
from .fusion import fuse_convolutions
from .graph import Graph
from .lenders import borrow_from_successors
from .linear import make_linear_layers
from .norms import fuse_norm_chains
from .precision import in_mixed_precision

_Fetches = Sequence[VariableLike] | VariableLike | None
_INFERENCE_PASSES = (
    fold_constants,
    borrow_from_successors,
    recognize_activations,
    make_linear_layers,
    fold_affine,
    join_scales,
    fuse_convolutions,
    fuse_norm_chains,
)


def run_passes(graph: Graph) -> None:
    graph.prune()
    for rewrite in _INFERENCE_PASSES:
        rewrite(graph)
        graph.prune()


def _names_of(program: Program, fetch_list: _Fetches, caller: str) -> list[str]:
    fetches = program.outputs if fetch_list is None else as_list(fetch_list)
    return [Variable(program, program._number(each, f"{caller}: a fetch")).name for each in fetches]


def _without_gradients(program: Program, caller: str) -> _description.Description:
    if not isinstance(program, Program):
        raise TypeError(f"{caller}: program must be a Program, got {type(program).__name__}")
    description = _description.describe(program)
    if any(op["for_training"] for op in description["ops"]):
        raise ValueError(
            f"{caller}: the program has gradients or a schedule; call it before they are appended"
        )
    return description


def mixed_precision(program: Program, dtype: object = "bfloat16") -> Program:
    """A program whose convolutions and matrix products compute in `dtype`, over the same parameters.

    Softmax and the losses get float32, and so does any op that refuses a mixture. Append the
    gradients and the optimizer to the new program. The program given stays as it is.
    """
    description, lower = _without_gradients(program, "mixed_precision"), _core.to_dtype(dtype).name
    if lower not in ("bfloat16", "float16"):
        raise ValueError(f"mixed_precision: dtype must be bfloat16 or float16, got {lower}")
    return in_mixed_precision(program, description, lower)


def fuse_norms(program: Program, fetch_list: _Fetches = None) -> Program:
    """A program in which each normalization, with what follows it, is one `fused_norm`.

    It has the same parameters and gives the same results, and the program given stays as it is.
    Append the gradients and the optimizer to the new one.

    Args:
        program: One without gradients.
        fetch_list: What must not be fused away, beside the program's `outputs`.
    """
    description = _without_gradients(program, "fuse_norms")
    kept = description["outputs"] + _names_of(program, fetch_list, "fuse_norms")
    graph = Graph(program, description | {"outputs": kept})
    fuse_norm_chains(graph)
    return program._derive(
        description | {"ops": graph.ops, "variables": [*graph.variables.values()]}
    )


def for_inference(
    program: Program,
    fetch_list: _Fetches = None,
    scope: Scope | None = None,
) -> tuple[Program, Scope]:
    """A quicker program that computes the fetches, and a new scope with a copy of its values.

    It is the test clone, with batch normalization folded into the convolutions before it, and
    residuals and activations fused into them. The program and the scope given stay as they are.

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
    names = _names_of(program, fetch_list, "for_inference")
    if not names:
        raise ValueError("for_inference: give a fetch_list, or set the program's outputs")
    description = _core.without_training(_description.describe(program) | {"outputs": names})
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
