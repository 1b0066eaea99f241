"""Reads and writes the files that the user names, for the async verbs.

The read uses aiofiles on an asyncio loop of its own, on a worker. So it serves trio too, and a
caller can walk away from a file that hangs: aiofiles would otherwise wait to close it. Its executor
is our pool, since a read that hangs in asyncio's own would hold up the exit.
"""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING, Any

import aiofiles

from . import _tasks as tasks
from ._disk import atomic
from ._jobs import Job, pool

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._jobs import T


class _Workers(Executor):
    def submit(self, function: Callable[..., T], /, *args: Any, **named: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **named))
                except Exception as error:
                    future.set_exception(error)

        pool.hurry(Job(work))
        pool.widen()  # Nobody awaits the job itself, so no tick would do this.
        return future


_workers = _Workers()


async def _on_a_worker(function: Callable[[], T]) -> T:
    """Unlike a search, this tells the caller about an OSError as it is."""

    def attempt() -> T | OSError:
        try:
            return function()
        except OSError as error:
            return error

    if isinstance(outcome := await Job(attempt), OSError):
        raise outcome
    return outcome


async def read(path: str | os.PathLike[str], limit: int) -> bytes:
    async def work() -> bytes:
        async with aiofiles.open(path, "rb", executor=_workers) as file:
            return await file.read(limit)

    return await tasks.run(_on_a_worker(lambda: asyncio.run(work())))


async def write(path: str | os.PathLike[str], content: bytes) -> None:
    """A write that has begun is finished, so that a cancellation leaves no scratch file behind."""
    await tasks.run(_on_a_worker(lambda: atomic.write(path, content)))
