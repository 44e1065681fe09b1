"""Pools a photograph and a volume, forward and backward, and draws the result."""

import argparse
import time
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageOps

import paddle_lite_ops as plo

Array = NDArray[Any]


def load_photograph(path: Path) -> Array:
    """[1, 3, height, width], in channels-last memory as image files have it."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):  # Over 8 bits of grey, which RGB would clip.
            grey = np.asarray(image, np.float32)
            pixels = np.stack([grey / (grey.max() or 1)] * 3, axis=-1)
        else:
            pixels = np.asarray(image.convert("RGB"), np.float32) / 255
    return pixels[None].transpose(0, 3, 1, 2)


def make_volume() -> Array:
    """Ripples inside a ball, [1, 1, 96, 96, 96]."""
    z, y, x = np.meshgrid(*[np.linspace(-1, 1, 96, dtype=np.float32)] * 3, indexing="ij")
    ripples = 0.6 + 0.4 * np.sin(14 * x) * np.sin(11 * y + 3 * x) * np.cos(9 * z)
    return np.asarray(ripples * (x * x + y * y + z * z < 0.9))[None, None]


def pool(title: str, array: Array, place: plo.CPUPlace | plo.CUDAPlace) -> list[Array]:
    """The input, the output and the gradient of the output's mean."""
    main = plo.Program()
    with plo.program_guard(main):
        x = plo.data("x", [None, array.shape[1], *[None] * (array.ndim - 2)], "float32")
        op = plo.ops.max_pool2d_with_index if array.ndim == 4 else plo.ops.max_pool3d_with_index
        out, _ = op(x, ksize=5, strides=4, paddings=2, name="out")
        (dx,) = plo.gradients([plo.ops.mean(out, name="loss")], [x])
    print(f"\n{title}, {list(array.shape)}, on {place}\n\n{main}\n")

    executor, results = plo.Executor(place), []
    for _ in range(3):  # The first run plans.
        start = time.perf_counter()
        results = executor.run(main, {x: array}, [out, dx])
        seconds = time.perf_counter() - start
    # The trace is private to the package; PLO_VERBOSE=1 is the public way to see the kernels.
    with plo._core.Trace() as trace:
        executor.run(main, {x: array}, [out, dx])
    for step in trace.entries:
        print(f"  {step.op:<28}{step.kernel:<18}{step.seconds * 1e6:8.0f} µs")
    print(f"  {'the run, from and to NumPy':<46}{seconds * 1e6:8.0f} µs")
    return [array, *results]


def draw(photograph: list[Array], volume: list[Array], path: Path) -> None:
    figure = Figure(figsize=(12, 8.5), layout="constrained")
    top, bottom = figure.subplots(2, 3)
    titles = ["input", "output", "gradient"]
    for axes, array, title in zip(top, photograph, titles, strict=True):
        pixels = array[0].transpose(1, 2, 0)
        axes.imshow((pixels > 0).astype(float) if title == "gradient" else pixels.clip(0, 1))
        axes.set_title(f"Photograph: {title}")
    for axes, array, title in zip(bottom, volume, titles, strict=True):
        middle = array.shape[2] // 2
        reach = 0 if title == "output" else 2  # The slices under one window.
        axes.imshow(array[0, 0, middle - reach : middle + reach + 1].max(axis=0), cmap="magma")
        axes.set_title(f"Volume, middle slices: {title}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    sample = Path(matplotlib.get_data_path()) / "sample_data" / "grace_hopper.jpg"
    parser.add_argument(
        "image", nargs="?", type=Path, default=sample, help="by default, Matplotlib's sample"
    )
    parser.add_argument("--output", type=Path, default=Path("output/demo.png"))
    arguments = parser.parse_args()
    try:
        photograph = load_photograph(arguments.image)
    except (OSError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read the image: {error}")
    try:
        place = plo.Executor(plo.CUDAPlace(0)).place
    except RuntimeError as error:
        print(f"Using the CPU ({error})")
        place = plo.CPUPlace()
    results = pool("A photograph", photograph, place), pool("A volume", make_volume(), place)
    try:
        draw(*results, arguments.output)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write the picture: {error}")
    print(f"\nWrote {arguments.output}")


if __name__ == "__main__":
    main()
