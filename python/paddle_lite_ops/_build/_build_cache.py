"""Builds a library once for each content of its sources and headers, and each set of flags.

A folder is named after all that is known before compiling. Which headers count is known only
afterwards, so each library in it has a manifest that lists them, with their digests.
"""

import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from . import _cache_space, _toolchain
from ._toolchain import Toolchain


def default_folder() -> Path:
    if chosen := os.environ.get("PLO_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paddle_lite_ops"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _digests(paths: Iterable[Path | str]) -> dict[str, str]:
    return {str(path): _digest(Path(path).read_bytes()) for path in paths}


def _find(folder: Path) -> Path | None:
    for manifest in _cache_space.matching(folder, "*.json"):
        # A file that is gone or damaged only means another build.
        with suppress(OSError, ValueError, TypeError, KeyError):
            listed, library = json.loads(manifest.read_bytes()), manifest.with_suffix(".so")
            if _digests(listed["read"]) != listed["read"]:
                continue
            _cache_space.keep(library)
            if _digest(library.read_bytes()) == listed["library"]:
                return library
    return None


def _prerequisites(rule: Path) -> list[str]:
    """The files in a rule for make."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").split(": ", 1)[1]
    words = re.findall(r"(?:\\[ #]|\S)+", text)
    return [os.path.abspath(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]


def _build(folder: Path, sources: Sequence[Path], toolchain: Toolchain, verbose: bool) -> Path:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        started, draft = time.time_ns(), Path(temporary, "library.so")
        passes = [command for source in sources for command in toolchain.compile_commands(source)]
        objects = [Path(temporary, f"{index}.o") for index in range(len(passes))]
        commands = [
            [*command, "-MMD", "-MF", str(file.with_suffix(".d")), "-o", str(file)]
            for command, file in zip(passes, objects, strict=True)
        ]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda command: _toolchain.run(command, verbose), commands))
        _toolchain.run(toolchain.link_command(objects, draft, len(passes) > len(sources)), verbose)

        files = {path for file in objects for path in _prerequisites(file.with_suffix(".d"))}
        files.update(os.path.abspath(flag) for flag in toolchain.libraries if os.path.isfile(flag))
        read, library_digest = _digests(sorted(files)), _digest(draft.read_bytes())
        library = draft.replace(folder / f"{library_digest}.so")
        _cache_space.keep(library)
        # What was edited meanwhile may not be what was compiled.
        if not any(started <= os.stat(path).st_mtime_ns <= time.time_ns() for path in read):
            manifest = Path(temporary, "manifest")
            manifest.write_text(json.dumps({"read": read, "library": library_digest}))
            manifest.replace(library.with_suffix(".json"))
        return library


def library_for(
    name: str, sources: Sequence[Path], toolchain: Toolchain, root: Path, verbose: bool
) -> Path:
    headers = _digests(sorted(_toolchain.INCLUDE.rglob("*.*h")))
    key = _digest(json.dumps([_digests(sources), headers, toolchain.identity()]).encode())
    folder = root.absolute() / f"{name}-{key}"
    if found := _find(folder):
        return found
    limit = _cache_space.limit()
    try:
        with _cache_space.building_in(folder):
            return _find(folder) or _build(folder, sources, toolchain, verbose)
    finally:
        _cache_space.trim(folder.parent, limit)
