"""Draws how each system's usual call enlarges and shrinks the same picture."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import paddle_lite_ops as plo
from paddle_lite_ops import conventions as c


def calls(method: str, n: int) -> dict[str, dict[str, Any]]:
    """To n x n, with each system's defaults. Only TensorFlow's have their channels last."""
    first, onnx_mode = {"data_format": "NCHW"}, method.removeprefix("bi")
    old_name = f"resize_{method.replace('nearest', 'nearest_neighbor')}"
    return {
        "PyTorch": c.pytorch("interpolate", size=n, mode=method),
        "Paddle 1.8": c.paddle(f"{method}_interp", out_h=n, out_w=n),
        "ONNX": c.onnx("Resize", sizes=[1, 1, n, n], mode=onnx_mode),
        "TensorFlow 1": c.tensorflow(old_name, size=n) | first,
        "TensorFlow 2": c.tensorflow("resize", size=n, method=method) | first,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output"), help="the picture's folder")
    folder = parser.parse_args().output
    small = np.array(
        [[0.9, 0.1, 0.1, 0.5], [0.1, 0.9, 0.5, 0.1], [0.1, 0.1, 0.9, 0.1], [0.5, 0.1, 0.1, 0.9]],
        np.float32,
    )
    rings = 0.5 + 0.4 * np.cos(np.sum((np.indices((96, 96)) - 47.5) ** 2, 0) / 60)
    shrinking = calls("bilinear", 24)
    smooth = c.pytorch("interpolate", size=24, mode="bilinear", antialias=True)
    rows: list[tuple[str, Any, dict[str, dict[str, Any]]]] = [
        *((f"{m}, 4 to 10", small, calls(m, 10)) for m in ("nearest", "bilinear", "bicubic")),
        ("bilinear, 96 to 24", rings, shrinking | {"antialias=True": smooth}),
    ]
    figure = Figure(figsize=(10, 6.3), layout="constrained")
    for axes, (title, picture, systems) in zip(figure.subplots(4, 7), rows, strict=True):
        results = {
            name: plo.ops.resize(picture[None, None], **a)[0, 0] for name, a in systems.items()
        }
        for one, (name, result) in zip(axes, {"Input": picture, **results}.items(), strict=False):
            one.imshow(result, cmap="magma", vmin=0, vmax=1, interpolation="nearest")
            one.set(xticks=[], yticks=[])
            one.set_title(name, fontsize=10)
        axes[0].set_ylabel(title)
        axes[-1].set_visible(len(results) == 6)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "resizes.png", dpi=90)
    print(f"wrote resizes.png to {folder}")


if __name__ == "__main__":
    main()
