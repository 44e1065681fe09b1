"""Runs ONNX models. docs/onnx.md lists the ops."""

import importlib.util
import os
from collections.abc import Mapping, Sequence

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "reading ONNX models needs the onnx package: pip install onnx", name="onnx"
    )

from .._graph._program import Program
from .._runtime._scope import Scope, global_scope
from . import backend
from ._importer import import_model
from ._model import Model

__all__ = ["backend", "load"]


def load(
    path: str | os.PathLike[str],
    scope: Scope | None = None,
    *,
    optimize: bool = True,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
) -> Program:
    """Returns the model as a program with `inputs` and `outputs`, and puts its values in the scope.

    A value takes another name if the scope holds a different one under its own. After an error the
    scope is as it was.

    Args:
        path: The model's file. External data must be under its folder or, if it is a link, beside
            the file that it leads to.
        scope: By default, the global scope.
        optimize: Whether to rewrite it as `for_inference` does. If not, each node's result keeps
            its name, and the weights are parameters that can be trained.
        input_shapes: Shapes by input, to fix sizes that the model leaves open.

    Raises:
        ValueError: The file is not a sound model.
        NotImplementedError: The model uses what is not supported; the message lists all of it.
    """
    scope = global_scope() if scope is None else scope
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"onnx.load: path must be a string or a path, got {type(path).__name__}")
    if not isinstance(scope, Scope):
        raise TypeError(f"onnx.load: scope must be a Scope, got {type(scope).__name__}")
    if not isinstance(input_shapes, Mapping | None):
        raise TypeError(f"onnx.load: input_shapes must be a dict, got {input_shapes!r}")
    model, shapes = Model.read(path), input_shapes or {}
    return import_model(model, scope, shapes, {}, optimize=optimize, measures_inputs=True)
