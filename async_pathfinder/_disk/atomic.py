"""Changes files so that other processes see the old content or the new, and never a part."""

from __future__ import annotations

import os
import sys
import time

from .. import _threads as threads

if sys.platform != "win32":
    import fcntl

_LOCK_POLL = 0.005


def scratch_for(target: str) -> str:
    return f"{target}.{os.urandom(6).hex()}.tmp"


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """It replaces what a link leads to, and never a device or a folder."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(0, "it is not a regular file")
    scratch = scratch_for(target)
    try:
        with open(scratch, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    finally:
        if os.path.lexists(scratch):
            os.unlink(scratch)


class Turn:
    """Among the processes that change `folder`, one at a time does, for up to `patience` seconds.

    After that, or on a file system without locks, it goes ahead anyway.
    """

    def __init__(self, folder: str, patience: float) -> None:
        self._folder = folder
        self._deadline = time.monotonic() + patience

    def __enter__(self) -> None:
        if sys.platform != "win32":
            self._descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            while not self._lock(exclusive=True) and time.monotonic() < self._deadline:
                threads.sleep(_LOCK_POLL)

    def __exit__(self, *_: object) -> None:
        if sys.platform != "win32":
            # Closing is not enough: a forked child may have the descriptor too.
            self._lock(exclusive=False)
            os.close(self._descriptor)

    def _lock(self, *, exclusive: bool) -> bool:
        assert sys.platform != "win32"
        try:
            fcntl.flock(
                self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_UN
            )
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True
