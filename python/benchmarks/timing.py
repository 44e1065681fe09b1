"""Medians of repeated runs, in seconds."""

import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import torch

_Key = TypeVar("_Key")
_SLOW, _BRIEF = 0.02, 0.002
_SPINNING = 0.03  # Longer than OpenMP's threads spin after their work.


class OnOwnThreads(partial[Any]):
    """A run that does not use OpenMP's threads, and would have to fight them for the cores."""


def time_on_gpu(run: Callable[[], object], calls: int = 4, replays: int = 7) -> float:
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


def time_dispatched(run: Callable[[], list[Any]], calls: int = 20) -> float:
    """For JAX, which cannot be captured: calls are queued, and the clock waits for the last."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(calls):
            results = run()
        results[-1].block_until_ready()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def _time_once(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def time_interleaved(
    runs: Mapping[_Key, Callable[[], object]], rounds: int = 7
) -> dict[_Key, float]:
    """Takes the runs in turn, in a new order each round, so that they meet the same noise.

    A quick run is timed when it has just run twice, so that each meets caches and threads as it
    leaves them itself. That hardly matters to a slow one, which gets three rounds. One of under
    two milliseconds is timed several times in a round.
    """
    times: dict[_Key, list[float]] = {key: [] for key in runs}
    order = random.Random(0)
    for round in range(rounds):
        for key, run in order.sample(list(runs.items()), len(runs)):
            slow = bool(times[key]) and min(times[key]) > _SLOW
            if slow and round >= 3:
                continue
            if isinstance(run, OnOwnThreads) and torch.get_num_threads() > 1:
                time.sleep(_SPINNING)
            for _ in range(3):
                seconds = _time_once(run)
                if slow or (seconds > 4 * _SLOW):
                    break
            more = min(int(_BRIEF / seconds), 10)
            times[key].append(statistics.median([seconds, *(_time_once(run) for _ in range(more))]))
    return {key: statistics.median(seconds) for key, seconds in times.items()}


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
