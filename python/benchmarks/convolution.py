"""Times convolution beside PyTorch under equal settings. docs/performance.md gives the method."""

import statistics
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from report import (
    Row,
    add_filters,
    executor_on,
    kernels_of,
    load_layers,
    make_parser,
    publish,
    random_tensor,
    set_up,
    table,
    with_progress,
)
from timing import time_interleaved, time_on_gpu

import paddle_lite_ops as plo

PASSES = ("infer", "train")
Runner = Callable[[], list[Any]]


def pytorch(layer: Row, x: Any, filter: Any, upstream: Any) -> Runner:
    """Returns the output and, with an upstream gradient, the gradients of x and the filter."""
    kind = "conv_transpose" if layer.get("transposed") else "conv"
    function = getattr(torch.nn.functional, f"{kind}{len(layer['size'])}d")

    def run() -> list[Any]:
        leaves = [tensor.detach().requires_grad_(upstream is not None) for tensor in (x, filter)]
        y = function(*leaves, stride=layer["stride"], padding=layer["pad"], groups=layer["groups"])
        return [y] if upstream is None else [y, *torch.autograd.grad(y, leaves, upstream)]

    return run


def ours(layer: Row, x: Any, filter: Any, upstream: Any) -> Runner:
    type = f"conv{len(layer['size'])}d{'_transpose' if layer.get('transposed') else ''}"
    program, feed = plo.Program(), {"x": x, "filter": filter}
    with plo.program_guard(program):
        inputs = [plo.data(name, value.shape, value.dtype) for name, value in feed.items()]
        attrs = {"strides": layer["stride"], "paddings": layer["pad"], "groups": layer["groups"]}
        fetches = [getattr(plo.ops, type)(*inputs, **attrs)]
        if upstream is not None:
            fetches += plo.gradients(fetches[0], inputs, plo.data("dy", upstream.shape, x.dtype))
            feed["dy"] = upstream
    executor = executor_on(x.device.type)
    return lambda: executor.run(program, feed, fetches, return_numpy=False)


def measure(layer: Row, layout: str, pass_name: str, device: str, tf32: bool) -> Row:
    torch.manual_seed(0)
    channels, filters, groups = layer["shape"][1], layer["filters"], layer["groups"]
    rows = (
        (channels, filters // groups) if layer.get("transposed") else (filters, channels // groups)
    )
    x = random_tensor(layer["shape"], device, layout)
    filter = random_tensor((*rows, *layer["size"]), device, layout)
    upstream = None
    if pass_name == "train":
        upstream = random_tensor(pytorch(layer, x, filter, None)()[0].shape, device, layout)
    runners = {
        "ours": ours(layer, x, filter, upstream),
        "torch": pytorch(layer, x, filter, upstream),
    }
    allowed = 1e-2 if x.dtype == torch.bfloat16 else (2e-3 if tf32 else 1e-4)
    for result, expected in zip(runners["ours"](), runners["torch"](), strict=True):
        error = (torch.from_dlpack(result).float() - expected).norm() / expected.float().norm()
        if not error < allowed:
            raise AssertionError(f"{layer['name']}, channels {layout}, is {error:.1e} from PyTorch")
    row = {
        "layer": layer["name"],
        "layout": layout,
        "pass": pass_name,
        "kind": "depthwise" if groups == channels else "dense",
        "kernels": kernels_of(runners["ours"]),
    }
    if device == "cpu":
        return row | time_interleaved(runners)
    return row | {name: time_on_gpu(run, calls=2, replays=5) for name, run in runners.items()}


def report(rows: list[Row]) -> str:
    passes = list(dict.fromkeys(row["pass"] for row in rows))
    lines: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        cell = f"{row['ours'] * 1e6:.0f} µs, {row['torch'] / row['ours']:.2f}x"
        lines.setdefault((row["layer"], row["layout"]), []).append(cell)
    means = [
        [kind, str(len(ratios)), f"{statistics.geometric_mean(ratios):.2f}x"]
        for kind in ("dense", "depthwise", "all")
        if (ratios := [row["torch"] / row["ours"] for row in rows if kind in (row["kind"], "all")])
    ]
    cases = table(["Layer", "Channels", *passes], ([*key, *cells] for key, cells in lines.items()))
    return f"{table(['Geometric mean', 'Cases', 'PyTorch / ours'], means)}\n\n{cases}"


def main() -> None:
    parser = make_parser("convolution", __doc__)
    add_filters(parser, PASSES)
    parser.add_argument(
        "--multiplier", action="store_true", help="depthwise layers with a channel multiplier"
    )
    parser.add_argument("--tf32", action="store_true", help="allow TF32, in both")
    parser.add_argument(
        "--autotune", action="store_true", help="time all algorithms, deterministic or not, in both"
    )
    arguments = parser.parse_args()
    hardware = set_up(parser, arguments)
    listed = "convolution" + "-multiplier" * arguments.multiplier
    try:
        layers = load_layers(f"{listed}.json", arguments.layer, arguments.device)
    except ValueError as error:
        parser.error(str(error))
    plo.set_flags(allow_tf32=arguments.tf32, autotune=arguments.autotune)
    torch.backends.cudnn.allow_tf32 = arguments.tf32
    torch.backends.cudnn.benchmark = arguments.autotune
    torch.backends.cudnn.deterministic = not arguments.autotune
    cases = list(product(layers, arguments.layout, arguments.passes))
    rows = [
        measure(layer, layout, name, arguments.device, arguments.tf32)
        for layer, layout, name in with_progress(cases)
    ]
    name = (
        f"{listed}-{arguments.device}{'-tf32' * arguments.tf32}{'-autotune' * arguments.autotune}"
    )
    publish(arguments.output, name, hardware, report(rows), rows)


if __name__ == "__main__":
    main()
