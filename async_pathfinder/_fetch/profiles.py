"""The one store of profiles, in the user's cache folder.

Profiles are hints. Nothing that goes wrong here reaches the caller or changes a result.
"""

from __future__ import annotations

import atexit
import os

from .._disk import probes
from .._disk.environment import setting
from .._flaws import Flaw
from .._formats import page_profiles
from .._jobs import Job, pool
from .._run import run
from .._waiting import briefly, together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .._disk.environment import Environment

    #: Gives the new entries, and what to tell of them.
    Study = Callable[[], tuple[dict[bytes, bytes], "Outcome"]]
    #: A library's key, its segments, and where it lies in this process.
    Lesson = tuple[bytes, tuple[tuple[int, int, int, bool], ...], int]

#: What was learned or why nothing was, in a sentence; and whether that is a failure.
Outcome = tuple[str, bool]
_saving: list[Job[Outcome]] = []
_MOST_PENDING = 8
#: A process that writes out of turn may lose another's new entries, which are then learned again.
_LONGEST_TURN = 0.8


def store_path(env: Environment) -> str | None:
    """None where profiles are switched off, or have no home."""
    switch = setting(env.variables.get("ASYNC_PATHFINDER_PROFILES")).lower()
    if switch not in ("", "1", "on", "true", "yes", "0", "off", "false", "no"):
        raise ValueError(f"ASYNC_PATHFINDER_PROFILES must be 'on' or 'off'; got {switch!r}")
    if switch in ("0", "off", "false", "no") or env.platform.windows:
        return None
    return f"{folder}/page-profiles" if (folder := env.cache_folder()) else None


def read(path: str) -> dict[bytes, bytes]:
    try:
        return page_profiles.decode(probes.read_start(path, page_profiles.MAX_BYTES + 1)[0])
    except (OSError, Flaw):
        return {}


def megabytes(runs: bytes) -> float:
    return sum(size for _, size in page_profiles.unpack_runs(runs, 1 << 44)) / 1e6


def _save(path: str, study: Study, earlier: list[Job[Outcome]]) -> Outcome:
    from .._disk import atomic

    for job in earlier:
        job.result()
    try:
        os.makedirs(folder := os.path.dirname(path), exist_ok=True)
        if not os.access(folder, os.W_OK):
            return f"{folder} is read-only", True
        learned, outcome = study()
        if not learned:
            return outcome
        with atomic.Turn(folder, _LONGEST_TURN):
            atomic.write(path, page_profiles.encode(learned | read(path) | learned))
    except OSError as error:
        return f"{error.filename or path}: {error.strerror}", True
    return outcome


def save(path: str, study: Study) -> Job[Outcome] | None:
    """Start saving the entries that `study` gives, off the caller's path."""
    if len(earlier := [job for job in _saving if not job.done]) >= _MOST_PENDING:
        return None
    job = pool.hurry(Job(_save, path, study, earlier))
    _saving[:] = [*earlier, job]
    return job


def learn_libraries(path: str, lessons: list[Lesson]) -> None:
    def study() -> tuple[dict[bytes, bytes], Outcome]:
        from . import pagemap

        learned = {
            key: runs
            for key, segments, base in lessons
            if (runs := pagemap.touched((at, size, base + to) for at, size, to, _ in segments))
        }
        size = sum(map(megabytes, learned.values()))
        told = f"learned {size:,.1f} MB of pages in {len(learned)} libraries"
        return learned, (told, False) if learned else (pagemap.SILENT, True)

    save(path, study)


def finish(patience: float = 1.0) -> list[Outcome]:
    """Wait for the profiles that are being saved."""
    outcomes = run(briefly(patience, together(_saving[:]))) if _saving else []
    return [("the cache folder does not answer", True)] if outcomes is None else outcomes


atexit.register(finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_saving.clear)
