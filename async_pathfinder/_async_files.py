"""Reads and writes the files that the user names, for the async verbs.

Each is one job from open to close. So it serves trio too, and a caller can walk away from a file
that hangs, which the worker closes if it ever answers.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import aiofiles

from . import _tasks as tasks
from ._disk import atomic
from ._jobs import Job
from ._run import run

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._jobs import T


class _Worker:
    """All that aiofiles asks of a loop. Under gevent, a real loop on a worker leaks descriptors."""

    async def run_in_executor(self, _: None, function: Callable[[], T]) -> T:
        return function()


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
    async def work(loop: Any) -> bytes:
        file = await aiofiles.open(path, "rb", loop=loop)
        try:
            return await file.read(limit)
        finally:
            await file.close()

    return await tasks.run(_on_a_worker(lambda: run(work(_Worker()))))


async def write(path: str | os.PathLike[str], content: bytes) -> None:
    """A write that has begun is finished, so that a cancellation leaves no scratch file behind."""
    await tasks.run(_on_a_worker(lambda: atomic.write(path, content)))
