"""Brings in the pages that dlopen will touch, many at a time; it would fault them in singly."""

from __future__ import annotations

import ctypes
import errno
import os
import time

from .._disk.probes import OpenFile
from .._flaws import Flaw
from .._formats import page_profiles
from .._formats.elf import Elf
from .._record import Record
from . import profiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._disk.facts import Facts

    Extents = list[tuple[int, int]]

#: The kernel cuts one piece of advice down to the read-ahead: 128 KiB or more, which we double.
_PIECE = 256 << 10
#: FUSE and NFS cannot say what is cached. There, a page that comes faster than this was.
_MEMORY = 0.1e-3
#: From here on a guess pays. A block device is short of bandwidth sooner than a network is.
_SLOW_NETWORK, _SLOW_DEVICE = 0.4e-3, 1.5e-3
#: dlopen reads these sections whole, and constructors read all over the likely ones.
_CERTAIN = (b".rela", b".gnu.hash", b".init_array", b".data.rel.ro", b".got")
_LIKELY = (b".text", b".rodata", b".lrodata")
#: It never reads GPU code or unwind tables, and little of any other large section.
_UNTOUCHED = (b".nv_fatbin", b"__nv_relfatbin", b".eh_frame", b".gcc_except_table")
#: Pieces that one fetch asks for ahead of those that have arrived.
_IN_FLIGHT = 16
_LARGE, _LARGE_DATA = 8 << 20, 128 << 20


# Not os.preadv: conda's builds of Python lack its flags.
_preadv2 = (
    getattr(ctypes.CDLL(None, use_errno=True), "preadv2", None) if os.name == "posix" else None
)
_RWF_NOWAIT = 8


class Fetched(Record):
    """`changed`: the file is no longer the one that was checked. `unlearned`: it has no profile."""

    changed: bool = False
    #: How much had to be read, which also tells how long its dlopen will compute.
    size: int = 0
    unlearned: tuple[bytes, tuple[tuple[int, int, int, bool], ...]] | None = None


def fetch(facts: Facts, path: str, size: int, store: str | None) -> Fetched:
    """Return when the pages of the library at `path` are in memory."""
    try:
        with OpenFile(path) as file:
            if file.status.st_size != size:
                return Fetched(changed=True)
            file.advise("RANDOM")
            elf = Elf(file.contents(), facts.platform.machine)
            key = (elf.build_id() or file.read(64)) + size.to_bytes(8, "little")
            if store and (runs := facts.get(profiles.read, store).get(key)):
                extents = page_profiles.unpack_runs(runs, size)
                is_cold = any(_latencies(file, extents))
                return Fetched(size=_read_ahead(file, extents) if is_cold else 0)
            read = _read_ahead(file, _guess(file, elf))
            return Fetched(size=read, unlearned=(key, tuple(elf.segments())))
    except (Flaw, FileNotFoundError):
        return Fetched(changed=True)


def ping(_: Facts, path: str, size: int) -> Fetched:
    """Return when the file system has shown that it still serves `path`."""
    with OpenFile(path) as file:
        list(_latencies(file, [(0, size)]))
        return Fetched(changed=file.status.st_size != size)


def _is_cached(file: OpenFile, offset: int) -> bool | None:
    """None where the file system cannot say."""
    if _preadv2 is None:
        return None
    byte = ctypes.c_char()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
    count = _preadv2(file.descriptor, vector, 1, ctypes.c_int64(offset), _RWF_NOWAIT)
    # Linux 5.9 and 5.10 answer a miss with 0 bytes, the others with EAGAIN.
    return count > 0 if count >= 0 or ctypes.get_errno() == errno.EAGAIN else None


def _latencies(file: OpenFile, extents: Extents) -> Iterator[float]:
    """How long it takes to read each of three bytes spread over `extents`; 0 from memory."""
    stride = sum(size for _, size in extents) // 4 + 1
    skip = stride
    for offset, size in extents:
        while skip < size:
            start = time.perf_counter()
            if not (cached := _is_cached(file, offset + skip)):
                file.read(1, offset + skip)
            seconds = time.perf_counter() - start
            yield 0 if cached or (cached is None and seconds < _MEMORY) else seconds
            skip += stride
        skip -= size


def _guess(file: OpenFile, elf: Elf) -> Extents:
    """What is worth reading of a library with no profile, going by how fast its disk is."""
    sections = sorted(elf.sections(), key=lambda section: section[1])
    certain = _joined([(at, size) for name, at, size in sections if name.startswith(_CERTAIN)])
    likely = _joined(
        [
            (at, size)
            for name, at, size in sections
            if name.startswith(_CERTAIN + _LIKELY)
            or (name in (b".data", b".ldata") and size < _LARGE_DATA)
            or (size < _LARGE and not name.startswith(_UNTOUCHED))
        ]
    )
    latencies = list(_latencies(file, certain)) or [0.0]
    # A wait for the GIL can only lengthen a read. So a large guess takes three slow reads.
    latency = min(latencies) if sum(size for _, size in likely) > 4 * _LARGE else max(latencies)
    if latency > (_SLOW_DEVICE if os.major(file.status.st_dev) else _SLOW_NETWORK):
        return likely
    return []


def _joined(extents: Extents) -> Extents:
    joined: Extents = []
    for offset, size in extents:
        if joined and offset - sum(joined[-1]) < page_profiles.PAGE:
            start, length = joined.pop()
            offset, size = start, max(length, offset + size - start)
        joined.append((offset, size))
    return joined


def _read_ahead(file: OpenFile, extents: Extents) -> int:
    pieces = [
        (start, min(_PIECE, offset + size - start))
        for offset, size in extents
        for start in range(offset, offset + size, _PIECE)
    ]
    # The first doubles the limit on a piece of advice. The second keeps that, and ends guessing.
    file.advise("SEQUENTIAL")
    file.advise("RANDOM")
    for index, piece in enumerate(pieces):
        if index >= _IN_FLIGHT and index % 8 == 0:
            _await(file, pieces[index - _IN_FLIGHT])
        file.advise("WILLNEED", *piece)
    for piece in reversed(pieces):
        _await(file, piece)
    return sum(size for _, size in pieces)


def _await(file: OpenFile, piece: tuple[int, int]) -> None:
    """Advice returns at once. Reading a piece's last byte waits for it, and copies no more."""
    file.read(1, sum(piece) - 1)
