"""Runs a verb's steps on the calling thread. It needs no event loop, and minds none."""

from __future__ import annotations

import time

from ._jobs import held_lock, pool
from ._waiting import FOREVER, Spawn, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._waiting import Steps, T


class _Task:
    def __init__(self, steps: Steps[Any], scheduler: _Scheduler) -> None:
        self.steps = steps
        self.scheduler = scheduler
        self.waiting = Wait((), FOREVER)

    def wake(self) -> None:
        self.scheduler.ready.append(self)
        try:  # noqa: SIM105 - contextlib is slow to import
            self.scheduler.signal.release()
        except RuntimeError:  # Another worker has given the signal.
            pass

    def advance(self) -> None:
        """Run until the steps have to wait. Their end is a StopIteration."""
        while True:
            pool.unwatch(self.waiting.jobs, self.wake)
            request = next(self.steps)
            if isinstance(request, Spawn):
                self.scheduler.add(request.steps)
            elif isinstance(request, Wait):
                self.waiting = request
                if pool.watch(request.jobs, self.wake):
                    return


class _Scheduler:
    def __init__(self) -> None:
        self.tasks: list[_Task] = []
        self.ready: list[_Task] = []
        self.signal = held_lock()

    def add(self, steps: Steps[Any]) -> _Task:
        task = _Task(steps, self)
        self.tasks.append(task)
        self.ready.append(task)
        return task


def run(steps: Steps[T]) -> T:
    scheduler = _Scheduler()
    main = scheduler.add(steps)
    try:
        while True:
            batch = dict.fromkeys([scheduler.ready.pop() for _ in range(len(scheduler.ready))])
            for task in reversed(batch):
                try:
                    task.advance()
                except StopIteration as stop:
                    if task is main:
                        result: T = stop.value
                        return result
            remaining = main.waiting.deadline - time.monotonic()
            if remaining <= 0:
                scheduler.ready.append(main)
            elif not scheduler.ready:
                # In slices, because Windows delivers no Ctrl-C during a wait.
                scheduler.signal.acquire(timeout=min(remaining, 0.5))
    finally:
        for task in scheduler.tasks:
            pool.unwatch(task.waiting.jobs, task.wake)
            task.steps.close()
