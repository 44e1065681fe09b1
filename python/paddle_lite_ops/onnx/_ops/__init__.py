"""The builders of ONNX's ops, by family."""

from . import arithmetic, layers, shapes, windows

__all__ = ["arithmetic", "layers", "shapes", "windows"]
