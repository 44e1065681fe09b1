"""Runs functions in another process, which a kernel may crash without harm to the caller.

The process is a new interpreter, since neither CUDA nor OpenMP's threads survive a fork. Starting
one takes longer than most checks, so it serves the next call too, unless something went wrong in it.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _core
from .._registry import _registry

# Importing multiprocessing changes sys.modules, so that waits for the first use.
if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Result = TypeVar("_Result")

# An idle worker leaves, to free its share of the GPU. Callers stop counting on it well before.
_IDLE_SECONDS, _REUSE_SECONDS = 20, 10
_MAIN = os.path.join(os.path.dirname(__file__), "_worker_main.py")

_to_caller: "Connection | None" = None  # Only in a worker.
_check = _stage = ""


def announce(check: str) -> None:
    """Tells the caller what a crash from here on is to be put down to."""
    global _check
    _check = check
    _announce_step("")


def _announce_step(step: str) -> None:
    global _stage
    _stage = f"{_check}, while {step}" if step else _check
    if _to_caller is not None:
        _to_caller.send(("stage", _stage))


def stage() -> str:
    """The check that was last announced, with the step of a kernel's audit if one has begun."""
    return _stage


def _leave_with(parent: int) -> None:
    """A kernel that never returns must not outlive a caller that was killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _adopt(settings: dict[str, Any]) -> None:
    os.environ.clear()
    os.environ.update(settings["environment"])
    _core.set_num_threads(settings["threads"])
    _core.set_flags(*settings["flags"])


def _load(*paths: str) -> None:
    for path in paths:
        announce(f"the loading of {path}")
        _registry.load_op_library(path)


def serve(descriptor: int) -> None:
    """The worker's main function."""
    from multiprocessing.connection import Connection

    global _to_caller
    _to_caller = connection = Connection(descriptor)
    # What a kernel starts must not keep the caller from seeing the end of this process.
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to answer.
    threading.Thread(target=_leave_with, args=[os.getppid()], daemon=True).start()
    _core.set_poison(True)
    _core.set_audit_observer(_announce_step)
    with suppress(EOFError, ConnectionError):
        while connection.poll(_IDLE_SECONDS):
            settings, function, arguments = connection.recv()
            try:
                _adopt(settings)
                connection.send(("result", function(*arguments)))
            except Exception as error:
                connection.send(("error", error))
    os._exit(0)


class _Worker:
    def __init__(self) -> None:
        from multiprocessing import Pipe

        self._libraries, self._used = list(_registry.loaded_libraries.values()), time.monotonic()
        self._connection, theirs = Pipe()
        with theirs:
            folders = map(os.path.abspath, sys.path)
            # -u makes C's streams unbuffered too, so what a kernel printed outlasts its crash.
            self._process = subprocess.Popen(
                [sys.executable, "-u", _MAIN, str(theirs.fileno()), *folders],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *self._libraries],
            )
        self.call(_load, *_library_paths())

    def is_usable(self) -> bool:
        return (
            self._libraries == list(_registry.loaded_libraries.values())
            and time.monotonic() < self._used + _REUSE_SECONDS
            and self._process.poll() is None
        )

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Any failure ends the worker, whose memory or CUDA context may be damaged."""
        settings = {
            "environment": dict(os.environ),
            "threads": _core.get_num_threads(),
            "flags": _core.get_flags(),
        }
        try:
            result = self._exchange((settings, function, arguments))
        except BaseException:
            self.stop()
            raise
        self._used = time.monotonic()
        return result

    def _exchange(self, request: object) -> Any:
        kind = "stage"
        value: Any = None
        try:
            self._connection.send(request)
            while kind == "stage":
                kind, value = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            if value is None:
                raise RuntimeError(f"check_op: its process did not start: {cause}") from None
            raise AssertionError(f"a crash ({cause}) in {value}") from None
        if kind == "error":
            raise value
        return value

    def stop(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


def _library_paths() -> list[str]:
    """By name where that still leads to the file, as its dependencies may lie beside it."""
    paths = []
    for path, descriptor in _registry.loaded_libraries.items():
        is_there = os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(descriptor))
        paths.append(path if is_there else f"/proc/self/fd/{descriptor}")
    return paths


# By the process that started them, since a forked child must leave its parent's alone.
_idle: dict[int, list[_Worker]] = {}


@atexit.register
def _stop_idle() -> None:
    for worker in _idle.pop(os.getpid(), []):
        worker.stop()


def isolated(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Calls a module-level function in a process that has this one's ops.

    A crash there is an AssertionError with what the function last announced.
    """
    idle, worker = _idle.setdefault(os.getpid(), []), None
    with suppress(IndexError):
        while not (spare := idle.pop()).is_usable():
            spare.stop()
        worker = spare
    worker = worker or _Worker()
    result: _Result = worker.call(function, *arguments)
    idle.append(worker)
    return result
