"""glibc's `ld.so.cache`, in its old, new and combined formats."""

from __future__ import annotations

import os
from struct import iter_unpack, unpack_from

from .._flaws import CUT_SHORT, UNFIT, Flaw
from . import malformed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MAX_BYTES = 64 << 20
MAX_PATH_BYTES = 4096

_OLD_MAGIC, _NEW_MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
#: An entry's flags for each ELF machine: glibc 2, and that processor's 64-bit ABI.
_FLAGS = {62: 0x0303, 183: 0x0A03, 21: 0x0503}


def entries(data: bytes, machine: int, prefixes: tuple[str, ...] = ("",)) -> list[tuple[str, str]]:
    """(name, path) of each library for `machine` whose name has one of `prefixes`.

    The cache's order is kept, except that builds for optional processor features (hwcaps) come
    last: only the loader knows which of them this processor can run.
    """
    if len(data) > MAX_BYTES:
        raise Flaw(UNFIT, f"over the limit of {MAX_BYTES >> 20} MiB")
    strings, table = _table(data)
    wanted, flags = tuple(map(os.fsencode, prefixes)), _FLAGS[machine]
    rows = [row for row in table if data.startswith(wanted, strings + row[1]) and row[0] == flags]
    budget = MAX_BYTES

    def text(offset: int) -> str:
        nonlocal budget
        start = strings + offset
        end = data.find(b"\0", start, start + MAX_PATH_BYTES)
        budget -= end - start
        if end < 0 or budget < 0:
            raise malformed("its names are out of bounds")
        return os.fsdecode(data[start:end])

    return [(text(row[1]), text(row[2])) for row in sorted(rows, key=lambda row: any(row[3:]))]


def _table(data: bytes) -> tuple[int, Iterator[tuple[int, ...]]]:
    """Where string offsets count from, and the (flags, name, path[, hwcap]) rows."""
    start = 0
    if data.startswith(_OLD_MAGIC) and len(data) >= 16:
        old_end = 16 + 12 * unpack_from("<I", data, 12)[0]
        start = old_end + 7 & ~7
        if not data.startswith(_NEW_MAGIC, start):
            return old_end, _rows(data, "<iII", 16, old_end)
    if not data.startswith(_NEW_MAGIC, start) or len(data) < start + 48:
        raise Flaw(UNFIT, "not a loader cache")
    end = start + 48 + 24 * unpack_from("<I", data, start + 20)[0]
    return start, _rows(data, "<iII4xQ", start + 48, end)


def _rows(data: bytes, layout: str, start: int, end: int) -> Iterator[tuple[int, ...]]:
    if end > len(data):
        raise Flaw(CUT_SHORT)
    return iter_unpack(layout, data[start:end])
