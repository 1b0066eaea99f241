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

    def strings(self, offsets: list[int], limit: int) -> list[str]:
        """The NUL-terminated names at `offsets`, each shorter than `limit`."""
        names = []
        for offset in offsets:
            start = offset - self._start
            end = self._window.find(0, start, start + limit) if start >= 0 else -1
            name = self._window[start:end] if end >= 0 else self._read_string(offset, limit)
            names.append(name.decode(_ENCODING, "surrogateescape"))
        return names

    def _read_string(self, offset: int, limit: int) -> bytes:
        data = b""
        while len(data) < limit:
            here = offset + len(data)
            piece = self.at(here, max(1, min(4096 - here % 4096, self.size - here)))
            text, nul, _ = piece.partition(b"\0")
            data += text
            if nul and len(data) < limit:
                return data
        raise malformed(f"it holds a name of over {limit:,} bytes")
