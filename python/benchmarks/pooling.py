"""Times pooling beside PyTorch. docs/performance.md gives the method."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from pooling_cases import PASSES, Case, load_cases
from pooling_runners import check, inputs_for, ours, pytorch
from timing import cpu_name, streaming_rate, time_interleaved, time_on_gpu

import paddle_lite_ops as plo

Row = dict[str, Any]


def measure(case: Case, rate: float | None, with_peer: bool) -> Row:
    x, upstream = inputs_for(case)
    runners = {"ours": ours(case, x, upstream), "torch": pytorch(case, x, upstream)}
    check(case, x, upstream, runners["ours"]())
    kernels = [kernel for _, kernel, _ in plo._core.trace(runners["ours"])]
    if not with_peer:
        del runners["torch"]
    row: Row = {
        "layer": case.name,
        "layout": case.layout,
        "pass": case.pass_name,
        "kernels": kernels,
    }
    if rate is None:
        return row | time_interleaved(runners)
    floor = case.floor_bytes(x.numel(), upstream.numel(), x.element_size()) / rate
    return row | {name: time_on_gpu(run) for name, run in runners.items()} | {"floor": floor}


def _mean(rows: Iterable[Row], key: str) -> float:
    return statistics.geometric_mean(row[key] / row["ours"] for row in rows)


def _columns(row: Row) -> dict[str, Callable[[list[Row]], str]]:
    columns: dict[str, Callable[[list[Row]], str]] = {}
    if "floor" in row:
        columns["Of the floor"] = lambda rows: f"{_mean(rows, 'floor'):.0%}"
    if "torch" in row:
        columns["PyTorch / ours"] = lambda rows: f"{_mean(rows, 'torch'):.1f}x"
    return columns


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def report(rows: list[Row]) -> str:
    """Every case, then the geometric means, in Markdown."""
    columns = _columns(rows[0])
    by_case = {(row["layer"], row["layout"], row["pass"]): row for row in rows}
    passes = [name for name in PASSES if any(row["pass"] == name for row in rows)]

    def cell(row: Row | None) -> str:
        return (
            ""
            if row is None
            else ", ".join(
                [f"{row['ours'] * 1e6:.0f} µs", *(show([row]) for show in columns.values())]
            )
        )

    cases = _table(
        ["Layer", "Channels", *passes],
        (
            [*key, *(cell(by_case.get((*key, name))) for name in passes)]
            for key in dict.fromkeys(key[:2] for key in by_case)
        ),
    )
    groups = {name: [row for row in rows if row["pass"] == name] for name in PASSES}
    groups["index and index+grad"] = groups["index"] + groups["index+grad"]
    groups["infer, index and train"] = groups["infer"] + groups["index"] + groups["train"]
    means = _table(
        ["Geometric mean", "Cases", *columns],
        (
            [name, str(len(group))] + [show(group) for show in columns.values()]
            for name, group in groups.items()
            if group
        ),
    )
    return f"{cases}\n\n{means}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], help="by default, the GPU if there is one"
    )
    parser.add_argument("--layer", nargs="+", help="only these layers of pooling.json")
    parser.add_argument("--pass", nargs="+", choices=PASSES, dest="passes", default=PASSES)
    parser.add_argument("--layout", nargs="+", choices=["first", "last"], default=["first", "last"])
    parser.add_argument(
        "--threads", type=int, default=plo.get_num_threads(), help="for both, on the CPU"
    )
    parser.add_argument(
        "--no-peer", action="store_true", help="check against PyTorch, but do not time it"
    )
    parser.add_argument(
        "--output", type=Path, default=Path("output"), help="the folder for the results"
    )
    arguments = parser.parse_args()
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        cases = load_cases(device, arguments.layer, arguments.layout, arguments.passes)
        plo.set_num_threads(arguments.threads)
        plo.Executor(plo.CUDAPlace(0) if device == "cuda" else plo.CPUPlace())
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    torch.set_num_threads(arguments.threads)

    rate = streaming_rate() if device == "cuda" else None
    hardware = (
        f"{cpu_name()}, {arguments.threads} threads, {plo._core.cpu_isa()}"
        if rate is None
        else f"{torch.cuda.get_device_name()}, streaming at {rate / 1e12:.2f} TB/s"
    )
    rows = []
    for number, case in enumerate(cases, 1):
        if sys.stderr.isatty():
            print(f"\r{number}/{len(cases)} {case.name:<24}", end="\r", file=sys.stderr)
        rows.append(measure(case, rate, not arguments.no_peer))
    text = f"{hardware}; PyTorch {torch.__version__}\n\n{report(rows)}\n"
    print(text)
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / f"pooling-{device}.md").write_text(text)
    results = {"hardware": hardware, "torch": torch.__version__, "seconds": rows}
    (arguments.output / f"pooling-{device}.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
