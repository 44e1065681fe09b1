"""Classifies a photograph with ResNet-18, using the weights of timm/resnet18.a1_in1k."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import cbook
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import paddle_lite_ops as plo

MODEL = "timm/resnet18.a1_in1k"
NO_WEIGHTS = 3  # The exit status.


def conv_norm(x: Any, filters: int, ksize: int, stride: int, conv: str, norm: str) -> Any:
    x = plo.layers.conv2d(
        x, filters, ksize, strides=stride, paddings=ksize // 2, bias=False, name=conv
    )
    return plo.layers.batch_norm(x, is_test=True, name=norm)


def block(x: Any, filters: int, stride: int, name: str) -> Any:
    y = plo.ops.relu(conv_norm(x, filters, 3, stride, f"{name}.conv1", f"{name}.bn1"))
    y = conv_norm(y, filters, 3, 1, f"{name}.conv2", f"{name}.bn2")
    if stride != 1:
        x = conv_norm(x, filters, 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
    return plo.ops.relu(plo.ops.elementwise_add(y, x))


def build() -> plo.Program:
    """From "image" to the logits, "fc". The parameters have PyTorch's names and shapes."""
    program = plo.Program()
    with plo.program_guard(program, plo.Program()):
        x = plo.data("image", [None, 3, None, None])
        x = plo.ops.relu(conv_norm(x, 64, 7, 2, "conv1", "bn1"))
        x = plo.ops.pool2d(x, ksize=3, strides=2, paddings=1)
        for stage, filters in enumerate([64, 128, 256, 512], 1):
            x = block(x, filters, 1 if stage == 1 else 2, f"layer{stage}.0")
            x = block(x, filters, 1, f"layer{stage}.1")
        x = plo.ops.pool2d(x, pooling_type="avg", global_pooling=True)
        plo.layers.fc(x, 1000, transpose_Y=True, name="fc")
    return program


def download_weights() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, "model.safetensors"))


def read_image(path: Path | None) -> NDArray[np.float32]:
    """The middle of the picture at 224x224, normalized as in training."""
    with Image.open(
        path or str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    ) as file:
        upright = (ImageOps.exif_transpose(file) or file).convert("RGB")
    square = ImageOps.fit(upright, (236, 236), Image.Resampling.BICUBIC).crop((6, 6, 230, 230))
    pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image", nargs="?", type=Path, help="by default, a portrait that matplotlib ships"
    )
    parser.add_argument("--gpu", action="store_true", help="run on the first GPU")
    parser.add_argument("--weights", type=Path, help="a copy of the model's model.safetensors")
    parser.add_argument("--labels", type=Path, help="ImageNet's 1000 class names, one to a line")
    arguments = parser.parse_args()
    try:
        executor = plo.Executor(plo.CUDAPlace(0) if arguments.gpu else plo.CPUPlace())
        image = read_image(arguments.image)
        names = (
            arguments.labels.read_text("utf-8-sig").splitlines()
            if arguments.labels
            else [""] * 1000
        )
    except (OSError, RuntimeError, UnicodeError) as error:
        parser.error(str(error))
    if len(names) < 1000:
        parser.error(f"--labels must have 1000 lines, got {len(names)}")
    try:
        weights = load_file(arguments.weights or download_weights())
    except Exception as error:  # The hub's client raises many kinds.
        print(f"skipped: the weights of {MODEL} cannot be had: {error}", file=sys.stderr)
        sys.exit(NO_WEIGHTS)

    scope = plo.Scope()
    scope.update(weights)
    (logits,) = executor.run(build(), {"image": image}, ["fc"], scope)
    (probabilities,) = plo.ops.softmax(logits)
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  ImageNet class {index}  {names[index]}".rstrip())


if __name__ == "__main__":
    main()
