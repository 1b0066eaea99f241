"""Drives a verb under anyio: on the caller's task, with one more task for each search root."""

from __future__ import annotations

import sys
from contextlib import suppress
from time import monotonic

import anyio
import anyio.lowlevel

from . import _request as request
from ._errors import PathfinderError, SearchTimeoutError
from ._jobs import Job, pool
from ._waiting import Host, Pacer, Request, Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Any

    from anyio.abc import TaskGroup

    from ._jobs import T

#: A task that a timer or a socket wakes runs only on the loop's third pass.
_PASSES_PER_TURN = 3


def _asyncio_loop() -> Any:
    """None under trio."""
    is_asyncio = anyio.get_cancelled_exc_class().__module__.startswith("asyncio")
    return sys.modules["asyncio"].get_running_loop() if is_asyncio else None


def _call_soon() -> Any:
    """This loop's way in from another thread. anyio's own blocks that thread until it is done."""
    if loop := _asyncio_loop():
        return loop.call_soon_threadsafe
    return sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon


async def run(verb: Coroutine[Any, Any, T]) -> T:
    driver = _Driver(verb)
    try:
        await anyio.lowlevel.checkpoint()
        pool.wakers.add(driver.wake)
        # Cancelling a root's task cancels its group, but must not end the verb. So it goes on.
        while not driver.outcome:
            async with anyio.create_task_group() as group:
                await driver.serve(group)
    except BaseExceptionGroup as errors:  # trio raises Ctrl-C in whichever task is running.
        others = errors.split(anyio.get_cancelled_exc_class())[1]
        raise (others or errors).exceptions[0] from None
    finally:
        pool.wakers.discard(driver.wake)
        verb.close()
    # Raised inside the group, an error would reach the caller wrapped in an ExceptionGroup.
    if not isinstance(driver.outcome, StopIteration):
        raise driver.outcome
    result: T = driver.outcome.value
    return result


class _Driver:
    def __init__(self, verb: Coroutine[Any, Any, object]) -> None:
        self._verb = verb
        self._loop, self._call_soon = _asyncio_loop(), _call_soon()
        self._news = anyio.Event()
        self._called = self._has_news = False
        self._reply: bool | None = None
        #: The surveys that have a task, and what that task sleeps on.
        self._surveys: dict[Job[Any], anyio.Event] = {}
        #: How the verb ended: StopIteration carries its result.
        self.outcome: BaseException | None = None

    async def serve(self, group: TaskGroup) -> None:
        pacer = Pacer()
        try:
            while True:
                wanted, self._reply = self._verb.send(self._reply), False
                if not isinstance(wanted, Request):
                    self._reply = pacer.after(await self._sleep(pacer.before(wanted)))
                elif isinstance(wanted, Survey):
                    for root in wanted.roots:
                        group.start_soon(self._drive_root, root, name="async_pathfinder root")
                elif isinstance(wanted, Host):
                    await wanted.awaitable
                else:
                    for _ in range(_PASSES_PER_TURN):
                        await anyio.lowlevel.checkpoint()
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as outcome:
            self.outcome = outcome
        finally:
            pacer.close()
            pool.withdraw(self._surveys)
            # Letting the tasks end costs a tenth of cancelling them.
            while self._surveys:
                self._surveys.popitem()[1].set()

    async def _drive_root(self, surveys: list[Job[Any]]) -> None:
        """Start one root's surveys and see them through."""
        if self.outcome:
            return
        events = [
            self._surveys.setdefault(survey, anyio.Event())
            for survey in surveys
            if not pool.start(survey).done
        ]
        for over in events:
            await over.wait()

    async def _sleep(self, seconds: float) -> bool:
        """Whether there was news before `seconds` had passed."""
        if seconds:
            await self._wait(seconds)
            self._news = anyio.Event()
            if not self._has_news:
                return False
            self._has_news = False
        for survey in [survey for survey in self._surveys if survey.done]:
            self._surveys.pop(survey).set()
        return True

    async def _wait(self, seconds: float) -> None:
        if not self._loop:
            with anyio.move_on_after(seconds):
                await self._news.wait()
            return
        # In older releases of anyio, a scope that expires can swallow the host's `Task.cancel`.
        timer = self._loop.call_later(seconds, self._news.set)
        try:
            await self._news.wait()
        finally:
            timer.cancel()

    def wake(self) -> None:
        # On a worker. One call into the loop serves all that finish before the loop gets to it.
        if not self._called:
            self._called = True
            with suppress(RuntimeError):  # The loop has been closed.
                self._call_soon(self._announce)

    def _announce(self) -> None:
        self._called, self._has_news = False, True
        self._news.set()


class _Flight:
    def __init__(self) -> None:
        self.landed = anyio.Event()
        self.results: list[Any] = []
        self.error: PathfinderError | None = None


_flights: dict[object, _Flight] = {}


async def run_once(
    key: tuple[object, ...],
    timeout: float | None,
    verb: Callable[[float | None], Coroutine[Any, Any, T]],
    *,
    loads: bool = False,
) -> T:
    """Equal calls that overlap on one loop share a run of `verb(timeout)`.

    A failure is shared only with calls that came before that run began, since it may be out of
    date for the others. Those run again, in what is left of their time. But a verb that `loads`
    may take longer than its timeout on a healthy disk, so there only a run that timed out counts.
    """
    deadline, waited = request.deadline(timeout), False
    key = _call_soon(), timeout, *(tuple(one) if type(one) is list else one for one in key)
    try:
        hash(key)
    except TypeError:
        return await run(verb(timeout))
    while flight := _flights.get(key):
        await flight.landed.wait()
        if flight.results:
            result: T = flight.results[0]
            return result
        if flight.error and waited:
            raise flight.error
        waited = True
        if loads and not isinstance(flight.error, SearchTimeoutError):
            deadline = request.deadline(timeout)
    flight = _Flight()
    try:
        _flights[key] = flight
        left = max(deadline - monotonic(), 0) if timeout and waited else timeout
        flight.results.append(result := await run(verb(left)))
        return result
    except PathfinderError as error:
        flight.error = error
        raise
    finally:
        _flights.pop(key, None)
        flight.landed.set()
