"""Times a mixed-precision ResNet-18 step as a Program, beside PyTorch's. See docs/training.md."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from report import Row, executor_on, make_parser, publish, set_up, table
from torchvision import models

import paddle_lite_ops as plo
from paddle_lite_ops import layers, ops

RATE, MOMENTUM = 1e-3, 0.9
Step = Callable[[], Any]


def resnet18(x: Any) -> Any:
    """The logits. The parameters have torchvision's names and shapes."""

    def conv_norm(x: Any, filters: int, ksize: int, stride: int, conv: str, norm: str) -> Any:
        x = layers.conv2d(
            x, filters, ksize, strides=stride, paddings=ksize // 2, bias=False, name=conv
        )
        return layers.batch_norm(x, name=norm)

    x = ops.pool2d(ops.relu(conv_norm(x, 64, 7, 2, "conv1", "bn1")), ksize=3, strides=2, paddings=1)
    for stage, filters in enumerate([64, 128, 256, 512], 1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = ops.relu(conv_norm(x, filters, 3, stride, f"{name}.conv1", f"{name}.bn1"))
            if stride == 2:
                x = conv_norm(x, filters, 1, 2, f"{name}.downsample.0", f"{name}.downsample.1")
            x = ops.relu(conv_norm(y, filters, 3, 1, f"{name}.conv2", f"{name}.bn2") + x)
    x = ops.pool2d(x, pooling_type="avg", global_pooling=True)
    return layers.fc(x, 1000, transpose_Y=True, name="fc")


def program_step(model: Any, image: Any, label: Any) -> Step:
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        logits = resnet18(plo.data("image", [None, 3, 224, 224]))
        loss = ops.mean(ops.softmax_with_cross_entropy(logits, plo.data("label", [None], "int64")))
    main = plo.fuse_norms(plo.mixed_precision(main), [loss])
    with plo.program_guard(main, startup):
        plo.optimizer.Momentum(RATE, MOMENTUM).minimize(loss)
    executor = executor_on(image.device.type)
    executor.run(startup, scope=scope)
    scope.update({name: value.detach().cpu().numpy() for name, value in model.named_parameters()})
    feed = {"image": image, "label": label}
    return lambda: executor.run(main, feed, [loss], scope, return_numpy=False)[0]


def pytorch_step(model: Any, image: Any, label: Any) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)

    def step() -> Any:
        optimizer.zero_grad()
        with torch.autocast(image.device.type, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(image), label)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def take(step: Step, count: int) -> tuple[float, float]:
    """The seconds of a step, and the last loss, which waits for them all."""
    start = time.perf_counter()
    for _ in range(count):
        loss = step()
    value = float(torch.from_dlpack(loss))
    return (time.perf_counter() - start) / count, value


def measure(batch: int, arguments: Any) -> Row:
    def model() -> Any:
        torch.manual_seed(0)
        return models.resnet18().to(arguments.device, memory_format=torch.channels_last)

    image = torch.randn(batch, 224, 224, 3, device=arguments.device).movedim(-1, 1)
    label = torch.randint(1000, [batch], device=arguments.device)
    steps = {"Program": program_step(model(), image, label)}
    steps["Eager"] = pytorch_step(model(), image, label)
    if batch in arguments.compiled:
        steps["Compiled"] = pytorch_step(torch.compile(model(), dynamic=False), image, label)
    losses = {who: take(step, 4)[1] for who, step in steps.items()}
    if not abs(losses["Program"] / losses["Eager"] - 1) < 0.03:
        raise AssertionError(f"the fourth steps' losses differ: {losses}")
    rounds = [[take(step, arguments.steps)[0] for step in steps.values()] for _ in range(5)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {"batch": batch} | dict(zip(steps, medians, strict=True))


def main() -> None:
    parser = make_parser("training", __doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[8, 256])
    parser.add_argument(
        "--compiled", type=int, nargs="*", default=[256], help="the batches for torch.compile"
    )
    parser.add_argument("--steps", type=int, default=10, help="in each of five rounds")
    arguments = parser.parse_args()
    hardware = set_up(parser, arguments)
    rows = [measure(batch, arguments) for batch in arguments.batch]
    lines = [
        [str(row["batch"]), f"{row['Program'] * 1e3:.2f}"]
        + [
            f"{row[who] / row['Program']:.2f}" if who in row else ""
            for who in ("Eager", "Compiled")
        ]
        for row in rows
    ]
    head = ["Batch", "Program, ms", "Speed over PyTorch eager", "Over compiled"]
    publish(arguments.output, f"training-{arguments.device}", hardware, table(head, lines), rows)


if __name__ == "__main__":
    main()
