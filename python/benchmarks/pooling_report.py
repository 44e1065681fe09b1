"""The pooling benchmark's tables and chart."""

import statistics
from collections.abc import Callable, Iterable
from operator import methodcaller
from pathlib import Path

from matplotlib.figure import Figure
from report import Row, table

NAMES = {
    "ours": "paddle_lite_ops",
    "torch": "PyTorch",
    "compile": "torch.compile",
    "cudnn": "cuDNN",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
    "onednn": "oneDNN",
}
# oneDNN stands apart, as it is timed in its own layouts and on memory that is ready.
_RIVALS = ("torch", "compile", "cudnn", "jax", "onnxruntime")
_FILLS_THE_GPU = 20e-6  # A floor of about the L2 cache's size.


def _best(row: Row) -> float | None:
    return min((row[peer] for peer in _RIVALS if peer in row), default=None)


def _mean(rows: Iterable[Row], time: Callable[[Row], float | None], style: str) -> str:
    ratios = [seconds / row["ours"] for row in rows if (seconds := time(row))]
    return style.format(statistics.geometric_mean(ratios)) if ratios else ""


def _means(rows: list[Row]) -> str:
    groups = {"all": rows}
    for key, label in (("pass", "{}"), ("layout", "channels {}")):
        for row in rows:
            groups.setdefault(label.format(row[key]), []).append(row)
    large = [row for row in rows if row.get("floor", 0) >= _FILLS_THE_GPU]
    if 0 < len(large) < len(rows):
        groups["filling the GPU"] = large
    columns: dict[str, tuple[Callable[[Row], float | None], str]] = {
        "Of the floor": (methodcaller("get", "floor"), "{:.0%}"),
        "Best peer": (_best, "{:.2f}x"),
    }
    columns |= {
        name: (methodcaller("get", peer), "{:.2f}x")
        for peer, name in NAMES.items()
        if peer != "ours"
    }
    columns = {name: column for name, column in columns.items() if _mean(rows, *column)}
    lines = (
        [name, str(len(group)), *(_mean(group, *column) for column in columns.values())]
        for name, group in groups.items()
    )
    return table(["Geometric mean", "Cases", *columns], lines)


def _cell(row: Row | None) -> str:
    if row is None:
        return ""
    parts = [
        f"{row['ours'] * 1e6:.0f} µs",
        _mean([row], methodcaller("get", "floor"), "{:.0%}"),
        _mean([row], _best, "{:.2f}x"),
    ]
    parts.append(_mean([row], methodcaller("get", "onednn"), "oneDNN {:.2f}x"))
    if "read" in row and (_best(row) or row["ours"]) < row["ours"]:
        parts.append(f"{row['ours'] / row['read']:.2f} reads")
    return ", ".join(filter(None, parts))


def _cases(rows: list[Row]) -> str:
    by_case = {(row["layer"], row["layout"], row["pass"]): row for row in rows}
    passes = list(dict.fromkeys(key[2] for key in by_case))
    layers = dict.fromkeys(key[:2] for key in by_case)
    return table(
        ["Layer", "Channels", *passes],
        ([*key, *(_cell(by_case.get((*key, name))) for name in passes)] for key in layers),
    )


def _costs(rows: list[Row]) -> Iterable[str]:
    for key, option in (
        ("ignore_cost", 'nan_policy="ignore"'),
        ("int64_cost", 'mask_dtype="int64"'),
    ):
        if costs := [row[key] for row in rows if key in row]:
            yield f"`{option}` takes {statistics.geometric_mean(costs):.2f} times the default's time for each byte moved, in the mean, and at most {max(costs):.2f}."


def tables(rows: list[Row]) -> str:
    """The geometric means and every case, in Markdown; on the CPU, for each number of threads."""
    sections = []
    for threads in dict.fromkeys(row.get("threads") for row in rows):
        some = [row for row in rows if row.get("threads") == threads]
        sections += [f"Threads: {threads}"] * bool(threads) + [
            _means(some),
            *_costs(some),
            _cases(some),
        ]
    return "\n\n".join(sections)


def chart(rows: list[Row], path: Path, title: str) -> None:
    """A panel per pass, and a mark per layer and library: the share of the floor, or of our speed."""
    rows = [row for row in rows if row.get("threads") == rows[-1].get("threads")]
    layers = list(dict.fromkeys(f"{row['layer']}, {row['layout']}" for row in rows))
    passes = list(dict.fromkeys(row["pass"] for row in rows))
    figure = Figure(figsize=(11, 1.8 + 0.2 * len(layers)), layout="constrained")
    panels = figure.subplots(1, len(passes), sharex=True, sharey=True, squeeze=False)[0]
    on_gpu, handles = "floor" in rows[0], {}
    for panel, pass_name in zip(panels, passes, strict=True):
        for number, (key, name) in enumerate(NAMES.items()):
            if timed := [row for row in rows if row["pass"] == pass_name and key in row]:
                handles[name] = panel.scatter(
                    [100 * row["floor" if on_gpu else "ours"] / row[key] for row in timed],
                    [layers.index(f"{row['layer']}, {row['layout']}") for row in timed],
                    s=22,
                    color=f"C{number}",
                    marker="oxD+^sv"[number],
                    zorder=3 if key == "ours" else 2,
                )
        panel.set(title=pass_name, xlabel="% of the memory floor" if on_gpu else "% of our speed")
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(layers)), layers, fontsize=8)
    panels[0].set(xlim=(0, None), ylim=(len(layers), -1))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles))
    figure.suptitle(title, fontsize=9)
    figure.savefig(path, dpi=90)
