"""The benchmark's networks, as PyTorch exports them, against ONNX Runtime."""

import importlib
import sys

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import ROOT
from onnx_graphs import run_in_onnx_runtime
from samples import noise

for package in ("torchvision", "timm", "onnxscript"):
    pytest.importorskip(package)
sys.path.append(str(ROOT / "python/benchmarks"))
networks = importlib.import_module("onnx_networks")
sys.path.pop()


def assert_matches_at_two_sizes(path, place, images):
    scope, executor = plo.Scope(), plo.Executor(place)
    program = plo.onnx.load(path, scope)
    for image in images:
        feed = {program.inputs[0].name: image}
        (expected,) = run_in_onnx_runtime(path, feed)
        (actual,) = executor.run(program, feed, program.outputs, scope)
        scale = np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * scale, strict=True)
        again = executor.run(program, feed, program.outputs, scope)
        np.testing.assert_array_equal(again[0], actual)
    # The results depend on the image by far more than is tolerated.
    assert np.abs(expected[0] - expected[1]).max() > 5e-3 * scale


def check_export(name, dynamo, folder):
    path = networks.export(networks.build(name), folder / f"{name}.onnx", dynamo)
    unit = networks.NETWORKS[name].unit
    shapes = [(batch, 3, *(-(-side // unit) * unit for side in sides)) for batch, *sides in ((1, 101, 133), (2, 160, 96))]  # fmt: skip
    for place in [plo.CPUPlace(), *map(plo.CUDAPlace, range(min(plo._core.gpu_count(), 1)))]:
        assert_matches_at_two_sizes(path, place, [noise(*shape) for shape in shapes])
