"""The page fetches of one load, a bounded number at a time."""

from __future__ import annotations

import time

from .._jobs import pool
from .._waiting import FOREVER, wait, wait_for
from . import loader, prefetch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._disk.probes import File
    from .._jobs import Job
    from .._platforms import Platform
    from .._waiting import Steps
    from .profiles import Store

_AT_ONCE = 16
_HEAVY = 48 << 20
_GRACE = 0.5


class Fetches:
    def __init__(
        self, platform: Platform, store: Store, held: list[File], timeout: float | None
    ) -> None:
        self._platform = platform
        self._store = store
        self._patience = FOREVER if timeout is None else max(timeout, _GRACE)
        self._known = {file.identity for file in held} | set(loader.handles)
        self._queued: dict[str, File] = {}
        self._running: dict[str, tuple[File, Job]] = {}
        self.finished: dict[str, Job] = {}
        #: The files whose file system stopped answering, and how to say so.
        self.silent: dict[str, str] = {}

    def add(self, files: Iterable[File]) -> None:
        if self._platform.windows:
            return
        new = {f.identity: f for f in files if not f.flaw and f.identity not in self._known}
        self._known.update(new)
        # The largest takes longest to fetch and to open, so it starts first. The smallest follow,
        # to keep the loader busy in the meantime. The queue is taken from its end.
        ordered = sorted([*self._queued.values(), *new.values()], key=lambda file: -file.size)
        lead = 0 if self._running else 1
        self._queued = {file.path: file for file in ordered[lead:] + ordered[:lead]}
        self.top_up()

    def top_up(self) -> None:
        for path in [path for path, (_, job) in self._running.items() if job.done]:
            self.finished[path] = self._running.pop(path)[1]
        started = []
        while self._queued and len(self._running) < _AT_ONCE:
            path, file = self._queued.popitem()
            job = pool.submit(prefetch.fetch, path, file.size, self._platform.machine, self._store)
            self._running[path] = file, job
            started.append(job)
        if started:
            pool.hurry(started)

    def is_over(self, file: File) -> bool:
        return file.path not in self._queued and file.path not in self._running

    def is_heavy(self, file: File) -> bool:
        """Whether opening `file` now would compete for long with the fetches for the processor."""
        return bool(self._running) and self.result(file).size > _HEAVY

    def result(self, file: File) -> prefetch.Fetched:
        job = self.finished.get(file.path)
        return (job and job.value) or prefetch.Fetched()

    def wait(self) -> Steps[None]:
        """Until a fetch ends, or it is clear that none will."""
        jobs, deadline = (
            [job for _, job in self._running.values()],
            time.monotonic() + self._patience,
        )
        yield wait(jobs, deadline)
        if time.monotonic() >= deadline and not any(job.done for job in jobs):
            yield from self._give_up()

    def _give_up(self) -> Steps[None]:
        """Pages are only a hint. But where the file itself is silent, dlopen would hang."""
        stalled, self._running = [file for file, _ in self._running.values()], {}
        dead: dict[object, str] = {}
        # One at a time, so that a dead mount costs one more thread and no more.
        for file in stalled:
            if _device(file) not in dead:
                job = self.finished[file.path] = pool.submit(prefetch.ping, file.path, file.size)
                if not (yield from wait_for(job, time.monotonic() + _GRACE)):
                    dead[_device(file)] = f"{file.path} did not answer within {self._patience:g} s"
        troubled = set(map(_device, stalled))
        for file in [*stalled, *self._queued.values()]:
            if _device(file) in troubled:
                self._queued.pop(file.path, None)
            if _device(file) in dead:
                self.silent[file.path] = dead[_device(file)]


def _device(file: File) -> object:
    return file.identity[0] if isinstance(file.identity, tuple) else None
