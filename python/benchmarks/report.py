"""What the benchmarks share: their options, and how they write results."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from timing import cpu_name

import paddle_lite_ops as plo

Row = dict[str, Any]
_Case = TypeVar("_Case")


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"./run bench {name}", description=description)
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument(
        "--device",
        choices=["cpu", "cuda"],
        default=default_device,
        help="by default, the GPU if there is one",
    )
    parser.add_argument(
        "--threads", type=int, default=plo.get_num_threads(), help="for all, on the CPU"
    )
    parser.add_argument(
        "--output", type=Path, default=Path("output"), help="the folder for the results"
    )
    return parser


def add_filters(parser: argparse.ArgumentParser, passes: Sequence[str]) -> None:
    parser.add_argument("--layer", nargs="+", help="only these layers")
    parser.add_argument("--pass", nargs="+", choices=passes, dest="passes", default=passes)
    parser.add_argument("--layout", nargs="+", choices=["first", "last"], default=["first", "last"])


def load_layers(file: str, names: Sequence[str] | None, device: str) -> list[Row]:
    """The layers of a list beside this file, at the device's batch size."""
    layers: list[Row] = json.loads(Path(__file__).with_name(file).read_text())["layers"]
    known = [layer["name"] for layer in layers]
    for name in names or ():
        if name not in known:
            raise ValueError(f"there is no layer {name!r}; there are {', '.join(known)}")
    for layer in layers:
        layer["shape"][0] = layer["cpu_batch"] if device == "cpu" else layer["shape"][0]
    return [layer for layer in layers if layer["name"] in (names or known)]


def executor_on(device: str) -> plo.Executor:
    return plo.Executor(plo.CUDAPlace(0) if device == "cuda" else plo.CPUPlace())


def random_tensor(shape: Sequence[int], device: str, layout: str, dtype: str | None = None) -> Any:
    """By default float32, but bfloat16 for channels-last on the GPU."""
    usual = "bfloat16" if (device, layout) == ("cuda", "last") else "float32"
    options = {"device": device, "dtype": getattr(torch, dtype or usual)}
    if layout == "first":
        return torch.randn(shape, **options)
    return torch.randn((shape[0], *shape[2:], shape[1]), **options).movedim(-1, 1)


def set_up(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> str:
    """Applies the shared options, and names the hardware."""
    try:
        plo.set_num_threads(arguments.threads)
        executor_on(arguments.device)
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    torch.set_num_threads(arguments.threads)
    if arguments.device == "cuda":
        return str(torch.cuda.get_device_name())
    return f"{cpu_name()}, {arguments.threads} threads, {plo._core.cpu_isa()}"


def with_progress(cases: Sequence[_Case]) -> Iterator[_Case]:
    for number, case in enumerate(cases, 1):
        if sys.stderr.isatty():
            print(f"{number}/{len(cases)}", end="\r", file=sys.stderr)
        yield case


def kernels_of(run: Callable[[], object]) -> list[str]:
    with plo._core.Trace() as trace:
        run()
    return [entry.kernel for entry in trace.entries]


def table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def publish(folder: Path, name: str, hardware: str, tables: str, rows: object) -> None:
    text = f"{hardware}; PyTorch {torch.__version__}\n\n{tables}\n"
    print(text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text)
    results = {"hardware": hardware, "torch": torch.__version__, "seconds": rows}
    (folder / f"{name}.json").write_text(json.dumps(results, indent=1))
