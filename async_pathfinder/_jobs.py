"""Jobs, and the threads that run them. Every blocking call of the package is a job.

A job runs once, on a worker. A caller gets its result with `await job`, and another job with
`job.result()`, which runs it on the spot if no thread has begun it.

The host may interrupt a caller at any instruction (Ctrl-C), or re-enter the package there (a signal
handler, `__del__`). So nothing here takes a lock: every shared change is one atomic operation on a
list, set or dict, and a caller that waits calls `Pool.widen` when nothing moves, which also mends
a step that an interrupt cut short.

Workers are bare daemon threads, so one that is stuck on a dead mount holds neither the host's
thread pool nor the exit. There is one while the disk is fast, since more would only fight for the
GIL, and while it is slow, each worker that takes a job starts another for the rest. So only jobs
that block cost a thread. Each leaves when the queue is empty.
"""

from __future__ import annotations

import atexit
import errno
import os
import sys
from time import monotonic

from . import _threads as threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import LockType
    from collections.abc import Callable, Generator, Iterable
    from typing import Any, TypeVar
    from typing import Generic as Generic

    T = TypeVar("T")
    Item = TypeVar("Item")
else:  # `typing` takes as long to import as a search takes to run.
    T, Generic = None, {None: object}

#: A disk that was slow is taken for slow this long, which spans the pauses within one call.
_SLOW_MEMORY = 0.05
#: No healthy read takes this long. Later calls share such a job rather than repeat it.
_STUCK_AFTER = 0.25
#: Out of descriptors, a job tries again for half a second: our other workers hold them briefly.
_SHORTAGE_PAUSE, _SHORTAGE_TRIES = 0.002, 250
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
#: How long a fork or the exit waits for workers that are about to leave, and how often it looks.
_FAREWELL, _FAREWELL_STEP = 0.05, 0.0002


class Silence(Exception):  # noqa: N818 - callers turn it into a result or an error of their own
    """`place` did not answer: in time, or at all, for the reason `failure`."""

    def __init__(self, place: str = "", failure: str | None = None) -> None:
        self.place = place
        self.failure = failure


class Job(Generic[T]):
    """One blocking call. Once `done`, it has a `value` or an `error`."""

    __slots__ = (
        "_sleepers",
        "args",
        "awaited",
        "done",
        "error",
        "function",
        "key",
        "ticket",
        "value",
    )
    value: T

    def __init__(self, function: Callable[..., T], *args: object, key: object = None) -> None:
        self.function, self.args = function, args
        #: Equal for jobs that read the same thing.
        self.key = key
        self.done = self.awaited = False
        self.error: Exception | None = None
        #: Whoever takes the one item runs the job.
        self.ticket = [True]
        #: A held lock for each other job that waits for this one.
        self._sleepers: list[LockType] = []

    @property
    def place(self) -> str:
        """What it reads, for messages."""
        return next((arg for arg in self.args if isinstance(arg, str) and arg), "this process")

    def run(self) -> None:
        try:
            self.ticket.pop()
        except IndexError:
            return
        try:
            pool.running[self] = monotonic()
            self.value = self.function(*self.args)
        except OSError as error:
            self._recover(error)
        except Exception as error:
            self.error = error
        except BaseException:  # Ctrl-C, where no thread can start and the caller does the work.
            self.error = Silence(self.place, "interrupted")
            raise
        finally:
            self.done = True
            pool.finished += 1
            pool.running.pop(self, None)
            for sleeper in self._sleepers:
                sleeper.release()

    def _recover(self, error: OSError) -> None:
        for _ in range(_SHORTAGE_TRIES):
            if error.errno not in _SHORTAGES:
                break
            threads.sleep(_SHORTAGE_PAUSE)
            try:
                self.value = self.function(*self.args)
                return
            except OSError as again:
                error = again
            except Exception as other:
                self.error = other
                return
        self.error = Silence(self.place, error.strerror or str(error))

    def result(self) -> T:
        """For other jobs only: it blocks."""
        if not self.done:
            self.run()
        if not self.done:
            self._sleepers.append(signal := threads.held_lock())
            if not self.done:
                signal.acquire()
        if self.error:
            raise self.error
        return self.value

    def __await__(self) -> Generator[Any, Any, T]:
        try:
            while not self.done:
                yield self
        except Silence:
            raise Silence(self.place) from None
        if self.error:
            raise self.error
        return self.value


class Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Also after a fork, whose child has none of the workers."""
        self._awaited: list[Job[Any]] = []
        self._ahead: list[Job[Any]] = []
        self._workers: set[object] = set()
        self._slow_until = 0.0
        #: Whether a worker has been started that has not yet looked at the queue.
        self._is_starting = False
        self._mounts: bytes | None = None
        #: How many threads there may be. The second worker finds out the true figure.
        self.limit = threads.MIN_THREADS
        self._knows_limit = False
        #: The threads that are inside the pool.
        self.idents: set[int] = set()
        #: When each running job began.
        self.running: dict[Job[Any], float] = {}
        #: Only its changes matter, so a count that is lost in a race does no harm.
        self.finished = 0
        #: Called by a worker that finds the queue empty.
        self.wakers: set[Callable[[], None]] = set()
        self.exiting = False

    def start(self, job: Job[T]) -> Job[T]:
        """Run `job` when there is room. Such jobs get half of the threads at most."""
        if job.ticket:
            self._ahead.append(job)
            self._staff()
        return job

    def start_first(self, jobs: list[Job[Any]]) -> None:
        """Like `start`, but ahead of the others that nobody waits for."""
        if jobs:
            self._ahead[:0] = jobs
            self._staff()

    def hurry(self, job: Job[T]) -> Job[T]:
        """Run `job`, which somebody waits for, ahead of the others."""
        if job.ticket and not job.awaited:
            self._awaited.append(job)
            job.awaited = True
            self._staff()
        return job

    def withdraw(self, jobs: Iterable[Job[Any]]) -> None:
        """Unqueue jobs that were only started ahead. One that is awaited later still runs."""
        if self._ahead:
            unwanted = set(jobs)
            self._ahead = [job for job in self._ahead if job not in unwanted]

    def widen(self, *, is_slow: bool = True) -> None:
        """Add a thread. If the disk `is_slow`, let every queued job have one of its own."""
        if is_slow:
            self._slow_until = monotonic() + _SLOW_MEMORY
        if self._awaited or self._ahead:
            self._spawn()
        if not self._workers or sys.is_finalizing():
            self._drain()

    def reinforce(self) -> None:
        """Jobs are finishing, but they may all be another call's, on workers that it keeps."""
        if self._awaited and len(self._workers) != 1:
            self._spawn()

    def _staff(self) -> None:
        if not self._workers or (not self._is_starting and monotonic() < self._slow_until):
            self._spawn()

    def _spawn(self) -> None:
        if self._workers and len(self._workers) >= self.limit // (1 if self._awaited else 2):
            return
        token, started = object(), False
        try:
            self._workers.add(token)
            self._is_starting = True
            started = threads.start(self._work, token)
        finally:
            if not started:
                self._is_starting = False
                self._workers.discard(token)

    def _work(self, token: object) -> None:
        try:
            if len(self._workers) > 1 and not self._knows_limit:
                self._knows_limit, self.limit = True, threads.affordable()
            self._is_starting = False
            self._drain()
        finally:
            self._workers.discard(token)
        # A job that came just now saw this worker, and so got none of its own.
        if not self._workers and (self._awaited or self._ahead):
            self._spawn()
        for wake in self.wakers.copy():
            wake()

    def _drain(self) -> None:
        ident = threads.get_ident()
        try:
            self.idents.add(ident)
            while job := self._take():
                if self._awaited or self._ahead:
                    self._staff()
                job.run()
        finally:
            self.idents.discard(ident)

    def _take(self) -> Job[Any] | None:
        crowded = len(self._workers) > 1 and len(self._workers) > self.limit // 2
        for queue in (self._awaited,) if crowded else (self._awaited, self._ahead):
            try:
                return queue.pop(0)
            except IndexError:
                continue
        return None

    def suspect_all(self) -> None:
        """A call has timed out: whatever still runs counts as stuck from now on."""
        for job in self.running.copy():
            self.running[job] = -_STUCK_AFTER
            if job.done:
                self.running.pop(job, None)

    def stuck(self) -> list[Job[Any]]:
        since = monotonic() - _STUCK_AFTER
        running = self.running.copy().items()
        return [job for job, began in running if began < since and job.key and not job.done]

    def sort_out(self, mounts: bytes) -> tuple[list[Job[Any]], list[Job[Any]]]:
        """The stuck jobs that a new call should share, and those that it should try again.

        Trying again costs a thread, so it is done once, and then once per change of the mount
        table: the old thread may stay stuck on a mount that has been replaced. The last quarter
        of the threads is never spent on it.
        """
        stuck = self.stuck()
        if mounts == self._mounts:
            return stuck, []
        spare = max(0, self.limit * 3 // 4 - len(self._workers))
        shared = [job for job in stuck if job.awaited][spare:]
        self._mounts = None if shared else mounts
        retried = [job for job in stuck if job not in shared]
        for job in retried:
            self.running.pop(job, None)
        return shared, retried

    def settle(self) -> None:
        """Let workers leave before a fork or the exit."""
        deadline = monotonic() + _FAREWELL
        while self._workers and monotonic() < deadline:
            threads.sleep(_FAREWELL_STEP)


def each(function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """A map for use inside a job. On a slow disk, other threads take their share."""
    items = list(items)
    if len(items) == 1:
        return [function(items[0])]
    jobs = [Job(function, item) for item in items]
    pool.start_first(jobs[1:])
    return [job.result() for job in jobs]


def _at_exit() -> None:
    pool.exiting = True
    pool.settle()


pool = Pool()
atexit.register(_at_exit)
if sys.platform != "win32":
    os.register_at_fork(before=pool.settle, after_in_child=pool.reset)
