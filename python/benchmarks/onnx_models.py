"""Times exported networks beside ONNX Runtime and PyTorch. See docs/onnx.md."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_networks
import onnxruntime
import torch
from report import Row, executor_on, make_parser, publish, set_up, table, with_progress

import paddle_lite_ops as plo
import paddle_lite_ops.onnx

_Runs = Mapping[str, Callable[[], Any]]


def time_in_turns(runs: _Runs, turns: int = 3, repeats: int = 15) -> dict[str, float]:
    """The median of each one's best turn. The pause lets the other's threads stop spinning."""
    medians: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(turns):
        for name, run in runs.items():
            time.sleep(0.1)
            times = []
            for _ in range(3 + repeats):
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
            medians[name].append(statistics.median(times[3:]))
    return {name: min(seconds) for name, seconds in medians.items()}


def runs_of(model: Any, path: Path, side: int, arguments: argparse.Namespace) -> tuple[_Runs, Any]:
    """Ours and its peers, each giving the result on the host; and ONNX Runtime's result."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    scope, executor = plo.Scope(), executor_on(arguments.device)
    program = paddle_lite_ops.onnx.load(path, scope)
    torch.manual_seed(0)
    image = torch.randn(arguments.batch, 3, side, side)
    on_host, on_device = {"image": image.numpy()}, image.to(arguments.device)
    model = model.to(arguments.device)

    def ours() -> Any:
        feed = on_host if arguments.device == "cpu" else {"image": on_device}
        return executor.run(program, feed, program.outputs, scope)[0]

    def eager(tf32: bool = False) -> Any:
        torch.backends.cudnn.allow_tf32 = tf32
        with torch.inference_mode():
            return model(on_device).cpu().numpy()

    def onnx_runtime() -> Any:
        return session.run(None, on_host)[0]

    runs: dict[str, Callable[[], Any]] = {"ours": ours, "PyTorch": eager}
    if arguments.device == "cpu":
        runs["ONNX Runtime"] = onnx_runtime
    else:
        runs["PyTorch with TF32"] = lambda: eager(tf32=True)
    return runs, onnx_runtime()


def measure(name: str, arguments: argparse.Namespace) -> Row:
    model, path = (
        onnx_networks.build(name),
        arguments.output / "onnx" / f"{name}-{arguments.exporter}.onnx",
    )
    if not (arguments.reuse and path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx_networks.export(model, path, arguments.exporter == "dynamo")
    runs, expected = runs_of(model, path, onnx_networks.NETWORKS[name].side, arguments)
    difference = float(np.abs(runs["ours"]() - expected).max() / np.abs(expected).max())
    if not difference < 1e-3:
        raise AssertionError(f"{name}: the results are {difference} from ONNX Runtime's")
    return {"model": name, "difference": difference, "seconds": time_in_turns(runs)}


def tabulate(rows: list[Row]) -> str:
    peers = [name for name in rows[0]["seconds"] if name != "ours"]
    ratios = [[row["seconds"][peer] / row["seconds"]["ours"] for peer in peers] for row in rows]
    lines = [
        [
            row["model"],
            f"{row['seconds']['ours'] * 1e3:.2f} ms",
            *(f"{ratio:.2f}x" for ratio in own),
            f"{row['difference']:.1e}",
        ]
        for row, own in zip(rows, ratios, strict=True)
    ]
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True)]
    header = ["Model", "Ours", *(f"{peer} / ours" for peer in peers), "Difference"]
    return table(header, [*lines, ["Geometric mean", "", *means, ""]])


def main() -> None:
    parser = make_parser("onnx_models", __doc__)
    names = list(onnx_networks.NETWORKS)
    parser.add_argument("--model", nargs="+", default=names, choices=names)
    parser.add_argument(
        "--exporter", choices=["script", "dynamo"], default="script", help="of PyTorch's two"
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--reuse", action="store_true", help="take the last run's exported files")
    arguments = parser.parse_args()
    hardware = f"{set_up(parser, arguments)}; ONNX Runtime {onnxruntime.__version__}"
    rows = [measure(name, arguments) for name in with_progress(arguments.model)]
    publish(arguments.output, f"onnx_models-{arguments.device}", hardware, tabulate(rows), rows)


if __name__ == "__main__":
    main()
