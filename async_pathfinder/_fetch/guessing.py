"""Reads ahead for a library that has no profile, as far as that pays on its disk.

A page fault costs one round trip, and then the transfer of the 128 KiB around it. Reading ahead
saves the round trip, and wastes the transfer where the guess is wrong. So what dlopen is sure to
touch pays wherever a round trip is slow. The rest of the code and data, of which it touches about
a quarter, pays only where a round trip takes as long as the transfer of two such windows.
"""

from __future__ import annotations

import time

from .._disk.probes import OpenFile
from .._formats.page_profiles import PAGE
from . import reading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .._formats.elf_sections import ElfSections

#: The loader reads these sections whole.
_SURE = (b".rela", b".relr", b".gnu.hash", b".init_array", b".ctors", b".data.rel.ro", b".got")
#: Constructors read all over these.
_LIKELY = (b".text", b".rodata", b".dynsym", b".dynstr")
#: They never read GPU code or unwind tables, and little of any other large section.
_UNTOUCHED = (b".nv_fatbin", b"__nv_relfatbin", b".eh_frame", b".gcc_except_table")
_LARGE = 12 << 20
#: The bytes that the disk could transfer in one round trip, from which the likely sections pay.
#: Both guesses take equally long about here.
_WIDE = 224 << 10
_BURST = 256 << 10
#: On a disk that answers sooner, making a guess takes as long as it saves.
_LOCAL = 0.3e-3
#: Between two pages that are needed, a gap of less than this costs less than another request.
_GAP = 32 << 10


def bytes_per_round_trip(path: str) -> float:
    """Measures a disk by one of its files: its latency times its bandwidth, or 0 if it is fast."""
    with OpenFile(path) as file:
        size = file.status.st_size
        # A wait for the GIL or for another thread's request can only lengthen a read.
        slow = sorted(filter(None, reading.latencies(file, [(0, size)], 4)))
        if len(slow) < 2 or slow[0] < _LOCAL:
            return 0
        burst = min(_seconds(file, size * sevenths // 7 & -_BURST) for sevenths in (2, 4, 6))
        # By now the other fetches are waiting for this one, and no longer crowd the disk.
        if sum(0 < seconds < _LOCAL for seconds in reading.latencies(file, [(0, size)], 3)) > 1:
            return 0
        return slow[0] * _BURST / max(burst - slow[0], slow[0] / 100)


def _seconds(file: OpenFile, offset: int) -> float:
    began = time.perf_counter()
    file.read(_BURST, offset)
    return time.perf_counter() - began


def read(file: OpenFile, elf: ElfSections, gauge: Callable[[], float]) -> None:
    """`gauge` gives `bytes_per_round_trip` for the file's disk."""
    if not gauge():
        return
    sections = elf.sections()
    sure = [(at, size) for name, at, size in sections if name.startswith(_SURE)]
    likely = [
        (at, size)
        for name, at, size in sections
        if name.startswith(_SURE + _LIKELY) or (size < _LARGE and not name.startswith(_UNTOUCHED))
    ]
    if not reading.is_cold(file, likely):
        return
    reading.read(file, reading.joined(likely if gauge() > _WIDE else sure, _GAP))
    pages = {offset // PAGE for offset in elf.touched_at_load()}
    reading.read(file, reading.joined([(page * PAGE, 2 * PAGE) for page in pages], _GAP))
