"""Real threads, whatever the host has patched, and how many of them the process can afford."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")
    _native = _thread
else:
    # gevent and eventlet put greenlets into `_thread`. A second instance of it is untouched.
    _native = _thread.__loader__.create_module(_thread.__spec__)
    _thread.__loader__.exec_module(_native)

MAX_THREADS, MIN_THREADS = 64, 4
#: The address space that glibc reserves for a thread: an arena, and a stack as `ulimit -s` says.
_ARENA, _USUAL_STACK = 64 << 20, 8 << 20
#: Under `ulimit -v`, our threads take this share of the limit at most. Libraries need the rest.
_SHARE = 1 / 16

get_ident = _native.get_ident
RLock = _native.RLock


def held_lock() -> _thread.LockType:
    """A one-shot signal: `acquire` waits for a `release` from any thread."""
    lock = _native.allocate_lock()
    lock.acquire(False)
    return lock


def sleep(seconds: float) -> None:
    held_lock().acquire(timeout=seconds)


def start(function: Callable[..., None], *args: object) -> bool:
    """Whether a daemon thread could be started."""
    try:
        return not sys.is_finalizing() and bool(_native.start_new_thread(function, args))
    except RuntimeError:
        return False


def call(function: Callable[[], T]) -> T:
    """The result of `function`, run on a thread of its own if one can be started."""
    results: list[T] = []
    errors: list[Exception] = []
    over = held_lock()

    def work() -> None:
        try:
            results.append(function())
        except Exception as error:
            errors.append(error)
        over.release()

    if not start(work):
        return function()
    over.acquire()
    if errors:
        raise errors[0]
    return results[0]


def own_file(name: str) -> bytes:
    """A file of /proc/self, which never blocks; empty where there is none."""
    try:
        with open(f"/proc/self/{name}", "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, PermissionError):
        return b""


def limit_on(what: bytes) -> int | None:
    # Not `resource`: importing it scans sys.path, which may hold the mount that is dead.
    words = own_file("limits").partition(b"Max " + what)[2].split(None, 1)
    return int(words[0]) if words and words[0].isdigit() else None


def affordable() -> int:
    try:
        if (limit := limit_on(b"address space")) is None:
            return MAX_THREADS
        per_thread = _ARENA + (limit_on(b"stack size") or _USUAL_STACK)
    except OSError:  # Out of descriptors.
        return MAX_THREADS
    return max(MIN_THREADS, min(MAX_THREADS, int(limit * _SHARE / per_thread)))
