"""Times ResNet-18 beside PyTorch, and the framework's own costs. See docs/performance.md."""

import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from report import Row, executor_on, make_parser, publish, set_up, table
from safetensors.numpy import load_file
from timing import time_interleaved

import paddle_lite_ops as plo

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/resnet18.py"))


def resnet18_in_pytorch(x: Any, weights: dict[str, Any]) -> Any:
    """By functions, which spares PyTorch the cost of its modules."""
    functional = torch.nn.functional

    def conv_norm(x: Any, stride: int, conv: str, norm: str) -> Any:
        filter = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filter, None, stride, filter.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(conv_norm(x, 2, "conv1", "bn1").relu_(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in weights
        y = conv_norm(x, 1 + shrinks, f"{name}.conv1", f"{name}.bn1").relu_()
        y = conv_norm(y, 1, f"{name}.conv2", f"{name}.bn2")
        if shrinks:
            x = conv_norm(x, 2, f"{name}.downsample.0", f"{name}.downsample.1")
        x = y.add_(x).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def resnet18(device: str, path: Path) -> Row:
    weights, program, scope = load_file(path), EXAMPLE["build"](), plo.Scope()
    scope.update(weights)
    tensors = {name: torch.from_numpy(value).to(device) for name, value in weights.items()}
    image, executor = torch.from_numpy(EXAMPLE["read_image"](None)).to(device), executor_on(device)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def theirs() -> Any:
        return resnet18_in_pytorch(image, tensors).cpu().numpy()

    def ours() -> Any:
        return executor.run(program, {"image": image}, ["fc"], scope)[0]

    fused_program, fused_scope = plo.for_inference(program, ["fc"], scope)

    def fused() -> Any:
        return executor.run(fused_program, {"image": image}, ["fc"], fused_scope)[0]

    difference = max(float(np.abs(run() - theirs()).max()) for run in (ours, fused))
    if not difference < 1e-3:
        raise AssertionError(f"the logits are {difference} from PyTorch's")
    runs = {"ours": ours, "fused": fused, "torch": theirs}
    return {"difference": difference} | time_interleaved(runs, 60)


def chain(count: int) -> tuple[plo.Program, plo.Variable]:
    """That many tiny ops, and their gradient."""
    program = plo.Program()
    with plo.program_guard(program):
        y = x = plo.data("x", [None, 4])
        for _ in range(count):
            y = plo.ops.relu(y)
        plo.gradients(y, x)
    return program, y


def median_time(run: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


def framework_costs() -> Row:
    (program, y), executor, feed = chain(1000), plo.Executor(), {"x": np.ones((1, 4), "float32")}
    return {
        "per_op": median_time(lambda: executor.run(program, feed, y), 200) / 1000,
        "build_1000": median_time(lambda: chain(1000), 9),
        "build_10000": median_time(lambda: chain(10000), 9),
    }


def main() -> None:
    parser = make_parser("network", __doc__)
    parser.add_argument(
        "--weights", type=Path, help=f"a copy of {EXAMPLE['MODEL']}'s model.safetensors"
    )
    arguments = parser.parse_args()
    hardware = set_up(parser, arguments)
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    row = resnet18(arguments.device, arguments.weights or EXAMPLE["download_weights"]())
    row |= framework_costs()
    lines = [
        ["ResNet-18 at batch 1", f"{row['ours'] * 1e3:.2f} ms"],
        ["The same after `for_inference`", f"{row['fused'] * 1e3:.2f} ms"],
        ["The same in PyTorch", f"{row['torch'] * 1e3:.2f} ms"],
        ["Largest difference of the logits", f"{row['difference']:.1e}"],
        ["A chain of 1,000 tiny CPU ops, per op", f"{row['per_op'] * 1e6:.2f} µs"],
        ["Building 1,000 ops and their gradient", f"{row['build_1000'] * 1e3:.0f} ms"],
        ["Building 10,000", f"{row['build_10000'] * 1e3:.0f} ms"],
    ]
    publish(
        arguments.output,
        f"network-{arguments.device}",
        hardware,
        table(["Measure", "Result"], lines),
        row,
    )


if __name__ == "__main__":
    main()
