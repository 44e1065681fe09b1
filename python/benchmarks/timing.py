"""Medians of repeated runs, in seconds."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path

import torch


def time_on_gpu(run: Callable[[], object], calls: int = 4, replays: int = 11) -> float:
    """Replays a graph of a few calls, timed by events."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(calls):
            run()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in pairwise(events))) / calls / 1e3


def streaming_rate() -> float:
    """Bytes a second, read plus written, of an elementwise kernel on 1 GiB."""
    x = torch.randn(1 << 28, device="cuda")
    out = torch.empty_like(x)
    return (2 << 30) / time_on_gpu(lambda: torch.neg(x, out=out))


def time_interleaved(runs: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """Takes the runs in turn, so that they meet the same noise. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
