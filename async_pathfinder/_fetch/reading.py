"""The fetcher: brings parts of a file into the page cache, many requests at a time.

Advice starts reads without a thread for each. But gVisor and Lustre ignore it, so every piece is
then really read, and batches of pieces are shared among the workers.
"""

from __future__ import annotations

import ctypes
import errno
import os
import time

from .. import _threads as threads
from .._disk.probes import OpenFile
from .._flaws import Flaw
from .._jobs import each, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import RLock
    from collections.abc import Iterator

    #: (offset, size) in bytes.
    Extents = list[tuple[int, int]]

#: The kernel cuts one piece of advice down to the read-ahead: 128 KiB or more, which we double.
_PIECE = 256 << 10
#: The pieces that one worker asks for at a time, and the most workers for one file. Under gVisor,
#: where workers are all the overlap there is, more than two cost more than they gain.
_BATCH, _LANES = 16, 2
#: Reads of this size take turns, so that some libraries can be opened while others still arrive.
#: Nobody waits long for a turn: the read ahead may be on a dead mount, or too slow to fill a link.
_LARGE, _LONGEST_WAIT = 4 << 20, 0.2
_turns: dict[int, RLock] = {}
#: overlayfs, FUSE, NFS and gVisor cannot say what is cached. There, a page came from the disk if
#: it took this long, and this many times as long as reading it again.
_DISK_SECONDS, _DISK_FACTOR = 0.05e-3, 5
#: From here on it counts however long the second read took, which may have waited for the GIL.
_NETWORK = 1e-3

# Not os.preadv: conda's builds of Python lack its flags.
_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None
_preadv2 = getattr(_libc, "preadv2", None)
_RWF_NOWAIT = 8


def read(file: OpenFile, extents: Extents) -> None:
    """Return when `extents` are in memory."""
    pieces = [
        (start, min(_PIECE, offset + size - start))
        for offset, size in extents
        for start in range(offset, offset + size, _PIECE)
    ]
    if len(pieces) == 1:
        # Each system call takes the GIL from the application once more.
        file.read(*reversed(pieces[0]))
        return
    # The first doubles the limit on a piece of advice. The second keeps that, and ends guessing.
    file.advise("SEQUENTIAL")
    file.advise("RANDOM")
    batches = iter([pieces[at : at + _BATCH] for at in range(0, len(pieces), _BATCH)])
    lanes = range(min(_LANES, len(pieces) // (2 * _BATCH) + 1))
    # By process, since a forked child has none of the threads that held the lock.
    turn = _turns.get(os.getpid()) or _turns.setdefault(os.getpid(), threads.RLock())
    has_turn = sum(size for _, size in extents) > _LARGE and turn.acquire(timeout=_LONGEST_WAIT)
    try:
        each(lambda _: _read_batches(file, batches), lanes)
    finally:
        if has_turn:
            turn.release()


def _read_batches(file: OpenFile, batches: Iterator[Extents]) -> None:
    try:
        with open(os.devnull, "wb", buffering=0) as sink:
            while not pool.exiting and (pieces := next(batches, None)):
                for piece in pieces:
                    file.advise("WILLNEED", *piece)
                for offset, size in pieces:
                    # Unlike a read, this copies nothing and needs no buffer.
                    os.sendfile(sink.fileno(), file.descriptor, offset, size)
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


def _latency(file: OpenFile, offset: int) -> float:
    start = time.perf_counter()
    if cached := _is_cached(file, offset):
        return 0
    file.read(1, offset)
    seconds = time.perf_counter() - start
    if cached is None and seconds > _DISK_SECONDS:
        file.read(1, offset)
        cached = seconds < min(_DISK_FACTOR * (time.perf_counter() - start - seconds), _NETWORK)
    return seconds if cached is False else 0


def is_cold(file: OpenFile, extents: Extents) -> bool:
    """It takes two slow reads, since a wait for the GIL looks like one."""
    slow = filter(None, latencies(file, extents, 4))
    return bool(next(slow, 0) and next(slow, 0))


def latencies(file: OpenFile, extents: Extents, samples: int = 3) -> Iterator[float]:
    """How long it takes to read each of some bytes spread over `extents`; 0 from memory."""
    stride = sum(size for _, size in extents) // (samples + 1) + 1
    skip = stride
    file.advise("RANDOM")
    for offset, size in extents:
        while skip < size:
            yield _latency(file, offset + skip)
            skip += stride
        skip -= size


def opens_slowly(path: str) -> bool:
    """Whether even opening a file that was just read takes a round trip over a network."""
    for _ in range(3):  # One slow try may be a wait for the GIL.
        began = time.perf_counter()
        try:
            os.close(OpenFile(path).descriptor)
        except (OSError, Flaw):
            return False
        if time.perf_counter() - began < _NETWORK:
            return False
    return True


def joined(extents: Extents, gap: int) -> Extents:
    """In order, with those that are less than `gap` apart made one."""
    result: Extents = []
    for offset, size in sorted(extents):
        if result and offset - sum(result[-1]) < gap:
            start, length = result.pop()
            offset, size = start, max(length, offset + size - start)
        result.append((offset, size))
    return result
