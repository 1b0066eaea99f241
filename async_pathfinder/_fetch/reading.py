"""The fetcher: brings parts of a file into the page cache, many requests at a time.

Advice starts reads without a thread for each. But gVisor and Lustre ignore it, so every piece is
then really read, and batches of pieces are shared among the workers.
"""

from __future__ import annotations

import ctypes
import errno
import os
import time

from .._jobs import each, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._disk.probes import OpenFile

    #: (offset, size) in bytes.
    Extents = list[tuple[int, int]]

#: The kernel cuts one piece of advice down to the read-ahead: 128 KiB or more, which we double.
_PIECE = 256 << 10
_BATCH = 16
#: FUSE and NFS cannot say what is cached. There, a page that comes faster than this was.
_MEMORY = 0.1e-3

# Not os.preadv: conda's builds of Python lack its flags.
_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None
_preadv2 = getattr(_libc, "preadv2", None)
_RWF_NOWAIT = 8


def read(file: OpenFile, extents: Extents, batch: int = _BATCH) -> None:
    """Return when `extents` are in memory."""
    pieces = [
        (start, min(_PIECE, offset + size - start))
        for offset, size in extents
        for start in range(offset, offset + size, _PIECE)
    ]
    # The first doubles the limit on a piece of advice. The second keeps that, and ends guessing.
    file.advise("SEQUENTIAL")
    file.advise("RANDOM")
    with open(os.devnull, "wb", buffering=0) as sink:
        batches = (pieces[at : at + batch] for at in range(0, len(pieces), batch))
        each(lambda some: _read_batch(file, some, sink.fileno()), batches)


def _read_batch(file: OpenFile, pieces: Extents, sink: int) -> None:
    for piece in () if pool.exiting else pieces:
        file.advise("WILLNEED", *piece)
    try:
        for offset, size in () if pool.exiting else pieces:
            # Unlike a read, this copies nothing and needs no buffer.
            os.sendfile(sink, file.descriptor, offset, size)
    except OSError:  # Pages are only a hint. Whoever needs them will meet the error.
        return


def _is_cached(file: OpenFile, offset: int) -> bool | None:
    """None where the file system cannot say."""
    if _preadv2 is None:
        return None
    byte = ctypes.c_char()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
    count = _preadv2(file.descriptor, vector, 1, ctypes.c_int64(offset), _RWF_NOWAIT)
    # Linux 5.9 and 5.10 answer a miss with 0 bytes, the others with EAGAIN.
    return count > 0 if count >= 0 or ctypes.get_errno() == errno.EAGAIN else None


def latencies(file: OpenFile, extents: Extents, samples: int = 3) -> Iterator[float]:
    """How long it takes to read each of some bytes spread over `extents`; 0 from memory."""
    stride = sum(size for _, size in extents) // (samples + 1) + 1
    skip = stride
    file.advise("RANDOM")
    for offset, size in extents:
        while skip < size:
            start = time.perf_counter()
            if not (cached := _is_cached(file, offset + skip)):
                file.read(1, offset + skip)
            seconds = time.perf_counter() - start
            yield 0 if cached or (cached is None and seconds < _MEMORY) else seconds
            skip += stride
        skip -= size


def joined(extents: Extents, gap: int) -> Extents:
    """In order, with those that are less than `gap` apart made one."""
    result: Extents = []
    for offset, size in sorted(extents):
        if result and offset - sum(result[-1]) < gap:
            start, length = result.pop()
            offset, size = start, max(length, offset + size - start)
        result.append((offset, size))
    return result
