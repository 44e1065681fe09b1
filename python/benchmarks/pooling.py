"""Times pooling beside its peers. docs/performance.md gives the method."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import pooling_report
import torch
from pooling_cases import EXTRA_PASS, LISTS, PASSES, Case, load_cases
from pooling_peers import PEERS, torch_compile, version_of
from pooling_runners import Runner, check, inputs_for, ours
from report import Row, add_filters, kernels_of, make_parser, publish, set_up, with_progress
from timing import streaming_rate, time_dispatched, time_interleaved, time_on_gpu

import paddle_lite_ops as plo


def runners_for(
    case: Case, x: Any, upstream: Any, peers: list[str]
) -> dict[tuple[str, int], Runner]:
    runners = {("ours", 0): ours(case, x, upstream)}
    for peer in peers:
        found = PEERS[case.device][peer](case, x, upstream)
        runners |= {(peer, number): run for number, run in enumerate(found)}
    return runners


def measure_on_gpu(case: Case, peers: list[str], rate: float) -> Row:
    x, upstream = inputs_for(case)
    runners = runners_for(case, x, upstream, peers)
    check(case, x, upstream, runners["ours", 0]())
    sizes = x.numel(), upstream.numel(), x.element_size()
    row: Row = {"kernels": kernels_of(runners["ours", 0]), "floor": case.floor_bytes(*sizes) / rate}
    for (name, _), run in runners.items():
        row[name] = time_dispatched(run) if name == "jax" else time_on_gpu(run)
    if case.is_max:
        row["ignore_cost"] = time_on_gpu(ours(case, x, upstream, nan_policy="ignore")) / row["ours"]
    if case.with_mask:
        more_bytes = case.floor_bytes(*sizes, mask=8) / case.floor_bytes(*sizes)
        row["int64_cost"] = (
            time_on_gpu(ours(case, x, upstream, mask_dtype="int64")) / row["ours"] / more_bytes
        )
    return row


def measure_on_cpu(case: Case, peers: list[str], threads: int) -> Row:
    plo.set_num_threads(threads)
    torch.set_num_threads(threads)
    x, upstream = inputs_for(case)
    runners = runners_for(case, x, upstream, peers)
    results = runners["ours", 0]()
    check(case, x, upstream, results)
    if ("onnxruntime", 0) in runners:
        theirs = torch.from_numpy(runners["onnxruntime", 0]()[0])
        torch.testing.assert_close(theirs, torch.from_dlpack(results[0]), rtol=1e-3, atol=1e-3)
    del results
    words = (x.movedim(1, -1) if case.layout == "last" else x).flatten().view(torch.uint8)
    runners["read", 0] = words[: words.numel() // 4 * 4].view(torch.float32).sum
    row: Row = {"threads": threads, "kernels": kernels_of(runners["ours", 0])}
    for (name, _), seconds in time_interleaved(runners).items():
        row[name] = min(seconds, row.get(name, seconds))
    return row


def fill_compile_cache(case: Case) -> None:
    torch_compile(case, *inputs_for(case))[0]()
    torch.cuda.empty_cache()


def choose_peers(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> dict[str, str]:
    """Their versions, by name."""
    known, versions = PEERS[arguments.device], {}
    for peer in [] if arguments.no_peer else arguments.peer or known:
        if peer not in known:
            parser.error(f"on {arguments.device} the peers are {', '.join(known)}; got {peer!r}")
        if version := version_of(peer):
            versions[peer] = version
        elif arguments.peer:
            parser.error(f"{peer} is not installed")
        else:
            print(f"{peer} is not installed, and is left out", file=sys.stderr)
    return versions


def main() -> None:
    parser = make_parser("pooling", __doc__)
    add_filters(parser, [*PASSES, EXTRA_PASS])
    parser.set_defaults(passes=PASSES, threads=None)
    parser.add_argument("--list", choices=list(LISTS), default="networks", help="which layers")
    parser.add_argument(
        "--peer", nargs="+", help="; ".join(f"on {d}: {', '.join(p)}" for d, p in PEERS.items())
    )
    parser.add_argument(
        "--no-peer", action="store_true", help="check against PyTorch, but time no peer"
    )
    arguments = parser.parse_args()
    counts = (
        sorted({1, plo.get_num_threads()}) if arguments.threads is None else [arguments.threads]
    )
    arguments.threads = counts[-1]
    hardware, device, peers = (
        set_up(parser, arguments),
        arguments.device,
        choose_peers(parser, arguments),
    )
    try:
        cases = load_cases(
            arguments.list, device, arguments.layer, arguments.layout, arguments.passes
        )
    except ValueError as error:
        parser.error(str(error))

    if "compile" in peers:
        # Compiling takes far longer than timing, so it goes first, side by side, into its disk cache.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        workers = min(
            len(cases), len(os.sched_getaffinity(0)), torch.cuda.mem_get_info()[0] // (5 << 30)
        )
        with ProcessPoolExecutor(max(workers, 1), multiprocessing.get_context("spawn")) as pool:
            list(pool.map(fill_compile_cache, cases))
    rate = streaming_rate() if device == "cuda" else 0
    hardware += f", streaming at {rate / 1e12:.2f} TB/s" if rate else ""
    rows = [
        {"layer": case.name, "layout": case.layout, "pass": case.pass_name}
        | (
            measure_on_gpu(case, list(peers), rate)
            if rate
            else measure_on_cpu(case, list(peers), threads)
        )
        for threads, case in with_progress(
            [(t, c) for t in counts[-1 if rate else 0 :] for c in cases]
        )
    ]
    name = f"pooling-{device}" + ("" if arguments.list == "networks" else f"-{arguments.list}")
    hardware += "".join(
        f"; {pooling_report.NAMES[peer]} {version}"
        for peer, version in peers.items()
        if peer not in ("torch", "compile")
    )
    publish(arguments.output, name, hardware, pooling_report.tables(rows), rows)
    pooling_report.chart(rows, arguments.output / f"{name}.png", hardware)


if __name__ == "__main__":
    main()
