"""Times resizing, padding, warping and roi_align under `patch`. See docs/performance-sampling.md."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from report import Row, make_parser, publish, random_tensor, set_up, table, with_progress
from sampling_cases import LISTS, Case
from sampling_peers import onnx_runtime, shrinking_photos
from timing import streaming_rate, time_interleaved, time_on_gpu

from paddle_lite_ops.torch import patch

Layer = Callable[[Any], Any]


def step(layer: Layer, x: Any, upstream: Any) -> list[Any]:
    """With an upstream gradient, the forward pass and then the gradient of x."""
    leaf = x.detach().requires_grad_(upstream is not None)
    out = layer(leaf)
    return [out] if upstream is None else [out, *torch.autograd.grad(out, leaf, upstream)]


def patched(run: Callable[[], list[Any]]) -> list[Any]:
    with patch(strict=True):
        return run()


def time_deterministic(run: Callable[[], object]) -> float | None:
    """By events, as that mode cannot be captured. None if it refuses the call."""
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    try:
        run()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3
    except RuntimeError:
        return None
    finally:
        torch.use_deterministic_algorithms(False)


def check(case: Case, operand: list[Any], x: Any, upstream: Any, results: list[Any]) -> None:
    wide = case.layer([tensor.float() for tensor in operand])
    for result, expected in zip(results, step(wide, x.float(), upstream.float()), strict=True):
        error = (result.float() - expected).abs().max()
        if not error <= max(torch.finfo(x.dtype).eps, 1e-4) * expected.abs().max():
            raise AssertionError(f"{case.name}: differs from PyTorch by {error}")


def measure(case: Case, layout: str, arguments: Any, rate: float | None) -> Iterator[Row]:
    torch.manual_seed(0)
    device = arguments.device
    dtype = "float16" if case.boxes and (device, layout) == ("cuda", "last") else None
    shape = case.shape if rate else (case.cpu_batch, *case.shape[1:])
    x = random_tensor(shape, device, layout, dtype)
    operand = case.operand(x)
    layer = case.layer(operand)
    dy = random_tensor(patched(partial(step, layer, x, None))[0].shape, device, layout, dtype)
    check(case, operand, x, dy, patched(partial(step, layer, x, dy)))
    for name, upstream in (("forward", None), ("train", dy)):
        row: Row = {"group": case.group, "case": case.name, "layout": layout, "pass": name}
        run = partial(step, layer, x, upstream)
        if rate is None:
            runs: dict[str, Any] = {"ours": partial(patched, run), "eager": run}
            if upstream is None and layout == "first":
                runs["onnxruntime"] = onnx_runtime(case, [x, *operand], arguments.threads)
            yield row | time_interleaved(runs, rounds=5)
            continue
        row["floor"] = (x.nbytes + dy.nbytes) * (1 + (upstream is not None)) / rate
        row["ours"] = time_on_gpu(partial(patched, run), 2, 5)
        if upstream is not None and "eager" in arguments.peers:
            row["eager"] = time_on_gpu(run, 1, 3)
        if upstream is not None and "compiled" in arguments.peers:
            torch._dynamo.reset()
            compiled = torch.compile(layer, dynamic=False)
            row["compiled"] = time_on_gpu(partial(step, compiled, x, upstream), 1, 3)
        if upstream is not None and "deterministic" in arguments.peers:
            row["deterministic"] = time_deterministic(run)
        yield row


def ratios(row: Row) -> dict[str, float]:
    peers = [row.get(peer) for peer in ("eager", "compiled", "deterministic", "onnxruntime")]
    bounds = {"speed": min(filter(None, peers), default=None), "share": row.get("floor")}
    return {key: seconds / row["ours"] for key, seconds in bounds.items() if seconds}


def cells(rows: list[Row], combine: Callable[[list[float]], float]) -> list[str]:
    found = [ratios(row) for row in rows]
    return [
        format(combine([one[key] for one in found]), form) if key in found[0] else ""
        for key, form in (("speed", ".2f"), ("share", ".0%"))
    ]


def tables(rows: list[Row]) -> str:
    head, lines = ["Speed over the best peer's", "Of the floor"], []
    for group, name in dict.fromkeys((row["group"], row["pass"]) for row in rows):
        own = [row for row in rows if (row["group"], row["pass"]) == (group, name)]
        lines.append([group, name, *cells(own, statistics.geometric_mean), *cells(own, min)])
    each = [
        [row["case"], row["layout"], row["pass"], f"{row['ours'] * 1e6:.0f}", *cells([row], min)]
        for row in rows
    ]
    summary = table(["Ops", "Pass", *head, "Worst speed", "Worst share"], lines)
    return f"{summary}\n\n{table(['Case', 'Channels', 'Pass', 'µs', *head], each)}"


def main() -> None:
    parser = make_parser("sampling", __doc__)
    parser.add_argument("--list", choices=[*LISTS, "photos"], default="listed")
    parser.add_argument("--case", nargs="+", help="only the cases whose names start so")
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["eager", "compiled", "deterministic"],
        default=["eager"],
        help="PyTorch's modes, on the GPU",
    )
    arguments = parser.parse_args()
    hardware, name = set_up(parser, arguments), f"sampling-{arguments.list}"
    if arguments.list == "photos":
        publish(arguments.output, name, hardware, *shrinking_photos(arguments.threads))
        return
    cases = [c for c in LISTS[arguments.list] if c.name.startswith(tuple(arguments.case or [""]))]
    if not cases:
        parser.error("no case has such a name")
    rate = streaming_rate() if arguments.device == "cuda" else None
    rows = [
        row
        for case in with_progress(cases)
        for layout in ("first", "last")
        for row in measure(case, layout, arguments, rate)
    ]
    publish(arguments.output, name, hardware, tables(rows), rows)


if __name__ == "__main__":
    main()
