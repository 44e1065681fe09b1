"""A program and its persistable values, to and from one file."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import _core
from .._runtime._scope import Scope, global_scope
from . import _description, _file_format
from ._program import Program, Variable, VariableLike, as_list

_Path = str | os.PathLike[str]


def _check_arguments(label: str, path: object, scope: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{label}: path must be a string or a path, got {type(path).__name__}")
    if not isinstance(scope, Scope):
        raise TypeError(f"{label}: scope must be a Scope, got {type(scope).__name__}")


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
    core, persistent = program._core, _core.saved_values_of(program._core)
    values = scope._snapshot(persistent)
    for name, (shape, dtype, starts_as_zeros) in persistent.items():
        if name not in values:
            if not (starts_as_zeros or core.is_written(core.find(name))):
                raise ValueError(
                    f"save: the scope has no value for {name!r}: set it, or run the startup program"
                )
            continue
        value = values[name]
        if (value.shape, value.dtype.name) != (shape, dtype):
            raise ValueError(
                f"save: the scope's {name!r} must have the shape {shape} and the dtype "
                f"{dtype}, got {value.shape} and {value.dtype}"
            )
    _replace_file(path, _file_format.encode(description, values))


def load(path: _Path, scope: Scope | None = None, overwrite: bool = False) -> Program:
    """Returns a saved program, and puts its values into the scope.

    If the scope has another value under one of their names, that is an error unless `overwrite` is
    set. After any error the scope is as it was.
    """
    scope = global_scope() if scope is None else scope
    _check_arguments("load", path, scope)
    program = Program()
    try:
        saved = _core.SavedProgram(Path(path).read_bytes(), program._core)
    except ValueError as error:
        raise ValueError(f"load: cannot open {os.fspath(path)!r}: {error}") from None
    program._parameters, program.outputs = dict.fromkeys(saved.parameters), saved.outputs
    if not overwrite:
        scope._check_shared(saved.has)
    try:
        saved.put(program._core, scope._core, bool(overwrite))
    except ValueError as error:
        raise ValueError(f"load: {error}: give a new Scope, or overwrite=True") from None
    scope._tell_sharer()
    return program
