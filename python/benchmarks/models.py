"""Times whole models with and without `accelerate`. See docs/performance-norms.md."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from models_report import chart, kinds_table, speed_table
from report import Row, make_parser, publish, set_up, with_progress
from torch import nn
from torchvision import models

from paddle_lite_ops.torch import accelerate


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, rank: int, norm: Callable[[int], Any], widths: list[int]) -> None:
        super().__init__()
        conv = getattr(nn, f"Conv{rank}d")

        def level(before: int, after: int) -> Any:
            layers = []
            for channels in (before, after):
                layers.append(conv(channels, after, 3, padding=1, bias=False))
                layers += [norm(after), nn.LeakyReLU(inplace=True)]
            return nn.Sequential(*layers)

        self.encoder = nn.ModuleList(level(a, b) for a, b in pairwise([8, *widths]))
        self.decoder = nn.ModuleList(level(a + b, b) for a, b in pairwise(widths[::-1]))
        self.halve = getattr(nn, f"MaxPool{rank}d")(2)
        self.double_ = nn.Upsample(scale_factor=2, mode="bilinear" if rank == 2 else "trilinear")
        self.head = conv(widths[0], 8, 1)

    def forward(self, x: Any) -> Any:
        seen: list[Any] = []
        for level in self.encoder:
            x = level(self.halve(x) if seen else x)
            seen.append(x)
        for level, skip in zip(self.decoder, seen[-2::-1], strict=True):
            x = level(torch.cat([self.double_(x), skip], 1))
        return self.head(x)


_PHOTO = 3, 224, 224
# Each with its batch on a GPU.
MODELS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "resnet18": (models.resnet18, (256, *_PHOTO)),
    "resnet50": (models.resnet50, (128, *_PHOTO)),
    "googlenet": (partial(models.googlenet, aux_logits=False, init_weights=False), (256, *_PHOTO)),
    "vgg11_bn": (partial(models.vgg11_bn, init_weights=False), (128, *_PHOTO)),
    "densenet121": (models.densenet121, (128, *_PHOTO)),
    "efficientnet_b0": (partial(timm.create_model, "efficientnet_b0"), (256, *_PHOTO)),
    "poolformer_s12": (partial(timm.create_model, "poolformer_s12"), (128, *_PHOTO)),
    "deeplabv3": (
        partial(models.segmentation.deeplabv3_resnet50, weights_backbone=None),
        (16, 3, 513, 513),
    ),
    "unet2d": (partial(UNet, 2, nn.BatchNorm2d, [64, 128, 256, 512]), (16, 8, 256, 256)),
    "unet3d": (
        partial(UNet, 3, partial(nn.InstanceNorm3d, affine=True), [32, 64, 128, 256]),
        (2, 8, 128, 128, 128),
    ),
}


def shape_on_cpu(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """DeepLabV3 normalizes a pooled pixel, so it needs two images."""
    if shape[1:] == _PHOTO:
        return 8, *_PHOTO
    return 1 + (name == "deeplabv3"), shape[1], *((size + 1) // 2 for size in shape[2:])


def seconds_of(model: Any, optimizer: Any, x: Any, steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        with (
            torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda),
            torch.set_grad_enabled(model.training),
        ):
            out = model(x)
            loss = (out["out"] if isinstance(out, dict) else out).float().square().mean()
        if model.training:
            loss.backward()
            optimizer.step()
    if not loss.isfinite():
        raise AssertionError(f"the loss is {loss}")
    optimizer.zero_grad()
    return (time.perf_counter() - start) / steps


def stepper(name: str, who: str, arguments: Any) -> Callable[[int], float]:
    """It takes so many steps, and gives the seconds of one."""
    make, shape = MODELS[name]
    order = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    torch.manual_seed(0)
    with torch.device(arguments.device):
        model = make().to(memory_format=order).train(not arguments.infer)
        x = torch.randn(shape if arguments.device == "cuda" else shape_on_cpu(name, shape))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    model = accelerate(model) if who == "ours" else model
    model = torch.compile(model, dynamic=False) if arguments.compiled else model
    return partial(seconds_of, model, optimizer, x.to(memory_format=order))


def peak_bytes(run: Callable[[int], float]) -> int:
    torch.cuda.reset_peak_memory_stats()
    run(1)
    return int(torch.cuda.max_memory_allocated())


def seconds_by_kernel(run: Callable[[int], float]) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run(1)
    return {event.key: event.device_time_total / 1e6 for event in profile.key_averages()}


def in_turns(runs: list[Callable[[int], float]], steps: int) -> list[list[float]]:
    """Seven rounds, or ten seconds of them where the gain is small enough to be lost in noise."""
    rounds, end = list[list[float]](), time.perf_counter() + 10
    while len(rounds) < 7 or (
        time.perf_counter() < end and statistics.median(a / b for a, b in rounds) < 1.1
    ):
        rounds.append([run(steps) for run in runs])
    return rounds


def measure(name: str, arguments: Any) -> Row:
    runs = {who: stepper(name, who, arguments) for who in ("pytorch", "ours")}
    on_gpu = arguments.device == "cuda"
    row: Row = {"model": name}
    for who, run in runs.items():
        run(2)
        if on_gpu:
            row[f"{who}_bytes"] = peak_bytes(run)
    rounds = in_turns(list(runs.values()), 3 if on_gpu else 1)
    if arguments.kinds:
        row["kernels"] = seconds_by_kernel(runs["ours"])
    torch._dynamo.reset()
    return row | dict(zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def draw(folder: Path, hardware: str) -> None:
    """The training steps of this run, and those of an earlier one in PyTorch's other mode."""
    files = {"eager": folder / "models.json", "compiled": folder / "models-compiled.json"}
    runs = {mode: json.loads(file.read_text()) for mode, file in files.items() if file.exists()}
    modes = {mode: run["seconds"] for mode, run in runs.items() if run["hardware"] == hardware}
    chart(modes, folder / "models.png", f"A training step after accelerate, on {hardware}")


def main() -> None:
    parser = make_parser("models", __doc__)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--infer", action="store_true", help="evaluate, and do not train")
    parser.add_argument("--compiled", action="store_true", help="both under torch.compile")
    parser.add_argument(
        "--kinds",
        action="store_true",
        help="give the accelerated step's time by kind of GPU kernel, and not its speed",
    )
    arguments = parser.parse_args()
    if arguments.kinds and arguments.device != "cuda":
        parser.error("--kinds needs a GPU")
    hardware = set_up(parser, arguments)
    rows = [measure(name, arguments) for name in with_progress(arguments.model)]
    name = "-".join(["models", *(w for w in ("infer", "compiled", "kinds") if vars(arguments)[w])])
    # The profiler slows every later launch.
    report = kinds_table(rows) if arguments.kinds else speed_table(rows)
    publish(arguments.output, name, hardware, report, rows)
    if not (arguments.kinds or arguments.infer):
        draw(arguments.output, hardware)


if __name__ == "__main__":
    main()
