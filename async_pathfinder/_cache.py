"""The one result cache, for every task, thread and event loop.

A View is the machine as seen since one moment: a table of jobs, each of which reads one thing once,
and the answers that were drawn from them. A finished job never changes, so a View's answers agree.
Looking afresh means making another View. An entry appears whole, in one step, or not at all.
"""

from __future__ import annotations

import os
import sys

from . import _request as request
from . import _threads as threads
from ._disk import Facts, environment, process
from ._disk.order import SearchOrder
from ._jobs import Job, pool
from ._platforms import PLATFORMS, host_name
from ._waiting import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: Orders the starts of calls and the births of Views.
tick = iter(range(1, sys.maxsize)).__next__


class View:
    def __init__(self, facts: Facts | None = None, born: int = 0) -> None:
        self.facts = facts or Facts(PLATFORMS[host_name()])
        self.born = born or tick()
        #: What the process has mapped. It is not among the facts, since it changes far sooner.
        self.process = Job(process.mapped_code)
        #: Finished results by their verb's arguments.
        self.answers: dict[object, Any] = {}

    def assume(self, variables: dict[str, str]) -> View:
        """Search as if the process had these environment variables."""
        self.facts.jobs[SearchOrder, ()] = Job(SearchOrder, variables)
        return self

    async def prepare(self) -> None:
        """Before a call: drop what failed, decide about stuck jobs, and read the environment."""
        jobs = self.facts.jobs
        shared: list[Job[Any]] = []
        retried: list[Job[Any]] = []
        if pool.stuck():
            shared, retried = pool.sort_out(await Job(threads.own_file, "mountinfo"))
        for job in [job for job in jobs.copy().values() if job.error] + retried:
            if jobs.get(job.key) is job:
                jobs.pop(job.key, None)
        for job in shared:
            jobs.setdefault(job.key, job)
        if self.process.error:
            self.process = Job(process.mapped_code)
        first: list[Job[Any]] = [self.facts.probe(SearchOrder), self.process]
        await together(first)


class Cache:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        #: The "current" View, and the "freshest" that a miss has made. It is a dict so that two
        #: threads agree on the first View, and a new one so that old calls cannot write to it.
        self.views: dict[str, View] = {}
        #: Changes with each `clear`.
        self.epoch = object()

    def answer(self, key: object, timeout: float | None) -> Any:
        """A finished result, or None."""
        if timeout is not request.DEFAULT_TIMEOUT:
            request.deadline(timeout)  # Malformed is malformed, whatever is cached.
        view = self.views.get("current")
        try:
            return view.answers.get(key) if view else None
        except TypeError:  # The verb will say which argument is malformed.
            return None

    def current(self) -> View:
        return self._shared("current", 0)

    def born_after(self, moment: int) -> View:
        """A View younger than that tick. Callers that miss together share it."""
        return self._shared("freshest", moment)

    def _shared(self, role: str, moment: int) -> View:
        # A `__del__` on a worker would wait for the very job that it interrupted.
        if threads.get_ident() in pool.idents:
            return View()
        views = self.views
        view = views.get(role) or views.setdefault(role, View())
        if view.born < moment:
            view = views[role] = View()
        return view

    def replace(self, old: View, new: View) -> View:
        if (views := self.views).get("current") is old:
            views["current"] = new
        return new

    def renew(self, old: View) -> View:
        """Keep what `old` read from the disk, and look again at the process."""
        return self.replace(old, View(old.facts, old.born))

    def after_fork(self) -> None:
        """The child has none of the workers, but what they had finished still holds."""
        old = self.views.get("current")
        self.clear()
        if old:
            view = self.views["current"] = View(born=old.born)
            view.facts.jobs.update((key, job) for key, job in old.facts.jobs.items() if job.done)


cache = Cache()


def clear_cache() -> None:
    """Forget every answer. Libraries stay loaded."""
    cache.clear()
    environment.anchored.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=cache.after_fork)
