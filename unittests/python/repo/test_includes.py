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
CONFINED = {
    "pybind11/": "python/bindings/",
    "Python.h": "python/bindings/",
    "Eigen/": "math/matmul/",
}


# The folders that any family may use, each only those before it; a cycle is in one entry.
SHARED = ["base cuda", "window", "cpu", "dispatch", "loops"]
# All that a family offers to the other families of math/.
INTERFACES = {
    "copy": ["pad.h", "strided.h"],
    "elementwise": ["activation.h", "bounds.h", "cast.h", "epilogue.h", "fill.h"],
    "matmul": ["eigen_job.h"],
    "reduction": ["reduce.h"],
    "training": ["training.h"],
}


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


def between_folders(top):
    """(the including folder, the included one, the file within that), below `top`."""
    pairs = [
        [path.removeprefix(top).split("/", 1) for path in pair]
        for pair in includes('"(.+)"')
        if all(path.startswith(top) for path in pair)
    ]
    return {(a[0], *b) for a, b in pairs if len(a) == len(b) == 2 and a[0] != b[0]}


def test_no_family_of_math_includes_anothers_internals():
    levels = {name: level for level, names in enumerate(SHARED) for name in names.split()}
    strays = [
        (folder, other, file)
        for folder, other, file in between_folders("math/")
        if levels.get(other, len(SHARED) + 1) > levels.get(folder, len(SHARED))
        and (folder in levels or file not in INTERFACES.get(other, ()))
    ]
    assert strays == []


def test_families_of_operators_share_only_what_is_common():
    assert {other for _, other, _ in between_folders("paddle_lite_ops/operators/")} == {"common"}


def test_nothing_includes_the_activations():
    """So an edit of one compiles nothing else."""
    assert [pair for pair in includes('"(.+)"') if not pair[1].endswith((".h", ".cuh"))] == []
    defining = [
        path.name
        for path in ROOT.glob("[mp]a*/**/*.*")
        if path.suffix in (".h", ".cc") and "struct Sigmoid" in path.read_text()
    ]
    assert defining == ["activations.body.cc"]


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
