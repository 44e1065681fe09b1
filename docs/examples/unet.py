"""Trains a small U-Net to find discs and squares in noise, and draws what it finds."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tqdm import tqdm

import paddle_lite_ops as plo

BATCH, CLASSES = 8, 3


def scenes(random: np.random.Generator, count: int, size: int) -> dict[str, NDArray[Any]]:
    """Discs (1) and squares (2) of any brightness, so that only their outlines tell them apart."""
    images = random.normal(0, 0.15, (count, 1, size, size)).astype("float32")
    labels = np.zeros((count, 1, size, size), "int64")
    for image, label in zip(images, labels, strict=True):
        for _ in range(size // 12):
            kind, radius = random.integers(1, CLASSES), random.uniform(4, 7)
            y, x = np.abs(np.indices((size, size)) - random.uniform(5, size - 5, (2, 1, 1)))
            distance = np.hypot(x, y) if kind == 1 else np.maximum(x, y)
            if not label[0, distance < radius + 1].any():
                label[0, distance < radius] = kind
                image[0, distance < radius] += random.uniform(0.6, 1.4)
    return {"image": images, "label": labels}


def block(x: plo.Variable, filters: int) -> plo.Variable:
    for _ in range(2):
        x = plo.ops.pad2d(x, paddings=1, mode="reflect")
        x = plo.ops.relu(plo.layers.batch_norm(plo.layers.conv2d(x, filters, 3, bias=False)))
    return x


def build(seed: int) -> tuple[plo.Program, plo.Program]:
    """The sizes are open, and need not be even: each level is resized like the one it joins."""
    main, startup = plo.Program(), plo.Program()
    main.random_seed = seed
    with plo.program_guard(main, startup):
        x, skips = plo.data("image", [None, 1, None, None]), []
        for filters in (8, 16):
            skips.append((block(x, filters), filters))
            x = plo.ops.pool2d(skips[-1][0], ksize=2, strides=2)
        x = block(x, 32)
        for skip, filters in reversed(skips):
            x = block(plo.ops.concat([plo.ops.resize(x, like=skip), skip], axis=1), filters)
        logits = plo.layers.conv2d(x, CLASSES, 1)
        plo.ops.arg_max(logits, axis=1, name="classes")
        label = plo.data("label", [None, 1, None, None], "int64")
        loss = plo.ops.mean(plo.ops.softmax_with_cross_entropy(logits, label, axis=1), name="loss")
        plo.optimizer.Adam(plo.data("rate", [1])).minimize(loss)
    return main, startup


def draw(rows: dict[str, NDArray[Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for axes, (title, pictures) in zip(figure.subplots(3, 6), rows.items(), strict=True):
        axes[0].set_ylabel(title)
        style = {"cmap": "gray"} if title == "input" else {"vmin": 0, "vmax": CLASSES - 1}
        for one, picture in zip(axes, pictures, strict=False):
            one.imshow(picture, **style)
            one.set(xticks=[], yticks=[])
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="train on the first GPU")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--output", type=Path, default=Path("output"), help="the picture's folder")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        executor = plo.Executor(plo.CUDAPlace(0) if arguments.gpu else plo.CPUPlace())
    except RuntimeError as error:
        parser.error(str(error))

    (program, startup), random = build(1), np.random.default_rng(0)
    executor.run(startup)
    with tqdm(range(arguments.steps), unit="step") as bar:
        for step in bar:
            rate = [0.01 * (1 - step / arguments.steps)]
            (loss,) = executor.run(program, {**scenes(random, BATCH, 36), "rate": rate}, ["loss"])
            bar.set_postfix(loss=f"{loss:.3f}", refresh=False)

    test = scenes(random, 64, 63)
    (found,) = executor.run(program.clone(for_test=True), {"image": test["image"]}, ["classes"])
    truth = test["label"][:, 0]
    overlaps = [
        np.sum((found == kind) & (truth == kind)) / np.sum((found == kind) | (truth == kind))
        for kind in range(1, CLASSES)
    ]
    print(f"intersection over union on 64 new and larger images: {np.mean(overlaps):.1%}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    rows = {"input": test["image"][:, 0], "truth": truth, "prediction": found}
    draw(rows, arguments.output / "unet.png")
    print(f"wrote unet.png to {arguments.output}")


if __name__ == "__main__":
    main()
