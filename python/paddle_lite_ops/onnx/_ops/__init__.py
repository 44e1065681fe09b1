"""The builders of ONNX's ops, by family."""

from . import (
    activations,
    arithmetic,
    attention,
    dialects,
    einsum,
    indexing,
    layers,
    logic,
    reductions,
    regions,
    resizing,
    shapes,
    slicing,
    windows,
)

__all__ = [
    "activations",
    "arithmetic",
    "attention",
    "dialects",
    "einsum",
    "indexing",
    "layers",
    "logic",
    "reductions",
    "regions",
    "resizing",
    "shapes",
    "slicing",
    "windows",
]
