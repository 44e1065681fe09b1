"""torchvision's classifiers, as PyTorch exports them, against ONNX Runtime."""

import runpy

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import ROOT
from onnx_graphs import run_in_onnx_runtime
from samples import noise

for package in ("torchvision", "onnxscript"):
    pytest.importorskip(package)
NETWORKS = runpy.run_path(str(ROOT / "python/benchmarks/onnx_networks.py"))


@pytest.fixture(scope="module", params=NETWORKS["NAMES"])
def exported(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / f"{request.param}.onnx"
    return NETWORKS["export"](NETWORKS["build"](request.param), path)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_it_matches_onnx_runtime_at_two_batch_sizes(exported, place):
    scope, executor = plo.Scope(), plo.Executor(place)
    program = plo.onnx.load(exported, scope)
    for batch in (1, 3):
        feed = {"image": noise(batch, 3, 224, 224)}
        (expected,) = run_in_onnx_runtime(exported, feed)
        (actual,) = executor.run(program, feed, program.outputs, scope)
        scale = np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * scale, strict=True)
        np.testing.assert_array_equal(
            executor.run(program, feed, program.outputs, scope)[0], actual
        )
    # The logits depend on the image by far more than is tolerated.
    assert np.abs(expected[0] - expected[1]).max() > 5e-3 * scale
