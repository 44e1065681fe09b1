"""Times every pooling kernel on random layers. docs/performance.md gives the method."""

import statistics
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from pooling_cases import Case
from pooling_peers import PEERS, version_of
from pooling_runners import Runner, check, inputs_for, ours, pytorch
from report import Row, kernels_of, make_parser, publish, set_up, table, with_progress
from sweep_cases import FAMILIES, draw_cases
from timing import streaming_rate, time_interleaved, time_on_gpu

import paddle_lite_ops as plo

# The definitions, the libraries and the narrower vectors, none of which is ever chosen over ours.
_NOT_RIVALS = "reference", "generic", "cudnn", "onednn", "vector_"


def _forced(kernel: str, op: str, run: Runner) -> list[Any]:
    with plo.use_kernel(kernel, op=op):
        return run()


def rivals(run: Runner, device: str) -> dict[str, Runner]:
    """By "op kernel", the run with another kernel for that one op."""
    with plo._core.Trace() as trace:
        run()
    found: dict[str, Runner] = {}
    for step in (entry for entry in trace.entries if "pool" in entry.op):
        for kernel in plo.kernels(step.op):
            is_new = kernel != step.kernel and not kernel.startswith(_NOT_RIVALS)
            if not is_new or kernel.device.lower() != device:
                continue
            try:
                _forced(kernel, step.op, run)
            except NotImplementedError:
                continue
            found[f"{step.op} {kernel}"] = partial(_forced, kernel, step.op, run)
    return found


def peers(case: Case, x: Any, upstream: Any) -> list[Runner]:
    """PyTorch's CPU has no 16-bit 3-D averages, so it gets float32 there."""
    widens = case.device == "cpu" and x.itemsize == 2 and x.ndim == 5 and not case.is_max
    found = [pytorch(case, *(each.float() if widens else each for each in (x, upstream)))]
    try:
        found[0]()
    except RuntimeError:
        # Its channels-last gradient of an adaptive average on a GPU takes only small results.
        found = [pytorch(case, x.contiguous(), upstream.contiguous())]
    if case.device == "cpu" and x.dtype is torch.float32 and version_of("onnxruntime"):
        found += PEERS["cpu"]["onnxruntime"](case, x, upstream)
    return found


def _time(run: Runner) -> float:
    """A quick call is timed as the listed layers are, so that a graph's launch hardly counts."""
    seconds = time_on_gpu(run, calls=1, replays=1)
    return seconds if seconds > 2e-3 else time_on_gpu(run, replays=3)


def measure(case: Case, rate: float | None) -> Row:
    x, upstream = inputs_for(case)
    run = ours(case, x, upstream)
    check(case, x, upstream, run())
    others = rivals(run, case.device)
    runs = {"ours": run, **others}
    runs |= {f"peer {number}": peer for number, peer in enumerate(peers(case, x, upstream))}
    row: Row = asdict(case) | {"kernels": kernels_of(run)}
    if rate is None:
        if case.is_max:
            spoilt = x.clone()
            spoilt[tuple(size // 2 for size in x.shape)] = torch.nan
            runs["nan"] = ours(case, spoilt, upstream)
        times = time_interleaved(runs, rounds=3)
    else:
        times = {name: _time(each) for name, each in runs.items()}
        row["floor"] = case.floor_bytes(x.numel(), upstream.numel(), x.itemsize) / rate
    # The two passes choose apart, so what each could save adds up. Noise must not take it to 0.
    gains: dict[str, float] = {}
    for name in others:
        op = name.split()[0]
        gains[op] = max(gains.get(op, 0), times["ours"] - times[name])
    least = min(times[name] for name in ("ours", *others))
    row["best"] = max(times["ours"] - sum(gains.values()), least / 2)
    return row | times | {"peer": min(t for name, t in times.items() if name.startswith("peer"))}


def summary(label: str, rows: list[Row]) -> list[str]:
    speeds = [row["peer"] / row["ours"] for row in rows]
    regret = statistics.geometric_mean(row["ours"] / row["best"] for row in rows)
    figures = [statistics.geometric_mean(speeds), statistics.median(speeds), min(speeds), regret]
    cells = [label, str(len(rows)), *(f"{figure:.2f}" for figure in figures)]
    if "floor" in rows[0]:
        shares = [row["floor"] / row["ours"] for row in rows]
        above = statistics.fmean(share > 0.4 for share in shares)
        return [*cells, f"{statistics.geometric_mean(shares):.0%}", f"{above:.0%}"]
    costs = [row["nan"] / row["ours"] for row in rows if "nan" in row]
    return [*cells, f"{statistics.geometric_mean(costs):.2f}" if costs else ""]


def chart(path: Path, hardware: str, groups: dict[str, list[Row]]) -> None:
    """A dot for each case: its share of the floor on a GPU, or else its speed over the best peer's."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    has_floor = any("floor" in row for rows in groups.values() for row in rows)
    for line, rows in enumerate(groups.values()):
        values = [row["floor" if has_floor else "peer"] / row["ours"] for row in rows]
        heights = [line + (number * 0.618 % 1 - 0.5) / 2 for number in range(len(rows))]
        axes.scatter(values, heights, s=12, color="tab:blue", alpha=0.7, linewidths=0)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.set_xscale("linear" if has_floor else "log")
    axes.xaxis.set_major_formatter("{x:.0%}" if has_floor else "{x:g}x")
    axes.set_xlabel("Share of the memory floor" if has_floor else "Speed over the best peer's")
    axes.set_title(f"Random pooling layers: {hardware}", loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = make_parser("sweep", __doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="of the cases")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    hardware = set_up(parser, arguments)
    rate = streaming_rate() if arguments.device == "cuda" else None
    cases = draw_cases(arguments.seed, arguments.count, arguments.device)
    rows = [measure(case, rate) for case in with_progress(cases)]
    groups = {name: [row for row in rows if row["name"] == name] for name in FAMILIES}
    head = ["Windows", "Cases", "Speed over the best peer's", "Median", "Worst", "Regret"]
    head += ["Of the floor", "Cases above 40%"] if rate else ["Cost of one NaN"]
    lines = [summary(name, some) for name, some in (groups | {"All": rows}).items() if some]
    name = f"sweep-{arguments.device}-{arguments.seed}"
    publish(arguments.output, name, hardware, table(head, lines), rows)
    chart(arguments.output / f"{name}.png", hardware, groups)


if __name__ == "__main__":
    main()
