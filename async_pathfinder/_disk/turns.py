"""Lets the processes that change one folder take turns."""

from __future__ import annotations

import ctypes
import errno
import os
import sys
import time

from .. import _threads as threads

# Importing `fcntl` would scan sys.path, which may hold a dead mount. Loading has `ctypes` anyway.
_flock = ctypes.CDLL(None, use_errno=True).flock if sys.platform != "win32" else None
_EXCLUSIVE_OR_FAIL, _UNLOCK = 2 | 4, 8
_POLL = 0.005


class Turn:
    """Waits for the others for up to `patience` seconds.

    After that, or on a file system without locks, it goes ahead anyway.
    """

    def __init__(self, folder: str, patience: float) -> None:
        self._folder = folder
        self._deadline = time.monotonic() + patience

    def __enter__(self) -> None:
        if sys.platform != "win32":
            self._descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            while self._is_refused(_EXCLUSIVE_OR_FAIL) and time.monotonic() < self._deadline:
                threads.sleep(_POLL)

    def __exit__(self, *_: object) -> None:
        if sys.platform != "win32":
            # Closing is not enough: a forked child may have the descriptor too.
            self._is_refused(_UNLOCK)
            os.close(self._descriptor)

    def _is_refused(self, operation: int) -> bool:
        assert _flock
        return bool(_flock(self._descriptor, operation)) and ctypes.get_errno() == errno.EAGAIN
