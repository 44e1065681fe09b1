"""Times pooling beside PyTorch. docs/performance.md gives the method."""

import statistics
from collections.abc import Callable, Iterable

from pooling_cases import PASSES, Case, load_cases
from pooling_runners import check, inputs_for, ours, pytorch
from report import Row, add_filters, kernels_of, make_parser, publish, set_up, table, with_progress
from timing import streaming_rate, time_interleaved, time_on_gpu


def measure(case: Case, rate: float | None, with_peer: bool) -> Row:
    x, upstream = inputs_for(case)
    runners = {"ours": ours(case, x, upstream), "torch": pytorch(case, x, upstream)}
    check(case, x, upstream, runners["ours"]())
    kernels = kernels_of(runners["ours"])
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

    cases = table(
        ["Layer", "Channels", *passes],
        (
            [*key, *(cell(by_case.get((*key, name))) for name in passes)]
            for key in dict.fromkeys(key[:2] for key in by_case)
        ),
    )
    groups = {name: [row for row in rows if row["pass"] == name] for name in PASSES}
    groups["index and index+grad"] = groups["index"] + groups["index+grad"]
    groups["infer, index and train"] = groups["infer"] + groups["index"] + groups["train"]
    means = table(
        ["Geometric mean", "Cases", *columns],
        (
            [name, str(len(group))] + [show(group) for show in columns.values()]
            for name, group in groups.items()
            if group
        ),
    )
    return f"{cases}\n\n{means}"


def main() -> None:
    parser = make_parser("pooling", __doc__)
    add_filters(parser, PASSES)
    parser.add_argument(
        "--no-peer", action="store_true", help="check against PyTorch, but do not time it"
    )
    arguments = parser.parse_args()
    hardware, device = set_up(parser, arguments), arguments.device
    try:
        cases = load_cases(device, arguments.layer, arguments.layout, arguments.passes)
    except ValueError as error:
        parser.error(str(error))
    rate = streaming_rate() if device == "cuda" else None
    hardware += "" if rate is None else f", streaming at {rate / 1e12:.2f} TB/s"
    rows = [measure(case, rate, not arguments.no_peer) for case in with_progress(cases)]
    publish(arguments.output, f"pooling-{device}", hardware, report(rows), rows)


if __name__ == "__main__":
    main()
