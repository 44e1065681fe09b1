"""Every network by PyTorch's slower exporter, and a trained one that was exported elsewhere."""

from importlib import metadata

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import paddle_lite_ops as plo
from exported_networks import assert_matches_at_two_sizes, check_export, networks

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_by_dynamo(name, tmp_path):
    check_export(name, True, tmp_path)


def page(width, height, line):
    picture = Image.new("RGB", (width, height), "white")
    font = ImageFont.load_default(24)
    ImageDraw.Draw(picture).text((12, 30 * line), "Pooling at speed", "black", font)
    return np.asarray(picture, np.float32).transpose(2, 0, 1) / 127.5 - 1


def test_the_pp_ocr_detector():
    files = metadata.files("rapidocr-onnxruntime")
    (path,) = (file.locate() for file in files if file.name.endswith("det_infer.onnx"))
    images = [page(320, 96, 1)[None], np.stack([page(256, 160, line) for line in (1, 3)])]
    assert_matches_at_two_sizes(path, plo.CPUPlace(), images)
