"""Times how CPU pooling's cost grows with the window and the batch. See docs/performance.md."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from report import make_parser, publish, set_up, table
from timing import time_interleaved

import paddle_lite_ops as plo


def pooling(op: str, shape: tuple[int, ...], **attrs: Any) -> Callable[[], object]:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    return partial(getattr(plo.ops, op), x, **attrs)


def main() -> None:
    parser = make_parser("scaling", __doc__)
    parser.set_defaults(device="cpu")
    arguments = parser.parse_args()
    if arguments.device != "cpu":
        parser.error("this measures the CPU")
    hardware, rows = set_up(parser, arguments), {}
    for op in ("pool2d", "max_pool2d_with_index"):
        for layout, shape in (("NCHW", (1, 16, 480, 640)), ("NHWC", (1, 480, 640, 16))):
            runs = {
                k: pooling(op, shape, ksize=k, paddings=k // 2, data_format=layout) for k in (5, 31)
            }
            rows[f"{op}, 16 planes of 480x640, {layout}: a window of 5x5, then 31x31"] = (
                time_interleaved(runs)
            )
    for layout, sample in (("NCHW", (64, 112, 112)), ("NHWC", (112, 112, 64))):
        attrs = {"ksize": 3, "strides": 2, "paddings": 1, "data_format": layout}
        runs = {
            batch: pooling("max_pool2d_with_index", (batch, *sample), **attrs)
            for batch in (48, 480)
        }
        rows[f"resnet_stem with indices, {layout}: a batch of 48 (154 MB), then 480"] = (
            time_interleaved(runs)
        )
    lines = [
        [name, f"{small * 1e3:.1f} ms", f"{large * 1e3:.1f} ms", f"{large / small:.2f}"]
        for name, times in rows.items()
        for small, large in [tuple(times.values())]
    ]
    publish(
        arguments.output,
        "scaling",
        hardware,
        table(["Case", "Small", "Large", "Ratio"], lines),
        rows,
    )


if __name__ == "__main__":
    main()
