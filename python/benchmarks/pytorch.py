"""Times torchvision's networks, a 3-D U-Net and tiny calls with and without the PyTorch bridge.

See docs/pytorch.md.
"""

import multiprocessing
import statistics
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import torch
import torchvision
from report import Row, make_parser, publish, set_up, table
from torch.nn import functional as theirs
from unet3d import UNet3d, training_step

import paddle_lite_ops as plo
from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch import functional as ours

# A network's options, a sample's shape, and the batch on the GPU and on the CPU.
NETWORKS: dict[str, tuple[dict[str, Any], tuple[int, ...], int, int]] = {
    "googlenet": ({"aux_logits": False, "init_weights": False}, (3, 224, 224), 256, 8),
    "s3d": ({}, (3, 16, 224, 224), 32, 1),
    "convnext_tiny": ({}, (3, 224, 224), 128, 8),
    "mobilenet_v2": ({}, (3, 224, 224), 256, 8),
}
LIBRARIES = ("torch", "ours")
ROUNDS = 7

Step = Callable[[], Any]
_steps: dict[bool, Step] = {}  # In a worker: its network's, by whether it is compiled.


def channels_last(shape: tuple[int, ...]) -> Any:
    return torch.channels_last if len(shape) == 3 else torch.channels_last_3d


def make_step(network: str, library: str, device: str, compiled: bool) -> Step:
    """A training step that gives its loss on the GPU; inference that gives the logits on the CPU."""
    options, shape, gpu_batch, cpu_batch = NETWORKS[network]
    torch.manual_seed(0)
    model = torchvision.models.get_model(network, **options).to(device)
    for weight in model.parameters():
        if weight.ndim > 2:  # With torchvision's own, an untrained network's signal dies out.
            torch.nn.init.kaiming_normal_(weight)
    model = accelerate(model, strict=True) if library == "ours" else model
    x = torch.randn(gpu_batch if device == "cuda" else cpu_batch, *shape, device=device)
    run = torch.compile(model, fullgraph=True) if compiled else model
    if device == "cpu":
        model.eval()
        infer: Step = torch.no_grad()(lambda: run(x))
        return infer
    model.to(memory_format=channels_last(shape))
    x, labels = x.to(memory_format=channels_last(shape)), torch.arange(len(x), device=device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def train() -> Any:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = theirs.cross_entropy(run(x), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return train


def warm_up(network: str, library: str, device: str, threads: int, compiled: bool) -> Row:
    """Gives the first and the third step's results, and the third's peak memory on a GPU."""
    torch.set_num_threads(threads)
    held = torch.cuda.memory_allocated() if device == "cuda" else 0
    step = _steps[compiled] = make_step(network, library, device, compiled)
    first, _ = step(), step()
    if device == "cpu":
        return {"first": first.flatten().tolist()}
    torch.cuda.reset_peak_memory_stats()
    third = step().item()
    peak = torch.cuda.max_memory_allocated() - held
    torch.cuda.empty_cache()
    return {"first": [first.item()], "third": third, "peak": peak}


def by_the_clock(step: Step, count: int = 4) -> float:
    """The time of one of several steps in a row, after one that is not timed."""

    def when_idle() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    step()
    start = when_idle()
    for _ in range(count):
        step()
    return (when_idle() - start) / count


def time_step(compiled: bool, count: int) -> float:
    return by_the_clock(_steps[compiled], count)


def release_memory() -> None:
    torch.cuda.empty_cache()


def measure_networks(names: list[str], device: str, threads: int, modes: list[bool]) -> list[Row]:
    """Each has a process of its own, so that they compile side by side. They are timed in turn."""
    spawn = multiprocessing.get_context("spawn")
    workers = {(name, lib): ProcessPoolExecutor(1, spawn) for name in names for lib in LIBRARIES}
    warming = {
        (*key, compiled): worker.submit(warm_up, *key, device, threads, compiled)
        for compiled in modes
        for key, worker in workers.items()
    }
    results, rows = {key: future.result() for key, future in warming.items()}, []
    for name in names:
        for compiled in modes:
            row: Row = {library: results[name, library, compiled] for library in LIBRARIES}
            expected, actual = (torch.tensor(row[lib].pop("first")) for lib in LIBRARIES)
            difference = float((actual - expected).abs().max() / expected.abs().max())
            times: dict[str, list[float]] = {library: [] for library in LIBRARIES}
            for library in LIBRARIES * ROUNDS:
                count = 4 if device == "cuda" else 1
                times[library].append(
                    workers[name, library].submit(time_step, compiled, count).result()
                )
            for library in LIBRARIES:
                row[library]["seconds"] = statistics.median(times[library])
                workers[name, library].submit(release_memory).result()
            rows.append(row | {"network": name, "compiled": compiled, "difference": difference})
    for worker in workers.values():
        worker.shutdown(wait=False)
    return rows


def networks_table(rows: list[Row], device: str) -> str:
    header = ["Network", "Batch", "Mode", "PyTorch", "Accelerated", "Speed-up", "Difference"]
    lines = []
    for row in rows:
        before, after = (row[library] for library in LIBRARIES)
        line = [
            row["network"],
            str(NETWORKS[row["network"]][2 if device == "cuda" else 3]),
            "compiled" if row["compiled"] else "eager",
            *(f"{each['seconds'] * 1e3:.1f} ms" for each in (before, after)),
            f"{before['seconds'] / after['seconds']:.2f}x",
            f"{row['difference']:.0e}",
        ]
        if device == "cuda":
            line.append(f"{before['third']:.4f}, {after['third']:.4f}")
            line.append(f"{before['peak'] / 2**30:.2f}, {after['peak'] / 2**30:.2f} GiB")
        lines.append(line)
    return table(header + ["Third loss", "Peak memory"] * (device == "cuda"), lines)


def train_unet(library: str, device: str, deterministic: bool) -> tuple[Step, Any]:
    """The step, and the weights after five of them."""
    torch.use_deterministic_algorithms(deterministic)
    torch.manual_seed(0)
    model = UNet3d(32 if device == "cuda" else 8).to(device, memory_format=torch.channels_last_3d)
    shape = (4, 1, 96, 96, 96) if device == "cuda" else (2, 1, 32, 32, 32)
    model = accelerate(model, strict=True) if library == "ours" else model
    step = training_step(model, torch.randn(shape, device=device))
    for _ in range(5):
        step()
    return step, torch.cat([weight.detach().flatten() for weight in model.parameters()])


def measure_unet(device: str) -> list[Row]:
    rows = []
    for deterministic in (False, True):
        for library in LIBRARIES:
            row: Row = {"library": library, "deterministic": deterministic}
            try:
                (_, first), (step, second) = (
                    train_unet(library, device, deterministic) for _ in "12"
                )
            except RuntimeError as error:
                if library == "ours" or "deterministic" not in str(error):
                    raise
                row["refused"] = str(error).split()[0]
            else:
                row["same_bits"] = torch.equal(first, second)
                row["seconds"] = statistics.median(by_the_clock(step) for _ in range(3))
            rows.append(row)
    torch.use_deterministic_algorithms(False)
    return rows


def unet_table(rows: list[Row]) -> str:
    lines = [
        [
            "Accelerated" if row["library"] == "ours" else "PyTorch",
            "on" if row["deterministic"] else "off",
            *(
                [f"refuses `{row['refused']}`", ""]
                if "refused" in row
                else [f"{row['seconds'] * 1e3:.1f} ms", "yes" if row["same_bits"] else "no"]
            ),
        ]
        for row in rows
    ]
    return table(["3-D U-Net", "Deterministic mode", "Step", "Same bits twice"], lines)


def measure_calls() -> list[Row]:
    """The least of many short runs, taken in turn."""
    rows, windows = [], [(2, 2, 0), ((3, 3), (2, 2), (1, 1))]
    for shape, (size, stride, padding) in product([(1, 1, 4, 4), (1, 2, 8, 8)], windows):
        x = torch.randn(shape)
        array, leaf = x.numpy(), x.clone().requires_grad_()
        calls = {
            "torch": "theirs.max_pool2d(x, size, stride, padding)",
            "functional": "ours.max_pool2d(x, size, stride, padding)",
            "numpy": "pool2d(array, ksize=size, strides=stride, paddings=padding)",
            "torch, recorded": "theirs.max_pool2d(leaf, size, stride, padding)",
            "functional, recorded": "ours.max_pool2d(leaf, size, stride, padding)",
        }
        names = {"theirs": theirs, "ours": ours, "pool2d": plo.ops.pool2d, "x": x, "array": array}
        names |= {"leaf": leaf, "size": size, "stride": stride, "padding": padding}
        timers = {key: timeit.Timer(call, globals=names) for key, call in calls.items()}
        rounds = [
            {key: timer.timeit(500) / 500 for key, timer in timers.items()} for _ in range(60)
        ]
        least = {key: min(times[key] for times in rounds) for key in calls}
        rows.append({"shape": shape, "window": f"{size}, {stride}, {padding}"} | least)
    return rows


def calls_table(rows: list[Row]) -> str:
    def cell(row: Row, key: str, baseline: str | None = None) -> str:
        ratio = "" if baseline is None else f", {row[key] / row[baseline]:.2f}x"
        return f"{row[key] * 1e6:.1f} µs{ratio}"

    header = ["Input", "Window, stride, padding", "PyTorch", "`functional`", "`plo.ops.pool2d`"]
    lines = [
        [
            str(list(row["shape"])),
            row["window"],
            cell(row, "torch"),
            cell(row, "functional", "torch"),
            cell(row, "numpy", "torch"),
            cell(row, "torch, recorded"),
            cell(row, "functional, recorded", "torch, recorded"),
        ]
        for row in rows
    ]
    return table([*header, "PyTorch, for autograd", "`functional`, for autograd"], lines)


def main() -> None:
    parser = make_parser("pytorch", __doc__)
    parts = ["networks", "unet", "calls"]
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--network",
        nargs="+",
        choices=list(NETWORKS),
        help="by default googlenet, and on the GPU s3d too",
    )
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    hardware, device = set_up(parser, arguments), arguments.device
    rows, tables = {}, []
    if "networks" in arguments.part:
        names = arguments.network or ["googlenet"] + ["s3d"] * (device == "cuda")
        modes = [False] if arguments.no_compile else [False, True]
        rows["networks"] = measure_networks(names, device, arguments.threads, modes)
        tables.append(networks_table(rows["networks"], device))
    if "unet" in arguments.part:
        rows["unet"] = measure_unet(device)
        tables.append(unet_table(rows["unet"]))
    if "calls" in arguments.part:
        rows["calls"] = measure_calls()
        tables.append(calls_table(rows["calls"]))
    publish(arguments.output, f"pytorch-{device}", hardware, "\n\n".join(tables), rows)
    for row in rows.get("networks", ()):
        if not row["difference"] < (2**-8 if device == "cuda" else 1e-4):
            raise SystemExit(
                f"{row['network']}: the result is further from PyTorch's than rounding"
            )


if __name__ == "__main__":
    main()
