"""A program and its persistable values, to and from one file."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from .. import _core
from .._registry._registry import list_ops
from .._runtime._scope import Scope, global_scope
from . import _description, _file_format
from ._program import Program, Variable, VariableLike, as_list

_Path = str | os.PathLike[str]


def _check_arguments(label: str, path: object, scope: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{label}: path must be a string or a path, got {type(path).__name__}")
    if not isinstance(scope, Scope):
        raise TypeError(f"{label}: scope must be a Scope, got {type(scope).__name__}")


def _persistent(program: Program) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape and dtype of each value that belongs in the program's file."""
    core = program._core
    variables = (Variable(program, number) for number in range(core.size()[1]))
    step = {_core.RANDOM_STEP: ((1,), "int64")} if core.draws_at_each_run() else {}
    return {v.name: (v.shape or (), str(v.dtype)) for v in variables if v.persistable} | step


def _starts_as_zeros(program: Program, name: str) -> bool:
    return name == _core.RANDOM_STEP or program._core.zeros_if_absent(program._core.find(name))


def _replace_file(path: _Path, content: bytes) -> None:
    """Writes beside the file and renames, so that the path never holds part of one."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"save: path must name a regular file, got {os.fspath(path)!r}")
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    # The rename itself must reach the disk too, where the file system can promise that.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def save(
    program: Program,
    path: _Path,
    fetch_list: Sequence[VariableLike] | VariableLike | None = None,
    scope: Scope | None = None,
) -> None:
    """Writes the program and the scope's values of its persistable variables.

    `fetch_list` becomes the loaded program's `outputs`. If the save fails or is killed, an earlier
    file at the path stays whole.
    """
    scope = global_scope() if scope is None else scope
    if not isinstance(program, Program):
        raise TypeError(f"save: program must be a Program, got {type(program).__name__}")
    _check_arguments("save", path, scope)
    description = _description.describe(program)
    if fetch_list is not None:
        numbers = [program._number(fetch, "save: a fetch") for fetch in as_list(fetch_list)]
        description["outputs"] = [Variable(program, number).name for number in numbers]
    core, persistent = program._core, _persistent(program)
    values = scope._snapshot(persistent)
    for name, declared in persistent.items():
        if name not in values:
            if not (_starts_as_zeros(program, name) or core.is_written(core.find(name))):
                raise ValueError(
                    f"save: the scope has no value for {name!r}: set it, or run the startup program"
                )
            continue
        value = values[name]
        if (value.shape, value.dtype.name) != declared:
            raise ValueError(
                f"save: the scope's {name!r} must have the shape {declared[0]} and the dtype "
                f"{declared[1]}, got {value.shape} and {value.dtype}"
            )
    _replace_file(path, _file_format.encode(description, values))


def _read(content: bytes) -> tuple[Program, _file_format.Values]:
    description, values = _file_format.decode(content)
    missing = sorted({op["type"] for op in description["ops"]}.difference(list_ops()))
    if missing:
        raise ValueError(
            f"it needs ops that are not loaded: {', '.join(missing)}. Load their library first, or "
            "upgrade paddle_lite_ops if they are its own"
        )
    program = Program()
    _description.rebuild(description, program)
    declared = _persistent(program)
    for name, value in values.items():
        if (value.shape, value.dtype.name) != declared.get(name):
            raise ValueError(f"its tensor {name!r} fits no variable of its program")
    return program, values


def _brief(error: Exception) -> str:
    """A damaged file's values may be of any length, and pybind11 would list its signatures."""
    text = str(error)
    if "incompatible function arguments" in text:
        return "a field has the wrong type"
    return text if len(text) <= 1000 else f"{text[:800]} ... {text[-200:]}"


def load(path: _Path, scope: Scope | None = None, overwrite: bool = False) -> Program:
    """Returns a saved program, and puts its values into the scope.

    If the scope has another value under one of their names, that is an error unless `overwrite` is
    set. After any error the scope is as it was.
    """
    scope = global_scope() if scope is None else scope
    _check_arguments("load", path, scope)
    label = f"load: cannot open {os.fspath(path)!r}"
    try:
        program, values = _read(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{label}: {_brief(error)}") from None
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{label}: its program is not one that this release can build: {_brief(error)}"
        ) from None

    # The count of random steps is nobody's work, so it is never in the way.
    guarded = [] if overwrite else sorted(values.keys() - {_core.RANDOM_STEP})
    if taken := [name for name in guarded if scope._holds_another(name, values[name])]:
        raise ValueError(
            f"load: the scope already has another value for {taken[0]!r}"
            + (f" and {len(taken) - 1} more" if taken[1:] else "")
            + ": give a new Scope, or overwrite=True"
        )
    # What the file lacks starts afresh, whatever an earlier run has left in the scope.
    afresh = {
        name: np.zeros(shape, _core.to_dtype(dtype))
        for name, (shape, dtype) in _persistent(program).items()
        if name in scope and name not in values and _starts_as_zeros(program, name)
    }
    scope.update({**values, **afresh})
    return program
