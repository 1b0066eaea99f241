"""Which pages of its files this process has touched, as the kernel tells."""

from __future__ import annotations

import os

from .._formats import page_profiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

#: The last byte of a pagemap entry, to 1 if the page is present or swapped.
_TOUCHED = bytes(value >= 0x40 for value in range(256))
_ENTRIES_PER_READ = 16384
SILENT = "this kernel does not tell which pages were touched"


def touched(mappings: Iterable[tuple[int, int, int]]) -> bytes:
    """Packed runs, for one file's (file offset, size, address). Empty where there is no pagemap."""
    page = os.sysconf("SC_PAGE_SIZE")
    scale, runs = page // page_profiles.PAGE, []
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            for offset, size, address in mappings:
                first, stop = address // page, (address + size - 1) // page + 1
                flags = b"".join(
                    os.pread(pagemap.fileno(), 8 * min(_ENTRIES_PER_READ, stop - at), 8 * at)[7::8]
                    for at in range(first, stop, _ENTRIES_PER_READ)
                ).translate(_TOUCHED)
                flags, end = flags + b"\0", 0
                while (start := flags.find(1, end)) >= 0:
                    end = flags.find(0, start)
                    runs.append(((offset // page + start) * scale, (end - start) * scale))
    except (FileNotFoundError, PermissionError):
        return b""
    return page_profiles.pack_runs(sorted(runs))
