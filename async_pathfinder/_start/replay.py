"""Fetches what an earlier start touched, on workers, while this one runs."""

from __future__ import annotations

# What a guess needs: a worker must not import while the application may iterate over sys.modules.
import bisect  # noqa: F401
import os
import stat
import sys
from time import monotonic

from .. import _threads as threads
from .._disk import Facts
from .._disk.probes import OpenFile
from .._fetch import guessing, prefetch, reading  # noqa: F401
from .._flaws import Flaw
from .._formats import page_profiles
from .._formats.start_profiles import FILE, FOLDER, LIBRARY, NAME, Entry, spread
from .._jobs import Job, each, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._platforms import Platform

#: Code is read whole. Of another large file, the application may well read only the start.
_CODE_BYTES, _DATA_BYTES = 16 << 20, 128 << 10
#: What is fetched for one start at most.
MAX_FETCHED_BYTES = 4 << 30
_ENTRIES_PER_JOB = 8
#: Where this many files open and answer in these seconds each, fetching small ones does not pay:
#: the workers would cost the application more in turns of the GIL than it waits for that disk.
_QUICK_FILES, _QUICK_SECONDS = 8, 0.001
#: A dlopen waits for the libraries' pages only while some job finishes this often.
_PATIENCE, _POLL = 0.25, 0.002


def _extents(entry: Entry, size: int) -> list[tuple[int, int]]:
    """What to read of its file, which has `size` bytes by now."""
    if entry.runs:
        return page_profiles.unpack_runs(entry.runs, size)
    return [(0, min(size, _CODE_BYTES if entry.path.endswith((".pyc", ".py")) else _DATA_BYTES))]


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".so")[0]


class Replay:
    def __init__(self, platform: Platform) -> None:
        self._facts = Facts(platform)
        #: The libraries' jobs that have been started, and by package those that are held back.
        self._started: list[Job[None]] = []
        self.held_back: dict[str, list[Job[None]]] = {}
        self._stems: set[str] = set()
        self._largest: dict[int, str] = {}
        self._budget = MAX_FETCHED_BYTES
        self.has_begun = self.is_stopped = False

    def is_needed(self, sample: list[Entry]) -> bool:
        return any(map(self._is_cold, sample))

    def begin(self, entries: list[Entry]) -> None:
        self.has_begun = True
        libraries = sorted((e for e in entries if e.kind == LIBRARY), key=lambda e: -e.size)
        standard = os.path.dirname(os.path.realpath(os.__file__))
        self._stems = {_stem(entry.path) for entry in libraries if entry.root != standard}
        by_package: dict[str, list[Job[None]]] = {}
        for entry in libraries:
            by_package.setdefault(entry.package, []).append(Job(self._fetch, [entry]))
        self.held_back = by_package
        by_root: dict[str, list[Entry]] = {}
        for entry in (entry for entry in entries if entry.kind != LIBRARY):
            by_root.setdefault(entry.root, []).append(entry)
        # Library fetches would make a quick disk look slow, so they come second. If a root is dead,
        # the block's next import starts them.
        each(self._begin_small, by_root.values())
        self.keep_pace()

    def _begin_small(self, entries: list[Entry]) -> None:
        files = [entry for entry in entries if entry.kind == FILE]
        if not files or not self._is_quick(files):
            for at in range(0, len(entries), _ENTRIES_PER_JOB):
                pool.start(Job(self._fetch, entries[at : at + _ENTRIES_PER_JOB]))
            pool.widen()

    def keep_pace(self) -> None:
        """Libraries are most of the bytes, so a package's are fetched only once it is imported."""
        for package in [*self.held_back]:
            if not package or package in sys.modules:
                jobs = self.held_back.pop(package, [])
                self._started += jobs
                pool.start_first(jobs)

    def before_dlopen(self, path: str) -> None:
        """Python holds the GIL in dlopen, which would stop the workers and fault page by page."""
        if _stem(path) not in self._stems:
            return
        finished, waited = -1, 0.0
        while waited < _PATIENCE and not all(job.done for job in self._started):
            finished, waited = pool.finished, waited + _POLL if finished == pool.finished else 0
            threads.sleep(_POLL)
        self._started = []

    def _is_inside(self, entry: Entry, folder: str) -> bool:
        """A link that has since replaced a folder must not lead out of the root."""
        if len(folder) <= len(entry.root):
            return True
        return self._is_inside(entry, os.path.dirname(folder)) and self._facts.get(
            _is_folder, folder
        )

    def _open(self, entry: Entry) -> OpenFile:
        # Even opening a device or a FIFO has effects.
        if not self._is_inside(entry, os.path.dirname(entry.path)):
            raise FileNotFoundError
        if not stat.S_ISREG(os.lstat(entry.path).st_mode):
            raise FileNotFoundError
        return OpenFile(entry.path, os.O_NOFOLLOW)

    def _is_cold(self, entry: Entry) -> bool:
        try:
            with self._open(entry) as file:
                return any(reading.latencies(file, _extents(entry, file.status.st_size), 1))
        except (OSError, Flaw, RecursionError):
            return True

    def _is_quick(self, files: list[Entry]) -> bool:
        sample = spread(files, _QUICK_FILES)
        deadline = monotonic() + _QUICK_SECONDS * len(sample)
        for entry in sample:
            self._is_cold(entry)
            if monotonic() > deadline:
                return False
        return True

    def _fetch(self, entries: list[Entry]) -> None:
        # Nobody awaits these jobs, so no tick would give them threads.
        pool.widen()
        for entry in entries:
            if self.is_stopped or pool.exiting:
                return
            try:
                self._fetch_one(entry)
            except (OSError, Flaw, RecursionError):
                continue

    def _fetch_one(self, entry: Entry) -> None:
        if entry.kind == FOLDER and self._is_inside(entry, entry.path):
            os.listdir(entry.path)
        elif entry.kind == NAME and self._is_inside(entry, os.path.dirname(entry.path)):
            os.lstat(entry.path)
        elif entry.kind in (FILE, LIBRARY):
            with self._open(entry) as file:
                extents = _extents(entry, file.status.st_size)
                if (cost := sum(size for _, size in extents)) > self._budget:
                    return
                self._budget -= cost
                if entry.kind == FILE:
                    reading.read(file, extents)
                else:
                    runs = entry.runs if file.status.st_size == entry.size else b""
                    largest = self._largest.setdefault(file.status.st_dev, entry.path)
                    prefetch.read_library(self._facts, file, runs, largest)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
