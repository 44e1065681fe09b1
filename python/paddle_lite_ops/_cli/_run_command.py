"""`plo run`: an ONNX model or a saved program, on arrays or pictures from files."""

import argparse
import re
import statistics
import tokenize
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._graph import _description
from .._graph._feeds import Declared, checked_feeds, spell
from .._graph._passes.graph import Graph
from .._graph._saving import load
from .._place import CPUPlace, CUDAPlace, Place
from .._runtime._executor import Executor
from .._runtime._scope import Scope
from . import _pictures

_Arrays = Mapping[str, NDArray[Any]]
_Run = Callable[[_Arrays], list[Any]]
_Opened = tuple[_Run, Mapping[str, Declared], list[str]]  # With the inputs, and the outputs.
_PROFILE_RUNS = 5
_SHOWN_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="an .onnx file, or a saved program"
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="once for each input: a .npy array, or a .png or .jpg picture",
    )
    parser.add_argument("--gpu", action="store_true", help="run on the first GPU")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="write each output to DIR/NAME.npy"
    )
    parser.add_argument("--profile", action="store_true", help="print each op's kernel and time")
    _pictures.add_arguments(parser)


def _read_array(path: str) -> NDArray[Any]:
    with open(path, "rb") as file:
        try:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise ValueError(f"{path!r} is not a whole .npy file of numbers: {error}") from None
    return array


def _read_inputs(arguments: argparse.Namespace, declared: Mapping[str, Declared]) -> _Arrays:
    arrays = {}
    for option in arguments.input:
        name, _, path = option.partition("=")
        if not name or not path:
            raise ValueError(f"--input must be NAME=FILE, got {option!r}")
        if name in arrays:
            raise ValueError(f"the input {name!r} is given twice")
        if not path.lower().endswith(_pictures.SUFFIXES):
            arrays[name] = _read_array(path)
        elif name in declared:
            arrays[name] = _pictures.read_picture(path, name, declared[name], arguments)
        else:
            checked_feeds({name: path}, declared, ())  # Raises, and lists the inputs.
    return arrays


def _open_onnx(path: Path, place: Place) -> _Opened:
    from ..onnx._model import Model
    from ..onnx._session import Session

    session = Session(Model.read(path), place)
    return session.run, session.declared, session.model.outputs


def _open_saved(path: Path, place: Place) -> _Opened:
    executor, scope = Executor(place), Scope()
    program = load(path, scope)
    names = [variable.name for variable in program.outputs]
    if not names:
        raise ValueError(f"{str(path)!r} names no outputs: save it with a fetch_list")
    # A program that was saved with its training ops is to predict, not to take a step.
    test_clone = program.clone(for_test=True)
    if len(test_clone.outputs) == len(names):
        program = test_clone
    graph = Graph(program, _description.describe(program))
    graph.prune()
    read = {name for op in graph.ops for name in _description.names_in(op["inputs"])} | {*names}
    declared = {variable.name: (variable.dtype, variable.shape) for variable in program.inputs}
    required = [name for name in declared if name in read]

    def run(arrays: _Arrays) -> list[Any]:
        return executor.run(program, checked_feeds(arrays, declared, required), names, scope)

    return run, declared, names


def _is_saved_program(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(10)
    return start[8:] == b'{"' or (path.suffix == ".safetensors" and start[:1] != b"\x08")


def _write_outputs(results: _Arrays, inputs: _Arrays, arguments: argparse.Namespace) -> None:
    folder, taken, stems = arguments.output, set(), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in results.items():
        # ONNX's names may hold slashes, or anything else.
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name).lstrip(".")[:200] or "output"
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        stems[name] = folder / stem
        np.save(folder / f"{stem}.npy", np.asarray(array, order="C"))
        print(f"{name}: {spell(array.dtype, array.shape)} -> {folder / f'{stem}.npy'}")
    if arguments.picture is None:
        return
    drawn = {
        name: _pictures.write_pictures(stems[name], results[name], inputs.values(), arguments)
        for name in stems
    }
    if not any(drawn.values()):
        raise ValueError("--picture needs an output of 3 or 4 axes that is not empty")
    for name, paths in drawn.items():
        for path in paths:
            print(f"{name} -> {path}")


def _print_outputs(results: _Arrays) -> None:
    for name, array in results.items():
        first = array.flat[:_SHOWN_VALUES]
        shown = [
            f"{float(one):.6g}" if array.dtype.kind not in "iub" else str(one) for one in first
        ]
        more = ["..."] * (array.size > _SHOWN_VALUES)
        print(f"{name}: {spell(array.dtype, array.shape)}", *shown, *more)


def _print_profile(run: Callable[[], object]) -> None:
    """Each step's median over a few runs, then the totals by op and kernel."""
    traces = []
    for _ in range(_PROFILE_RUNS):
        with _core.Trace() as trace:
            run()
        traces.append(trace.entries)
    steps = [
        ((same[0].op, same[0].kernel or "-"), statistics.median(one.seconds for one in same))
        for same in zip(*traces, strict=True)
    ]
    total = sum(seconds for _, seconds in steps)
    sums: dict[tuple[str, str], float] = {}
    for kind, seconds in steps:
        sums[kind] = sums.get(kind, 0) + seconds
    counts, width = Counter(kind for kind, _ in steps), max((len(op) for op, _ in sums), default=2)

    def line(first: object, op: str, kernel: str, seconds: float) -> str:
        return f"{first:>5}  {op:<{width}}  {kernel:<18}{seconds * 1e3:9.3f}{seconds / (total or 1):8.1%}"

    header = f"  {'op':<{width}}  {'kernel':<18}{'ms':>9}{'share':>8}"
    print(f"\n step{header}")
    for number, (kind, seconds) in enumerate(steps, 1):
        print(line(number, *kind, seconds))
    print(f"\ncalls{header}")
    for kind, seconds in sorted(sums.items(), key=lambda entry: -entry[1]):
        print(line(counts[kind], *kind, seconds))
    print(line(len(steps), "all", "", total))


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.picture is not None and arguments.output is None:
        raise ValueError("--picture needs --output, for the folder")
    place = CUDAPlace(0) if arguments.gpu else CPUPlace()
    opener = _open_saved if _is_saved_program(arguments.model) else _open_onnx
    run, declared, names = opener(arguments.model, place)
    arrays = _read_inputs(arguments, declared)
    results = dict(zip(names, run(arrays), strict=True))
    if arguments.output is None:
        _print_outputs(results)
    else:
        _write_outputs(results, arrays, arguments)
    if arguments.profile:
        _print_profile(lambda: run(arrays))
