"""Times elementwise ops, reductions and copies beside PyTorch's. See docs/performance.md."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from report import Row, executor_on, make_parser, publish, set_up, table
from timing import streaming_rate, time_interleaved, time_on_gpu
from torch.nn import functional

import paddle_lite_ops as plo

Runner = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Case:
    """`reads` is what the gradients need besides the upstream one: "inputs", "out", both or none."""

    group: str
    name: str
    shapes: Sequence[tuple[int, ...]]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    reads: str = ""


def cases(batch: int, dtype: str) -> Iterator[Case]:
    ops, images = plo.ops, (batch, 64, 56, 56)
    for name in ("relu", "sigmoid", "tanh", "exp", "log", "erf", "sqrt"):
        yield Case("unary", name, [images], getattr(ops, name), getattr(torch, name), "inputs")
    operands = {
        "same shapes": images,
        "a number": (1,),
        "by channel": (64, 1, 1),
        "by column": (56,),
        "by pixel": (batch, 1, 56, 56),
    }
    for kind, shape in operands.items():
        yield Case("binary", f"add, {kind}", [images, shape], ops.elementwise_add, torch.add)
        yield Case(
            "binary", f"mul, {kind}", [images, shape], ops.elementwise_mul, torch.mul, "inputs"
        )
    other = "bfloat16" if dtype == "float32" else "float32"
    yield Case(
        "cast",
        "cast",
        [images],
        partial(ops.cast, out_dtype=other),
        lambda x: x.to(getattr(torch, other)),
    )
    lines = {"1000 classes": ((200 * batch, 1000), 1), "21 channels": ((3 * batch, 21, 56, 56), 1)}
    for name, (shape, axis) in lines.items():
        yield Case(
            "softmax",
            f"softmax, {name}",
            [shape],
            partial(ops.softmax, axis=axis),
            partial(torch.softmax, dim=axis),
            "out",
        )
    for kind, axes in {"inner": [2, 3], "middle": [1], "outer": [0]}.items():
        ours: dict[str, Any] = {"dim": axes, "keep_dim": True}
        theirs = {"dim": axes, "keepdim": True}
        yield Case(
            "reduction",
            f"sum, {kind}",
            [images],
            partial(ops.reduce_sum, **ours),
            partial(torch.sum, **theirs),
        )
        yield Case(
            "reduction",
            f"max, {kind}",
            [images],
            partial(ops.reduce_max, **ours),
            partial(torch.amax, **theirs),
            "inputs out",
        )
    yield Case(
        "copy",
        "transpose",
        [images],
        partial(ops.transpose, axis=[0, 2, 3, 1]),
        lambda x: x.permute(0, 2, 3, 1),
    )
    halves = [(batch, 32, 56, 56)] * 2
    yield Case(
        "copy", "concat", halves, lambda *x: ops.concat(list(x), axis=1), lambda *x: torch.cat(x, 1)
    )
    for mode in ("constant", "reflect", "replicate", "circular"):
        pad = partial(ops.pad, paddings=[0] * 4 + [3] * 4, mode=mode)
        yield Case(
            "pad", f"pad, {mode}", [images], pad, partial(functional.pad, pad=[3] * 4, mode=mode)
        )


def ours(case: Case, inputs: list[Any], upstream: Any, device: str) -> Runner:
    """With an upstream gradient, the forward pass and then the gradient of every input."""
    program = plo.Program()
    with plo.program_guard(program):
        feed = {plo.data(f"x{i}", x.shape, x.dtype): x for i, x in enumerate(inputs)}
        fetches = [case.ours(*feed)]
        if upstream is not None:
            given = plo.data("dy", upstream.shape, upstream.dtype)
            fetches += plo.gradients(fetches[0], list(feed), given)
            feed[given] = upstream
    return partial(executor_on(device).run, program, feed, fetches, return_numpy=False)


def pytorch(case: Case, inputs: list[Any], upstream: Any) -> Runner:
    """Every result gets memory of its own, as a fetch does and as the floor counts."""

    def run() -> list[Any]:
        leaves = [x.detach().requires_grad_(upstream is not None) for x in inputs]
        out = case.theirs(*leaves).contiguous()
        gradients = () if upstream is None else torch.autograd.grad(out, leaves, upstream)
        dense = [gradient.contiguous() for gradient in gradients]
        return [out, *(one.clone() if one.is_set_to(upstream) else one for one in dense)]

    return run


def floor_bytes(case: Case, inputs: list[Any], out: Any, with_gradient: bool) -> int:
    """Each pass reads what it needs once, and writes its results."""
    given = sum(x.nbytes for x in inputs)
    again = given * ("inputs" in case.reads) + out.nbytes * ("out" in case.reads)
    return int((given + out.nbytes) * (1 + with_gradient) + again * with_gradient)


def check(case: Case, inputs: list[Any], upstream: Any, results: Sequence[Any]) -> None:
    wide = pytorch(case, [x.float() for x in inputs], upstream)()
    rounding = max(torch.finfo(x.dtype).eps for x in (inputs[0], wide[0]))
    for result, expected in zip(results, wide, strict=True):
        # PyTorch shares a gradient out among equal maxima, and Paddle gives it to each.
        if case.name.startswith("max") and result is not results[0]:
            continue
        error = (torch.from_dlpack(result).float() - expected.float()).abs().max()
        if not error <= max(4 * rounding, 1e-4) * expected.abs().max():
            raise AssertionError(f"{case.name}: differs from PyTorch by {error}")


def measure(case: Case, device: str, dtype: str, rate: float | None) -> Iterator[Row]:
    torch.manual_seed(0)
    inputs = [
        (0.1 + 2 * torch.rand(s, device=device)).to(getattr(torch, dtype)) for s in case.shapes
    ]
    (out,) = pytorch(case, inputs, None)()
    for name, upstream in (("forward", None), ("gradient", torch.randn_like(out))):
        runs = {
            "ours": ours(case, inputs, upstream, device),
            "pytorch": pytorch(case, inputs, upstream),
        }
        check(case, inputs, upstream, runs["ours"]())
        row: Row = {"group": case.group, "case": case.name, "dtype": dtype, "pass": name}
        if rate is None:
            yield row | time_interleaved(runs, rounds=5)
        else:
            floor = floor_bytes(case, inputs, out, upstream is not None) / rate
            yield row | {key: time_on_gpu(run) for key, run in runs.items()} | {"floor": floor}


def summary(label: str, rows: list[Row]) -> list[str]:
    cells = [label, str(len(rows))]
    for key, form in (("pytorch", ".2f"), ("floor", ".0%")):
        if ratios := [row[key] / row["ours"] for row in rows if key in row]:
            cells += [format(statistics.geometric_mean(ratios), form), format(min(ratios), form)]
    return cells


def main() -> None:
    parser = make_parser("ordinary", __doc__)
    parser.add_argument("--case", nargs="+", help="only the cases whose names start so")
    arguments = parser.parse_args()
    hardware, on_gpu = set_up(parser, arguments), arguments.device == "cuda"
    rate = streaming_rate() if on_gpu else None
    rows = [
        row
        for dtype in ("float32", "bfloat16")
        for case in cases(256 if on_gpu else 16, dtype)
        if case.name.startswith(tuple(arguments.case or [""]))
        for row in measure(case, arguments.device, dtype, rate)
    ]
    if not rows:
        parser.error("no case has such a name")
    groups = {row["group"]: [one for one in rows if one["group"] == row["group"]] for row in rows}
    head = ["Ops", "Cases", "Speed over PyTorch's", "Worst"] + ["Of the floor", "Worst"] * on_gpu
    lines = [summary(label, listed) for label, listed in (groups | {"All": rows}).items()]
    publish(arguments.output, "ordinary", hardware, table(head, lines), rows)


if __name__ == "__main__":
    main()
