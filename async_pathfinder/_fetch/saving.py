"""Adds what was learned to the store, on a worker, while the application goes on.

That worker imports nothing, since the application may be iterating over `sys.modules`.
"""

from __future__ import annotations

import atexit
import os

from .._disk import atomic
from .._disk.turns import Turn
from .._formats import page_profiles
from .._jobs import Job, pool
from .._run import run
from .._waiting import briefly, together
from . import pagemap, profiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    #: Gives the new entries, and what to tell of them.
    Study = Callable[[], tuple[dict[bytes, bytes], "Outcome"]]
    #: A library's key, its segments, and where it lies in this process.
    Lesson = tuple[bytes, tuple[tuple[int, int, int, bool], ...], int]

#: What was learned or why nothing was, in a sentence; and whether that is a failure.
Outcome = tuple[str, bool]
NO_ANSWER = "the cache folder does not answer", True
#: The seconds for which the exit usually waits.
PATIENCE = 1.0
#: Each job, and the seconds for which the exit waits for it.
_pending: list[tuple[Job[Outcome], float]] = []
_MOST_PENDING = 8
#: A process that writes out of turn may lose another's new entries, which are then learned again.
_LONGEST_TURN = 0.8


def megabytes(runs: bytes) -> float:
    return sum(size for _, size in page_profiles.unpack_runs(runs, 1 << 44)) / 1e6


def _save(path: str, study: Study, earlier: list[Job[Outcome]]) -> Outcome:
    for job in earlier:
        job.result()
    try:
        os.makedirs(folder := os.path.dirname(path), exist_ok=True)
        if not os.access(folder, os.W_OK):
            return f"{folder} is read-only", True
        learned, outcome = study()
        if not learned:
            return outcome
        with Turn(folder, _LONGEST_TURN):
            atomic.write(path, page_profiles.encode(learned | profiles.read(path) | learned))
    except OSError as error:
        return f"{error.filename or path}: {error.strerror}", True
    except Exception as error:  # The application may keep anything in `sys.modules`.
        return repr(error), True
    return outcome


def save(path: str, study: Study, patience: float = PATIENCE) -> Job[Outcome] | None:
    """Start saving the entries that `study` gives, off the caller's path."""
    if len(earlier := [one for one in _pending if not one[0].done]) >= _MOST_PENDING:
        return None
    job = pool.hurry(Job(_save, path, study, [job for job, _ in earlier]))
    _pending[:] = [*earlier, (job, patience)]
    return job


def learn_libraries(path: str, lessons: list[Lesson]) -> None:
    def study() -> tuple[dict[bytes, bytes], Outcome]:
        learned = {
            key: runs
            for key, segments, base in lessons
            if (runs := pagemap.touched((at, size, base + to) for at, size, to, _ in segments))
        }
        size = sum(map(megabytes, learned.values()))
        told = f"learned {size:,.1f} MB of pages in {len(learned)} libraries"
        return learned, (told, False) if learned else (pagemap.SILENT, True)

    save(path, study)


def finish(at_least: float = 0.0) -> list[Outcome]:
    """Wait for the profiles that are being saved."""
    if not (pending := _pending[:]):
        return []
    patience = max(at_least, *(seconds for _, seconds in pending))
    return run(briefly(patience, together(job for job, _ in pending))) or [NO_ANSWER]


atexit.register(finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pending.clear)
