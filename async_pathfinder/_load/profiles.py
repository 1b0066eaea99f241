"""Learns which pages a load touched, and keeps that in the user's cache folder.

Profiles are hints. Nothing that goes wrong here reaches the caller or changes a result.
"""

from __future__ import annotations

import atexit
import os

from .. import _threads as threads
from .._disk import probes
from .._disk.environment import setting
from .._flaws import Flaw
from .._formats import page_profiles
from .._jobs import Job, pool
from .._run import run
from .._waiting import briefly, together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk.environment import Environment

    #: A library's key, its segments, and where it lies in this process.
    Lesson = tuple[bytes, tuple[tuple[int, int, int, bool], ...], int]

#: The last byte of a pagemap entry, to 1 if the page is present or swapped.
_TOUCHED = bytes(value >= 0x40 for value in range(256))
_ENTRIES_PER_READ = 16384
_saving: list[Job[str | None]] = []
_merging = threads.RLock()


def store_path(env: Environment) -> str | None:
    """None where profiles are switched off, or have no home."""
    switch = setting(env.variables.get("ASYNC_PATHFINDER_PROFILES")).lower()
    if switch not in ("", "1", "on", "true", "yes", "0", "off", "false", "no"):
        raise ValueError(f"ASYNC_PATHFINDER_PROFILES must be 'on' or 'off'; got {switch!r}")
    if switch in ("0", "off", "false", "no") or env.platform.windows:
        return None
    cache = env.variables.get("XDG_CACHE_HOME", "")
    cache = cache if os.path.isabs(cache) else env.home and os.path.join(env.home, ".cache")
    folder = env.path("ASYNC_PATHFINDER_CACHE_DIR") or (cache and f"{cache}/async-pathfinder")
    return f"{folder}/page-profiles" if folder else None


def read(path: str) -> dict[bytes, bytes]:
    try:
        return page_profiles.decode(probes.read_start(path, page_profiles.MAX_BYTES + 1)[0])
    except (OSError, Flaw):
        return {}


def _touched(pagemap: int, lesson: Lesson) -> bytes:
    _, segments, base = lesson
    page = os.sysconf("SC_PAGE_SIZE")
    scale, runs = page // page_profiles.PAGE, []
    for offset, size, address, _ in segments:
        first, stop = (base + address) // page, (base + address + size - 1) // page + 1
        flags = b"".join(
            os.pread(pagemap, 8 * min(_ENTRIES_PER_READ, stop - at), 8 * at)[7::8]
            for at in range(first, stop, _ENTRIES_PER_READ)
        ).translate(_TOUCHED)
        flags, end = flags + b"\0", 0
        while (start := flags.find(1, end)) >= 0:
            end = flags.find(0, start)
            runs.append(((offset // page + start) * scale, (end - start) * scale))
    return page_profiles.pack_runs(sorted(runs))


def _save(path: str, lessons: list[Lesson]) -> str | None:
    """Why the profiles were not saved, if they were not."""
    from .._disk import atomic

    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            learned = {lesson[0]: _touched(pagemap.fileno(), lesson) for lesson in lessons}
        if not (learned := {key: runs for key, runs in learned.items() if runs}):
            return "this kernel does not tell which pages were touched"
        # Processes that write at once may lose each other's new entries, and learn them again.
        if not _merging.acquire(timeout=1):
            return f"{path} does not answer"
        try:
            atomic.write(path, page_profiles.encode(learned | read(path)))
        finally:
            _merging.release()
    except OSError as error:
        return f"{error.filename or path}: {error.strerror}"
    return None


def learn(path: str, lessons: list[Lesson]) -> None:
    """Start saving profiles, off the caller's path."""
    _saving[:] = [job for job in _saving if not job.done]
    if len(_saving) < 8:
        _saving.append(pool.hurry(Job(_save, path, lessons)))


def finish(patience: float = 1.0) -> str | None:
    """Wait for the profiles to be saved. Gives the reason if some were not."""
    reasons = run(briefly(patience, together(_saving[:]))) if _saving else []
    return (
        "the cache folder does not answer" if reasons is None else next(filter(None, reasons), None)
    )


def _forget() -> None:
    global _merging
    _merging = threads.RLock()
    _saving.clear()


atexit.register(finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
