"""The resolver's only window on the disk.

Asking for a fact never blocks: it gives the value or raises Pending, and whoever runs the
resolver waits and calls again. So the code above this reads as if the disk were in memory.
"""

from __future__ import annotations

from .._jobs import Job, pool
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable
    from typing import Any, TypeVar

    from .._jobs import Call
    from .._platforms import Platform

    T = TypeVar("T")
    Item = TypeVar("Item")


_UNKNOWN = object()


class Pending(Exception):  # noqa: N818 - a signal, not an error
    """The answer needs all of `jobs`, and not all have answered."""

    #: The shared piece of work that they hold up, if any. All who need it wait as one.
    resume: Call | None = None

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs


def blocker(jobs: list[Job]) -> Job | None:
    """One of `jobs` that has not answered: the last, which is likely to finish last."""
    for job in reversed(jobs):
        if not job.done or (job.error and isinstance(job.error, OSError)):
            return job
    return None


def each(function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Map `function` over `items`, so that all of them ask for their facts at once."""
    results, jobs = [], []
    for item in items:
        try:
            results.append(function(item))
        except Pending as pending:
            jobs += pending.jobs
    if jobs:
        raise Pending(jobs)
    return results


class Facts:
    """Each probe runs once. What is derived from facts alone is kept beside them."""

    def __init__(self, platform: Platform, *, every_kind: bool = False) -> None:
        self.platform = platform
        #: Until something else is asked for, only the folders of libraries are read.
        self.every_kind = every_kind
        self._jobs: dict[Call, Job] = {}
        self._derived: dict[Call, Any] = {}
        self._held_up: dict[Call, list[Job]] = {}

    def ask(self, probe: Callable[..., Any], *args: Hashable) -> Job:
        job = self._jobs.get((probe, args))
        if job is None:
            job = self._jobs[probe, args] = pool.submit(probe, *args)
        return job

    def get(self, probe: Callable[..., T], *args: Hashable) -> T:
        value: T = self.value(self._jobs.get((probe, args)) or self.ask(probe, *args))
        return value

    @staticmethod
    def value(job: Job) -> Any:
        if job.done and job.error is None:
            return job.value
        if job.done and not isinstance(job.error, OSError):
            return job.result()
        raise Pending([job])

    def derive(self, function: Callable[..., T], *args: Hashable) -> T:
        """`function(self, *args)`, worked out once."""
        call = function, args
        value: T = self._derived.get(call, _UNKNOWN)
        if value is _UNKNOWN:
            try:
                if call in self._held_up and blocker(self._held_up[call]):
                    raise Pending(self._held_up[call])
                value = self._derived[call] = function(self, *args)
            except Pending as pending:
                self._held_up[call], pending.resume = pending.jobs, (self.derive, (function, *args))
                raise
        return value

    def listing(self, folder: str) -> probes.Listing:
        return self.get(probes.list_folder, folder, self.platform.windows)

    def library(self, path: str) -> probes.File:
        return self.get(probes.check_library, path, self.platform)

    def text(self, path: str, limit: int) -> str:
        return self.get(probes.read_start, path, limit)[0].decode("utf-8", "replace")

    def rests_on(self, job: Job) -> bool:
        return self._jobs.get(job.call) is job

    def settled(self, without: Callable[..., Any]) -> Facts:
        """A copy that keeps only the answers in hand, less those of the probe `without`."""
        facts = Facts(self.platform, every_kind=self.every_kind)
        facts._jobs = {
            call: job
            for call, job in list(self._jobs.items())
            if job.done and not job.error and call[0] is not without
        }
        return facts

    def widened(self) -> Facts:
        """The same facts, for a search of every kind."""
        facts = Facts(self.platform, every_kind=True)
        facts._jobs = self._jobs
        return facts
