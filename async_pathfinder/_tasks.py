"""Runs a verb's steps as anyio tasks: one for the verb, and one for each search root."""

from __future__ import annotations

import time
from contextlib import suppress

import anyio
import anyio.lowlevel

from . import _request as request
from ._jobs import pool
from ._waiting import FOREVER, Spawn, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from anyio.abc import TaskGroup

    from ._waiting import Steps, T


#: The time that a call gets for itself when the one that it waited for has used up all of it.
_LAST_CHANCE = 0.05


async def run(steps: Steps[T]) -> T:
    async with anyio.create_task_group() as group:
        try:
            return await _Driver(group).serve(steps)
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            # Raised inside the group, it would reach the caller wrapped in an ExceptionGroup.
            failure = error
        finally:
            group.cancel_scope.cancel()
    raise failure


class _Flight:
    def __init__(self) -> None:
        self.landed = anyio.Event()
        self.results: list[Any] = []


_flights: dict[object, _Flight] = {}


async def run_once(
    key: tuple[object, ...], timeout: float | None, make_steps: Callable[[float | None], Steps[T]]
) -> T:
    """Equal calls that overlap on one loop share a success. After a failure, each tries itself."""
    key = anyio.lowlevel.current_token().native_token, timeout, *map(_frozen, key)
    try:
        flight = _flights.get(key)
    except TypeError:
        return await run(make_steps(timeout))
    if flight:
        deadline = request.deadline(timeout)
        await flight.landed.wait()
        if flight.results:
            result: T = flight.results[0]
            return result
        return await run(make_steps(timeout and max(deadline - time.monotonic(), _LAST_CHANCE)))
    flight = _flights[key] = _Flight()
    try:
        result = await run(make_steps(timeout))
        flight.results.append(result)
        return result
    finally:
        del _flights[key]
        flight.landed.set()


def _frozen(argument: object) -> object:
    return tuple(argument) if isinstance(argument, list) else argument


class _Driver:
    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._loop = anyio.lowlevel.current_token()
        self._due: list[anyio.Event] = []
        self._called = False

    async def serve(self, steps: Steps[T]) -> T:
        try:
            while True:
                try:
                    step = next(steps)
                except StopIteration as stop:
                    result: T = stop.value
                    return result
                if isinstance(step, Wait):
                    await self._wait(step)
                elif isinstance(step, Spawn):
                    self._group.start_soon(self.serve, step.steps, name="async_pathfinder root")
                else:
                    # A task that a timer or a socket wakes runs only on the loop's next pass.
                    for _ in range(3):
                        await anyio.lowlevel.checkpoint()
        finally:
            steps.close()

    async def _wait(self, wait: Wait) -> None:
        event = anyio.Event()

        def wake() -> None:
            # On a worker. One call into the loop serves all the tasks that a batch of jobs frees.
            self._due.append(event)
            if not self._called:
                self._called = True
                with suppress(anyio.RunFinishedError):
                    self._loop.try_run_sync_soon(self._deliver)

        try:
            if not pool.watch(wait.jobs, wake):
                return
            if wait.deadline == FOREVER:
                await event.wait()
            else:
                with anyio.move_on_after(wait.deadline - time.monotonic()):
                    await event.wait()
        finally:
            pool.unwatch(wait.jobs, wake)

    def _deliver(self) -> None:
        self._called = False
        while self._due:
            self._due.pop(0).set()
