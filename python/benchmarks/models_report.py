"""The tables and the chart of models.py."""

import re
import statistics
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from report import Row, table

# By the first pattern that a kernel's name has.
_KINDS = {
    "Ours": "plo::",
    "Inductor's": "^triton_",
    "PyTorch's norms": "batch_norm|bn_fw|bn_bw|GroupNorm|RowwiseMoments|ComputeInternalGrad|GammaBeta",
    "cuDNN, cuBLAS": "cudnn|cublas|conv|gemm|xmma|cutlass|wgrad|dgrad|nvjet|nhwcAddPadding",
    "Copies": "copy|CatArray|Memcpy|Memset",
    "PyTorch's others": "",
}


def _speeds(rows: list[Row]) -> dict[str, float]:
    speeds = {row["model"]: row["pytorch"] / row["ours"] for row in rows}
    return speeds | {"All": statistics.geometric_mean(speeds.values())}


def speed_table(rows: list[Row]) -> str:
    on_gpu, speeds = "ours_bytes" in rows[0], _speeds(rows)
    head = ["Model", "PyTorch, ms", "Accelerated", "Speed", *["Peak memory"] * on_gpu]
    lines = [
        [row["model"], *(f"{row[who] * 1e3:.1f}" for who in ("pytorch", "ours"))]
        + [f"{speeds[row['model']]:.2f}"]
        + ([f"{row['ours_bytes'] / row['pytorch_bytes']:.0%}"] if on_gpu else [])
        for row in rows
    ]
    return table(head, [*lines, ["All", "", "", f"{speeds['All']:.2f}", *[""] * on_gpu]])


def kinds_table(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        spent = dict.fromkeys(_KINDS, 0.0)
        for kernel, seconds in row["kernels"].items():
            spent[next(k for k, words in _KINDS.items() if re.search(words, kernel))] += seconds
        times = *spent.values(), sum(spent.values())
        lines.append([row["model"], *(f"{seconds * 1e3:.1f}" for seconds in times)])
    return table(["Model, ms", *_KINDS, "All kernels"], lines)


def chart(modes: Mapping[str, list[Row]], path: Path, title: str) -> None:
    """A panel for each of PyTorch's modes, and a bar for each model."""
    figure = Figure(figsize=(4.5 * len(modes), 3.8), layout="constrained")
    panels = figure.subplots(1, len(modes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (mode, rows) in zip(panels, modes.items(), strict=True):
        speeds = _speeds(rows)
        colors = ["C1" if name == "All" else "C0" for name in speeds]
        panel.bar_label(panel.barh([*speeds], [*speeds.values()], color=colors), fmt=" %.2f")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xlabel=f"Speed over PyTorch {mode}")
        panel.margins(x=0.15)
    panels[0].invert_yaxis()
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, dpi=90)
