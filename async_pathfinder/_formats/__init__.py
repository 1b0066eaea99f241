"""Readers that turn bytes into records. They open nothing, and raise only Flaw."""

from __future__ import annotations

import sys

from .._flaws import CUT_SHORT, DAMAGED, Flaw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


_ENCODING = sys.getfilesystemencoding()


def malformed(detail: str) -> Flaw:
    return Flaw(DAMAGED, f"malformed: {detail}")


class Linkage:
    """What a binary tells the loader. `search_path` is its RUNPATH, or else its RPATH."""

    def __init__(
        self,
        soname: str | None,
        needed: tuple[str, ...],
        search_path: str = "",
        is_runpath: bool = False,
    ) -> None:
        self.soname = soname
        self.needed = needed
        self.search_path = search_path
        self.is_runpath = is_runpath


class Bytes:
    """Bounds-checked access to a file of known size, through `read(count, offset)`."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self.size = size
        self._start = 0
        self._window = b""

    def require(self, end: int) -> None:
        if end > self.size:
            raise Flaw(CUT_SHORT, f"cut short: it has {self.size:,} bytes and needs {end:,}")

    def at(self, offset: int, count: int) -> bytes:
        start = offset - self._start
        if start < 0 or start + count > len(self._window):
            self.require(offset + count)
            # Neighbouring fields come from one read, which stays within the pages asked for.
            start, self._start = offset & 4095, offset & ~4095
            self._window = self._read(start + count + 4095 & ~4095, self._start)
            if start + count > len(self._window):
                raise Flaw(CUT_SHORT, "cut short: it shrank while it was read")
        return self._window[start : start + count]

    def string(self, offset: int, limit: int) -> str:
        """The NUL-terminated name at `offset`, which is shorter than `limit`."""
        while True:
            start, window = offset - self._start, self._window
            if start >= 0 and (end := window.find(0, start, start + limit)) >= 0:
                return window[start:end].decode(_ENCODING, "surrogateescape")
            seen = max(0, len(window) - start) if start >= 0 else 0
            if seen >= limit:
                raise malformed(f"it holds a name of over {limit:,} bytes")
            self.at(offset, seen + 1)
