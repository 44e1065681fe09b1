"""Times norms with their activation and pooling, forward and back. See docs/performance-norms.md."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from report import Row, make_parser, publish, random_tensor, set_up, table, with_progress
from timing import streaming_rate, time_interleaved, time_on_gpu
from torch.nn import functional

from paddle_lite_ops.torch import functional as ours

_GROUPS = 32


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    cpu_batch: int
    norm: str
    activation: str
    window: tuple[int, ...] = ()


CASES = [
    Case("bn_relu", (128, 256, 56, 56), 8, "batch", "relu"),
    Case("bn_relu_small", (128, 512, 14, 14), 8, "batch", "relu"),
    Case("bn_relu_maxpool", (128, 64, 112, 112), 8, "batch", "relu", (3, 2, 1)),
    Case("bn_relu_maxpool_2", (32, 64, 224, 224), 2, "batch", "relu", (2,)),
    Case("instance_leaky_3d", (2, 32, 128, 128, 128), 1, "instance", "leaky_relu"),
    Case("group_silu", (16, 320, 64, 64), 2, "group", "silu"),
    Case("group_silu_vae", (4, 128, 512, 512), 1, "group", "silu"),
]


def in_pytorch(case: Case, x: Any, weight: Any, bias: Any, running: Any) -> Any:
    if case.norm == "group":
        out = functional.group_norm(x, _GROUPS, weight.to(x.dtype), bias.to(x.dtype))
    else:
        out = getattr(functional, f"{case.norm}_norm")(x, *running, weight, bias, True)
    out = getattr(functional, case.activation)(out)
    return functional.max_pool2d(out, *case.window) if case.window else out


def fused(case: Case, x: Any, weight: Any, bias: Any, running: Any) -> Any:
    options = {"running_mean": running[0], "running_var": running[1]}
    options["num_groups"] = _GROUPS if case.norm == "group" else None
    options |= dict(zip(("kernel_size", "stride", "padding"), case.window, strict=False))
    return ours.fused_norm(x, case.norm, weight, bias, activation=case.activation, **options)


def step(layer: Callable[..., Any], tensors: list[Any], running: Any, upstream: Any) -> list[Any]:
    leaves = [each.detach().requires_grad_() for each in tensors]
    out = layer(*leaves, running)
    return [out, *torch.autograd.grad(out, leaves, upstream)]


def check(case: Case, results: list[Any], wanted: list[Any]) -> None:
    """In the mean, as rounding moves a few elements across a bend, and a few maxima."""
    bound = 0.2 if case.window and results[0].itemsize == 2 else 0.02
    for result, expected in zip(results, wanted, strict=True):
        error = (result.float() - expected).abs().mean() / expected.abs().mean()
        if not error <= (bound if results[0].itemsize == 2 else 1e-3):
            raise AssertionError(f"{case.name}: differs from PyTorch by {error}")


def measure(case: Case, layout: str, arguments: Any, rate: float | None) -> Row:
    torch.manual_seed(0)
    device = arguments.device
    x = random_tensor(case.shape if rate else (case.cpu_batch, *case.shape[1:]), device, layout)
    weight, bias, *running = 0.5 + torch.rand(4, x.shape[1], device=device)
    kept = running if case.norm == "batch" else (None, None)
    upstream = torch.randn_like(fused(case, x, weight, bias, kept))
    run = partial(step, tensors=[x, weight, bias], running=kept, upstream=upstream)
    theirs = partial(in_pytorch, case)
    runs = {"ours": partial(run, partial(fused, case)), "eager": partial(run, theirs)}
    check(case, runs["ours"](), step(theirs, [x.float(), weight, bias], kept, upstream.float()))
    if arguments.compiled:
        torch._dynamo.reset()
        runs["compiled"] = partial(run, torch.compile(theirs, dynamic=False))
    row: Row = {"case": case.name, "layout": layout}
    if rate is None:
        return row | time_interleaved(runs, rounds=5)
    row["floor"] = (5 * x.nbytes + 3 * upstream.nbytes) / rate
    return row | {name: time_on_gpu(each, 2, 5) for name, each in runs.items()}


def main() -> None:
    parser = make_parser("norms", __doc__)
    parser.add_argument("--compiled", action="store_true", help="time torch.compile too")
    arguments = parser.parse_args()
    hardware = set_up(parser, arguments)
    rate = streaming_rate() if arguments.device == "cuda" else None
    rows = [
        measure(case, layout, arguments, rate)
        for case in with_progress(CASES)
        for layout in ("first", "last")
    ]
    heads = {"eager": "Speed over eager", "compiled": "Over compiled", "floor": "Of the floor"}
    forms = {key: ".0%" if key == "floor" else ".2f" for key in heads if key in rows[0]}

    def cells(some: list[Row]) -> list[str]:
        means = (statistics.geometric_mean(row[key] / row["ours"] for row in some) for key in forms)
        return list(map(format, means, forms.values()))

    lines = [
        [row["case"], row["layout"], f"{row['ours'] * 1e6:.0f}", *cells([row])] for row in rows
    ]
    head = ["Case", "Channels", "µs", *(heads[key] for key in forms)]
    publish(
        arguments.output,
        "norms",
        hardware,
        table(head, [*lines, ["All", "", "", *cells(rows)]]),
        rows,
    )


if __name__ == "__main__":
    main()
