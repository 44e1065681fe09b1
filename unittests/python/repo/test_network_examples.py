"""The networks in docs/examples/."""

import os
import re
import runpy
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import paddle_lite_ops as plo
from harness import ROOT
from paddle_lite_ops import _core
from paddle_lite_ops._graph import _description

EXAMPLES = ROOT / "docs/examples"
RESNET = runpy.run_path(str(EXAMPLES / "resnet18.py"))


def run(name, place, *arguments):
    gpu = ["--gpu"] if isinstance(place, plo.CUDAPlace) else []
    command = [sys.executable, EXAMPLES / name, *gpu, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_digits_reach_97_percent_within_a_minute_and_repeat(place, tmp_path):
    weights = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        start, result = time.monotonic(), run("digits.py", place, "--output", folder)
        assert time.monotonic() - start < 60
        assert float(re.search(r"450 held-out images: ([\d.]+)%", result.stdout)[1]) >= 97
        assert "100%|" in result.stderr
        with Image.open(folder / "digits-loss.png") as plot:
            assert plot.size == (700, 400)
        weights.append(plo.Scope())
        plo.load(folder / "digits.safetensors", weights[-1])
    np.testing.assert_equal(*map(dict, weights))


def test_the_unet_segments_larger_images_than_it_saw(place, tmp_path):
    result = run("unet.py", place, "--output", tmp_path)
    assert float(re.search(r"larger images: ([\d.]+)%", result.stdout)[1]) >= 90
    with Image.open(tmp_path / "unet.png") as picture:
        assert picture.size == (1000, 520)


def test_the_picture_of_the_resizes_is_drawn(tmp_path):
    assert run("resizes.py", plo.CPUPlace(), "--output", tmp_path).returncode == 0
    with (
        Image.open(tmp_path / "resizes.png") as made,
        Image.open(ROOT / "docs/images/resizes.png") as kept,
    ):
        assert made.size == kept.size


@pytest.fixture(scope="module")
def weights():
    """PLO_RESNET18 names a copy, for machines that cannot reach huggingface.co."""
    try:
        return os.environ.get("PLO_RESNET18") or RESNET["download_weights"]()
    except Exception as error:
        pytest.skip(f"the weights of {RESNET['MODEL']} cannot be had: {type(error).__name__}")


def test_resnet_sees_a_bow_tie_and_a_suit(place, weights, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("".join(f"name {index}\r\n" for index in range(1000)), "utf-8-sig")
    lines = run("resnet18.py", place, "--weights", weights, "--labels", labels).stdout.splitlines()
    assert [line.split("%")[1] for line in lines[:2]] == [
        "  ImageNet class 457  name 457",
        "  ImageNet class 834  name 834",
    ]


def test_resnet_matches_pytorch(place, weights, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES.parents[1] / "python/benchmarks")
    from network import load_file, resnet18_in_pytorch

    image, values, scope = RESNET["read_image"](None), load_file(weights), plo.Scope()
    scope.update(values)
    tensors = {name: torch.from_numpy(value) for name, value in values.items()}
    expected = resnet18_in_pytorch(torch.from_numpy(image), tensors).numpy()
    (logits,) = plo.Executor(place).run(RESNET["build"](), {"image": image}, "fc", scope)
    assert np.abs(logits - expected).max() < 1e-3


def test_resnet_says_why_it_has_no_weights(tmp_path):
    result = run("resnet18.py", plo.CPUPlace(), "--weights", tmp_path / "absent")
    assert result.returncode == RESNET["NO_WEIGHTS"]
    assert result.stderr.startswith("skipped: the weights of timm/resnet18.a1_in1k cannot be had: ")


def test_resnet_holds_little_more_than_what_is_live(place):
    program, image = RESNET["build"](), np.zeros((1, 3, 224, 224), np.float32)
    unknowns = {f"image[{axis}]": size for axis, size in enumerate(image.shape)}
    born, last_read = {}, {}
    for step, op in enumerate(_description.describe(program)["ops"]):
        born[next(iter(op["outputs"].values()))[0]] = step
        last_read.update((name, step) for names in op["inputs"].values() for name in names)
    sizes = {
        name: 4 * np.prod(program._core.shape(program.var(name)._id, unknowns)) for name in born
    }
    live = max(
        sum(sizes[name] for name in born if born[name] <= step <= last_read.get(name, step))
        for step in born.values()
    )
    feeds = [(program.var("image")._id, _core.Tensor.from_numpy(image))]
    context = _core.Context(0 if isinstance(place, plo.CUDAPlace) else -1, 0, None, None)
    held = _core.activation_bytes(program._core, feeds, [program.var("fc")._id], context)
    assert live == 2 * 64 * 112 * 112 * 4
    assert live <= held <= 1.5 * live
