"""Keeps the cache of builds within its bound, while other processes build in it and load from it.

Two kinds of lock protect what is in use, and the system drops both when their holder dies. A folder's
file `lock` is held to build in it or to delete from it. A library is held, shared, by each process
that has been given it.
"""

import fcntl
import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_DEFAULT_MEGABYTES = 256
# The cache may be a folder of the user's, so only what has these names is ever deleted.
_FOLDER = re.compile(r".+-[0-9a-f]{20}")
_LIBRARY = "[0-9a-f]" * 20 + ".so"

_kept: dict[Path, int] = {}


def limit() -> int:
    """In bytes."""
    given = os.environ.get("PLO_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch("[0-9]+", given):
        raise ValueError(f"PLO_CACHE_MB must be a whole number of megabytes, got {given!r}")
    return int(given) << 20


def matching(folder: Path, pattern: str) -> list[Path]:
    """Unlike Path.glob, it takes a folder that another process deletes meanwhile as empty."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]


def keep(library: Path) -> None:
    """Marks it as just used, and keeps it from deletion for as long as this process lives.

    It may have been deleted during the wait, so the caller reads it afterwards.
    """
    descriptor = os.open(library, os.O_RDONLY)
    earlier, _kept[library] = _kept.get(library), descriptor
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    if earlier is not None:
        os.close(earlier)
    with suppress(OSError):  # A cache may be read-only.
        os.utime(descriptor)


def _lock(folder: Path, how: int) -> IO[bytes]:
    """A FileNotFoundError means that the folder was deleted before the lock came free."""
    lock = (folder / "lock").open("wb")
    try:
        fcntl.flock(lock, how)
        if not os.path.samestat(os.fstat(lock.fileno()), os.stat(folder / "lock")):
            raise FileNotFoundError(folder)
    except BaseException:
        lock.close()
        raise
    return lock


@contextmanager
def building_in(folder: Path) -> Iterator[None]:
    """Makes the folder, and waits until no other process builds in it or deletes from it."""
    lock = None
    while lock is None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
        try:
            lock = _lock(folder, fcntl.LOCK_EX)
        except FileNotFoundError:
            if folder.is_symlink():  # It leads nowhere, and would the next time too.
                raise
    with lock:
        yield


def _delete(folder: Path, library: Path | None) -> None:
    """Deletes the library, what killed builds left, and the folder if that empties it.

    Raises an OSError instead of waiting for a lock.
    """
    with _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for leftover in matching(folder, "tmp*"):
            shutil.rmtree(leftover, ignore_errors=True)
        if library is not None:
            with library.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                library.with_suffix(".json").unlink(missing_ok=True)
                library.unlink()
        if os.listdir(folder) == ["lock"]:
            (folder / "lock").unlink()
            folder.rmdir()


def trim(root: Path, limit: int) -> None:
    """Deletes the libraries that were used longest ago, until the rest fit or are all in use."""
    builds = []
    for folder in (lock.parent for lock in matching(root, "*/lock")):
        if not _FOLDER.fullmatch(folder.name) or folder.is_symlink():
            continue
        with suppress(OSError):
            _delete(folder, None)
        for library in matching(folder, _LIBRARY):
            with suppress(OSError):
                status, manifest = library.stat(), library.with_suffix(".json")
                size = status.st_size + (manifest.stat().st_size if manifest.exists() else 0)
                builds.append((status.st_mtime_ns, size, library))
    excess = sum(size for _, size, _ in builds) - limit
    for _, size, library in sorted(builds):
        if excess <= 0:
            break
        with suppress(OSError):
            _delete(library.parent, library)
            excess -= size
