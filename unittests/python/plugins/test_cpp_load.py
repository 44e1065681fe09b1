"""The example that opens saved programs from C++."""

import subprocess

import numpy as np
import pytest
from PIL import Image

import networks
import paddle_lite_ops as plo
from harness import DATA, ROOT
from paddle_lite_ops._build import _toolchain


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classify")
    found = f"-Dpaddle_lite_ops_DIR={_toolchain.LIBRARIES}/cmake/paddle_lite_ops"
    source = ROOT / "docs/examples/program"
    subprocess.run(["cmake", "-GNinja", "-S", source, "-B", folder, found], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "classify"], check=True)

    def run(*arguments):
        result = subprocess.run([folder / "classify", *arguments], capture_output=True, text=True)
        if "whose headers this build did not find" in result.stderr:
            pytest.skip("this build has no JSON library")
        return result

    return run


def photograph(path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.fromarray(pixels).save(path, "PPM")
    return np.atleast_3d(pixels).transpose(2, 0, 1)[None].astype(np.float32) / 255


def assert_prints_pythons_logits(result, model, image):
    scope = plo.Scope()
    program = plo.load(model, scope).clone(for_test=True)
    (logits,) = plo.Executor().run(program, {"image": image}, program.outputs[0], scope)
    assert result.returncode == 0, result.stderr
    printed, best = result.stdout.splitlines()
    np.testing.assert_allclose(np.array(printed.split(), np.float32), logits[0], 1e-5, 1e-6)
    assert best == f"class {logits.argmax()}"


def test_a_version_1_file(classify, tmp_path):
    image, model = photograph(tmp_path / "image", (8, 8)), DATA / "format-1.safetensors"
    assert_prints_pythons_logits(classify(model, tmp_path / "image"), model, image)


def test_a_new_checkpoint(classify, tmp_path):
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.layers.conv2d(plo.data("image", [None, 3, None, None]), 8, 3, name='grün "∞"\x7f😀')
        x = plo.ops.clip(plo.layers.batch_norm(x), min=0, max=np.inf)
        x = plo.layers.dropout(plo.ops.pool2d(x, global_pooling=True), 0.5)
        logits = plo.layers.fc(x, 5)
        plo.optimizer.AdamW(0.01).minimize(plo.ops.mean(logits * logits))
    image, scope = photograph(tmp_path / "image", (9, 11, 3)), networks.started(None, startup)
    plo.Executor().run(main, {"image": image}, scope=scope)
    plo.save(main, tmp_path / "model", logits, scope)
    scaling = np.array([[0.5, 0.4, 0.3], [0.2, 0.3, 0.4]], np.float32)
    result = classify(tmp_path / "model", tmp_path / "image", *map(str, scaling.flat))
    mean, deviation = scaling[:, :, None, None]
    assert_prints_pythons_logits(result, tmp_path / "model", (image - mean) / deviation)


def test_a_damaged_file_gets_pythons_message(classify, tmp_path):
    content, path = (DATA / "format-1.safetensors").read_bytes(), tmp_path / "model"
    for damaged in (content[:-1], content[:-1] + b"?", content.replace(b'":"1"', b'":"9"')):
        path.write_bytes(damaged)
        with pytest.raises(ValueError) as caught:
            plo.load(path, plo.Scope())
        result = classify(path, "unread")
        assert (result.returncode, result.stderr) == (1, f"L{str(caught.value)[1:]}\n")
