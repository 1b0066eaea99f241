"""Drives a verb on the calling thread. It needs no event loop, and minds none."""

from __future__ import annotations

from . import _threads as threads
from ._jobs import Job, pool
from ._waiting import Host, Pacer, Request, Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from ._jobs import T


def run(verb: Coroutine[Any, Any, T]) -> T:
    signal, pacer = threads.held_lock(), Pacer()
    surveys: list[Job[Any]] = []

    def wake() -> None:
        try:  # noqa: SIM105 - contextlib is slow to import
            signal.release()
        except RuntimeError:  # Another worker has given the signal.
            pass

    try:
        pool.wakers.add(wake)
        wanted = verb.send(None)
        while True:
            trusted = False
            if not isinstance(wanted, Request):
                pause = pacer.before(wanted)
                trusted = pacer.after(not pause or signal.acquire(timeout=pause))
            elif isinstance(wanted, Survey):
                surveys += [pool.start(job) for root in wanted.roots for job in root]
            elif isinstance(wanted, Host):
                getattr(wanted.awaitable, "close", bool)()
                raise ValueError("progress must be a plain function here; await needs a loop")
            wanted = verb.send(trusted)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        pacer.close()
        pool.wakers.discard(wake)
        pool.withdraw(surveys)
        verb.close()
