"""What a verb can await besides a job, and the clock that both drivers keep.

A verb is a coroutine that belongs to no event loop. It yields to its driver (`_run` or `_tasks`):

    a Job, or a list of them    "wake me when one is done, and now and then anyway"
    a Request                   a service that differs between the drivers

After a wait, the driver sends back whether the clock can be trusted. A time limit is the wrapper
`within`, which throws `Silence` into whatever still waits. So a timeout is an ordinary exception,
and the drivers know no deadlines.
"""

from __future__ import annotations

import os
import sys
from time import monotonic, process_time

from ._jobs import Generic, Job, Silence, T, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Generator, Iterable
    from typing import Any

FOREVER = float("inf")
#: A local disk finishes dozens of jobs in a tick, and a network disk hardly one.
_TICK, _FEW_JOBS = 0.001, 2
#: Ticks grow to this while a fast disk needs no help, since each one interrupts the worker.
_EASY_TICK = 0.004
#: And to this while nothing moves, which bounds both the idle work and a timeout's error.
_LONGEST_TICK = 0.02
#: Few jobs in a tick may also mean one that computes. But none computes for this many.
_STALLED_TICKS = 3
#: A tick that overruns by more has waited for the GIL (5 ms a turn) or for a busy event loop.
_LATE = 0.004
#: The clock counts after this many ticks, if all were on time. In a busy process it counts only
#: after this many in which no job finished: a job needs about ten turns of the GIL.
_CALM_TICKS, _IDLE_TICKS = 3, 60
#: Each read hands the GIL over, and busy threads keep it for the switch interval. So a call that
#: meets them shortens the interval to this for as long as it makes progress.
_SHORT_TURN = 0.0001


class _Awaitable(Generic[T]):
    """Only a generator can talk to the driver, and `await` wants an object."""

    def __init__(self, steps: Generator[Any, Any, T]) -> None:
        self._steps = steps

    def __await__(self) -> Generator[Any, Any, T]:
        return self._steps


class Request:
    def __await__(self) -> Generator[Any, Any, None]:
        yield self


class Survey(Request):
    """Begin these jobs, a list for each search root, and go on."""

    def __init__(self, roots: list[list[Job[Any]]]) -> None:
        self.roots = roots


class Turn(Request):
    """Let the host's other tasks run."""


class Host(Request):
    """Await something of the host's own event loop."""

    def __init__(self, awaitable: Awaitable[object]) -> None:
        self.awaitable = awaitable


class Pacer:
    """One call's waits: how long each may be, and what their lengths say about the disk."""

    def __init__(self) -> None:
        self._ticks = self._idle = self._stalled = self._finished = 0
        self._pause, self._began, self._computed = _TICK, 0.0, 0.0
        self._was_late = False
        #: The host's switch interval, while ours is in force.
        self._interval = 0.0

    def before(self, wanted: Job[Any] | list[Job[Any]]) -> float:
        """Start what is `wanted`. Gives the seconds to wait for a worker's wake-up call."""
        jobs = wanted if isinstance(wanted, list) else [wanted]
        self._finished, self._began, self._computed = pool.finished, monotonic(), process_time()
        for job in jobs:
            if not job.awaited:
                pool.hurry(job)
        return 0 if any(job.done for job in jobs) else self._pause

    def after(self, woken: bool) -> bool:
        """Whether the clock can be trusted: waiting for the GIL is not a silent disk."""
        progress, seconds = pool.finished - self._finished, monotonic() - self._began
        is_computing = process_time() - self._computed > seconds / 2
        self._idle = 0 if progress else self._idle + 1
        if self._idle >= _IDLE_TICKS:
            self.close()
        elif seconds > self._pause + _LATE and is_computing:
            self._was_late = True
            self._shorten_turns()
        if not woken:
            self._tick(progress, is_computing)
        return self._idle >= _IDLE_TICKS or (self._ticks >= _CALM_TICKS and not self._was_late)

    def _tick(self, progress: int, is_computing: bool) -> None:
        self._ticks += 1
        self._stalled = self._stalled + 1 if progress <= _FEW_JOBS else 0
        if self._stalled >= (_STALLED_TICKS if is_computing else 1):
            # More threads do not help a job that computes, but the jobs behind it need one.
            pool.widen(is_slow=not is_computing)
        else:
            pool.reinforce()
        if self._idle >= _IDLE_TICKS:
            self._pause = _LONGEST_TICK
        else:
            self._pause = _EASY_TICK if is_computing and not self._stalled else _TICK

    def _shorten_turns(self) -> None:
        if not self._interval and (theirs := sys.getswitchinterval()) > 2 * _SHORT_TURN:
            self._interval = theirs
            _shortening.add(self)
            sys.setswitchinterval(_SHORT_TURN)

    def close(self) -> None:
        """Give the host its switch interval back, unless it has set another meanwhile."""
        if self._interval and sys.getswitchinterval() < 2 * _SHORT_TURN:
            sys.setswitchinterval(self._interval)
        self._interval = 0.0
        _shortening.discard(self)


_shortening: set[Pacer] = set()


def _close_pacers() -> None:
    """A forked child lacks the threads whose calls would have done this."""
    for pacer in _shortening.copy():
        pacer.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_pacers)


def within(deadline: float, work: Awaitable[T]) -> Awaitable[T]:
    """The result of `work`. From `deadline` on, each wait of its raises Silence."""
    return _Awaitable(_within(deadline, work))


def _within(deadline: float, work: Awaitable[T]) -> Generator[Any, Any, T]:
    steps = work.__await__()
    try:
        wanted = steps.send(None)
        while True:
            # As a list, it is resumed at each tick even from inside a `gather`.
            wanted = [wanted] if isinstance(wanted, Job) else wanted
            try:
                trusted = yield wanted
                expired = trusted and monotonic() >= deadline
            except Silence:
                trusted = expired = True
            is_silent = expired and not any(job.done for job in wanted)
            wanted = steps.throw(Silence()) if is_silent else steps.send(trusted)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        steps.close()


def gather(works: Iterable[Awaitable[T]]) -> Awaitable[list[T | Silence]]:
    """Each one's result, or the Silence that ended it. Any other error ends them all."""
    return _Awaitable(_gather(works))


def _gather(works: Iterable[Awaitable[T]]) -> Generator[Any, Any, list[T | Silence]]:
    everyone = [work.__await__() for work in works]
    results: list[Any] = [None] * len(everyone)
    #: Who waits for one job, by that job; and who waits for a list.
    by_job: dict[Job[Any], list[int]] = {}
    by_list: dict[int, list[Job[Any]]] = {}
    ready: Iterable[int] = range(len(everyone))
    reply: bool | Silence | None = None
    try:
        while True:
            for index in ready:
                steps = everyone[index]
                try:
                    wanted = steps.throw(reply) if isinstance(reply, Silence) else steps.send(reply)
                    while isinstance(wanted, Request):
                        wanted = steps.send((yield wanted))
                except StopIteration as stop:
                    results[index] = stop.value
                except Silence as silence:
                    results[index] = silence
                else:
                    if isinstance(wanted, Job):
                        by_job.setdefault(wanted, []).append(index)
                    else:
                        by_list[index] = wanted
            if not by_job and not by_list:
                return results
            try:
                reply = yield [*by_job, *(job for jobs in by_list.values() for job in jobs)]
                over = [job for job in by_job if job.done]
            except Silence as silence:
                reply, over = silence, list(by_job)
            ready = [*(index for job in over for index in by_job.pop(job)), *by_list]
            by_list = {}
    finally:
        for steps in everyone:
            steps.close()


async def together(works: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first Silence is raised."""
    results = []
    for result in await gather(works):
        if isinstance(result, Silence):
            raise result
        results.append(result)
    return results


def first_of(jobs: list[Job[Any]]) -> Awaitable[None]:
    """Wait until one of `jobs` is done."""

    def steps() -> Generator[Any, Any, None]:
        while jobs and not any(job.done for job in jobs):
            yield jobs

    return _Awaitable(steps())


async def briefly(seconds: float, work: Awaitable[T]) -> T | None:
    """The result of `work`, or None if it is silent for that long: for what we can do without."""
    try:
        return await within(monotonic() + seconds, work)
    except Silence:
        return None
