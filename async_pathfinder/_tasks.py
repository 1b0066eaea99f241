"""Drives a verb under anyio: on the caller's task, with one more task for each search root."""

from __future__ import annotations

import sys
from contextlib import suppress
from time import monotonic

import anyio
import anyio.lowlevel

from . import _request as request
from ._errors import PathfinderError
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


def _call_soon() -> Any:
    """This loop's way in from another thread. anyio's own blocks that thread until it is done."""
    if anyio.get_cancelled_exc_class().__module__.startswith("asyncio"):
        return sys.modules["asyncio"].get_running_loop().call_soon_threadsafe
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
        self._call_soon = _call_soon()
        self._news = anyio.Event()
        self._called = False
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
            with anyio.move_on_after(seconds) as scope:
                await self._news.wait()
            if scope.cancelled_caught:
                return False
            self._news = anyio.Event()
        for survey in [survey for survey in self._surveys if survey.done]:
            self._surveys.pop(survey).set()
        return True

    def wake(self) -> None:
        # On a worker. One call into the loop serves all that finish before the loop gets to it.
        if not self._called:
            self._called = True
            with suppress(RuntimeError):  # The loop has been closed.
                self._call_soon(self._announce)

    def _announce(self) -> None:
        self._called = False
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
) -> T:
    """Equal calls that overlap on one loop share a run of `verb(timeout)`.

    A failure is shared only with calls that came before that run began, since it may be out of
    date for the others.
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
