"""Times ResNet-18 on one image, where the host's work shows most. See docs/performance-norms.md."""

import copy
import statistics
import time
from typing import Any

import torch
from report import Row, make_parser, publish, set_up, table
from torchvision.models import resnet18

from paddle_lite_ops.torch import accelerate

_ROUNDS, _WARM_UP = {"cpu": 200, "cuda": 600}, 5


def seconds_of(model: Any, x: Any) -> float:
    model.zero_grad()
    start = time.perf_counter()
    with torch.set_grad_enabled(model.training):
        out = model(x).sum()
    if model.training:
        out.backward()
    if x.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(device: str, trains: bool) -> Row:
    plain = resnet18().to(device).train(trains)
    models, x = (plain, accelerate(copy.deepcopy(plain))), torch.randn(1, 3, 224, 224).to(device)
    rounds = [[seconds_of(each, x) for each in models] for _ in range(_WARM_UP + _ROUNDS[device])]
    # The host's speed drifts by more than the models differ, so each round has its own ratio.
    pairs = [(theirs, theirs / ours) for theirs, ours in rounds[_WARM_UP:]]
    theirs, speed = map(statistics.median, zip(*pairs, strict=True))
    return {"trains": trains, "pytorch": theirs, "speed": speed}


def main() -> None:
    parser = make_parser("one_image", __doc__)
    arguments = parser.parse_args()
    hardware = set_up(parser, arguments)
    rows = [measure(arguments.device, trains) for trains in (False, True)]
    cells = [f"{row['pytorch'] * 1e3:.2f}, {row['speed']:.3f}x" for row in rows]
    report = table(["Inference", "Forward and back"], [cells])
    publish(arguments.output, f"one-image-{arguments.device}", hardware, report, rows)


if __name__ == "__main__":
    main()
