"""Reads and writes the files that the user names, with aiofiles."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING

import aiofiles
import aiofiles.os
import anyio
import anyio.lowlevel
import anyio.to_thread

from ._disk import atomic

if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from ._waiting import T


async def _on_asyncio(work: Coroutine[Any, Any, T]) -> T:
    """aiofiles needs an asyncio loop. Under trio, it gets one of its own on a thread."""
    if isinstance(anyio.lowlevel.current_token().native_token, asyncio.AbstractEventLoop):
        return await work
    return await anyio.to_thread.run_sync(asyncio.run, work)


async def read(path: str | os.PathLike[str], limit: int) -> bytes:
    async def work() -> bytes:
        async with aiofiles.open(path, "rb") as file:
            return await file.read(limit)

    return await _on_asyncio(work())


async def write(path: str | os.PathLike[str], content: bytes) -> None:
    async def work() -> None:
        target = await asyncio.to_thread(atomic.resolve_target, path)
        scratch = atomic.scratch_for(target)
        try:
            async with aiofiles.open(scratch, "xb") as file:
                await file.write(content)
                await file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            await aiofiles.os.replace(scratch, target)
        finally:
            await asyncio.to_thread(atomic.discard, scratch)

    # A write that has begun is finished, so that a cancellation leaves no scratch file behind.
    async def shielded() -> None:
        await asyncio.shield(work())

    await _on_asyncio(shielded())
