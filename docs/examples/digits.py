"""Trains a small conv-and-pool network on scikit-learn's 8x8 digits, and saves it."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from tqdm import tqdm

import paddle_lite_ops as plo

BATCH = 32


def build(seed: int) -> tuple[plo.Program, plo.Program]:
    main, startup = plo.Program(), plo.Program()
    main.random_seed = seed
    with plo.program_guard(main, startup):
        x = plo.data("image", [None, 1, 8, 8])
        for filters in (32, 64):
            x = plo.layers.conv2d(x, filters, 3, paddings=1, bias=False)
            x = plo.ops.relu(plo.layers.batch_norm(x))
            x = plo.ops.pool2d(x, ksize=2, strides=2)
        logits = plo.layers.fc(x, 10)
        plo.ops.arg_max(logits, name="digit")
        losses = plo.ops.softmax_with_cross_entropy(logits, plo.data("label", [None], "int64"))
        loss = plo.ops.mean(losses, name="loss")
        plo.optimizer.Adam(plo.data("rate", [1]), weight_decay=1e-4).minimize(loss)
    return main, startup


def split() -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    """A quarter of the images are held out."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    train, test = (
        {"image": digits.images[part, None] / 16, "label": digits.target[part]}
        for part in np.split(order, [len(order) * 3 // 4])
    )
    return train, test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="train on the first GPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--output", type=Path, default=Path("output"), help="the results' folder")
    arguments = parser.parse_args()
    if arguments.epochs < 1 or arguments.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")
    try:
        executor = plo.Executor(plo.CUDAPlace(0) if arguments.gpu else plo.CPUPlace())
    except RuntimeError as error:
        parser.error(str(error))

    program, startup = build(arguments.seed)
    train, test = split()
    executor.run(startup)
    random, count = np.random.default_rng(arguments.seed), len(train["label"])
    batches = [
        batch
        for _ in range(arguments.epochs)
        for batch in np.array_split(random.permutation(count), count // BATCH)
    ]
    losses = []
    with tqdm(batches, unit="step") as bar:
        for step, batch in enumerate(bar):
            feed = {name: values[batch] for name, values in train.items()}
            rate = [0.003 * (1 - step / len(batches))]
            losses += executor.run(program, {**feed, "rate": rate}, ["loss"])
            bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)

    inference = program.clone(for_test=True)
    (predicted,) = executor.run(inference, {"image": test["image"]}, ["digit"])
    print(
        f"accuracy on {len(predicted)} held-out images: {np.mean(predicted == test['label']):.1%}"
    )

    arguments.output.mkdir(parents=True, exist_ok=True)
    plo.save(inference, arguments.output / "digits.safetensors", ["digit"])
    figure = Figure(figsize=(7, 4), layout="constrained")
    figure.add_subplot(xlabel="step", ylabel="training loss", yscale="log").plot(losses)
    figure.savefig(arguments.output / "digits-loss.png")
    print(f"wrote digits.safetensors and digits-loss.png to {arguments.output}")


if __name__ == "__main__":
    main()
