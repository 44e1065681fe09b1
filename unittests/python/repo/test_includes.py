"""Includes run one way between the layers."""

import re

from harness import ROOT

# Each may include only itself and those before it.
LAYERS = [
    "math/",
    "paddle_lite_ops/platform/",
    "paddle_lite_ops/framework/",
    "paddle_lite_ops/op.h",
    "paddle_lite_ops/runtime.h",
    "paddle_lite_ops/operators/",
    "python/bindings/",
]
# A library's headers stay within one part of the tree.
CONFINED = {"pybind11/": "python/bindings/", "Python.h": "python/bindings/", "Eigen/": "math/"}


def layer_of(path):
    (layer,) = (number for number, start in enumerate(LAYERS) if path.startswith(start))
    return layer


def includes(pattern):
    found = [
        (str(file.relative_to(ROOT)), name)
        for folder in ("math", "paddle_lite_ops", "python/bindings")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".h", ".cc", ".cu", ".cuh")
        for name in re.findall(rf"^\s*#\s*include {pattern}", file.read_text(), re.MULTILINE)
    ]
    assert len(found) > 100
    return found


def test_no_layer_includes_a_later_one():
    assert [pair for pair in includes('"(.+)"') if layer_of(pair[1]) > layer_of(pair[0])] == []


def test_the_bindings_know_no_op():
    ours = [name for file, name in includes('"(.+)"') if file.startswith("python/")]
    assert [name for name in ours if "/operators/" in name] == []


def test_libraries_stay_in_their_layer():
    strays = [
        (file, name)
        for file, name in includes("<(.+)>")
        for library, home in CONFINED.items()
        if name.startswith(library) and not file.startswith(home)
    ]
    assert strays == []
