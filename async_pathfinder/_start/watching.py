"""Sees which files, folders and libraries Python code opens, through an audit hook.

A hook cannot be removed. So there is only ever one, and between blocks it does nothing.
"""

from __future__ import annotations

import os
import stat
import sys
from binascii import crc32
from time import time

from .. import _threads as threads
from .._formats.start_profiles import FILE, FOLDER, MAX_ENTRIES
from .._jobs import each, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .replay import Replay

_EVENTS = ("open", "os.listdir", "os.scandir", "import", "ctypes.dlopen")
#: Empty while nobody watches.
_wanted: set[str] = set()
#: One item for each block that is open.
_watchers: list[tuple[Watcher, Replay]] = []
_hooked: list[bool] = []
_PATHS_PER_JOB = 16


class Watcher:
    """All that the blocks of one name have opened in this process."""

    def __init__(self) -> None:
        #: FILE or FOLDER by absolute path, in the order of first use.
        self.seen: dict[str, int] = {}
        #: For each library that Python code opened, the package whose import or call led there.
        self.loaded_for: dict[str, str] = {}
        self.imported_before = {
            *sys.modules,
            "importlib",
            "importlib._bootstrap",
            "importlib._bootstrap_external",
        }
        self.working_folders: set[str] = set()
        #: A file's time stamp may lag behind the clock.
        self._born = time() - 1
        #: What the process held when the last block ended.
        self.modules: list[object] = []
        self.maps = b""

    def start(self, replay: Replay) -> None:
        if not _hooked:
            _hooked.append(True)
            sys.addaudithook(_hook)
        _watchers.append((self, replay))
        _wanted.update(_EVENTS)

    def stop(self, replay: Replay) -> bool:
        """Whether that was the outermost block of its name. In a forked child, none is."""
        if (self, replay) not in _watchers:
            return False
        _watchers.remove((self, replay))
        if not _watchers:
            _wanted.clear()
        self.modules = list(sys.modules.values())
        try:
            self.maps = threads.own_file("maps")
        except OSError:  # Out of descriptors.
            return False
        return all(watcher is not self for watcher, _ in _watchers)

    def measure(self) -> tuple[int, int]:
        """A checksum of the files' names and sizes, and the KiB of mapped files in memory."""
        code = (line[line.find(b"/") :] for line in self.maps.split(b"\n") if b"xp " in line)
        statuses = _statuses([*{*self.seen, *map(os.fsdecode, code)}])
        for path, status in [*statuses.items()]:
            # A source that this start has compiled will not be read by the next.
            if status and status.st_mtime > self._born and (stem := source_stem(path)):
                self.seen.pop(f"{stem}.py", None)
                statuses.pop(f"{stem}.py", None)
        sizes = sorted((path, regular_size(status)) for path, status in statuses.items())
        digest = crc32(ascii(sizes).encode())
        resident = threads.own_file("status").partition(b"RssFile:")[2].split(None, 1)
        return digest, int(resident[0]) if resident else 0

    def outermost_package(self) -> str:
        """Of those on the stack that were not imported before the block."""
        package = ""
        frame: FrameType | None = sys._getframe()
        while frame:
            name, frame = frame.f_globals.get("__name__"), frame.f_back
            if name not in self.imported_before and name in sys.modules:
                package = str(name)
        return package.partition(".")[0][:200]


def is_replaying() -> bool:
    return any(replay.has_begun for _, replay in _watchers)


def source_stem(path: str) -> str:
    """For cached bytecode, the path of its source without the ending. Otherwise empty."""
    folder, _, name = path.rpartition("/")
    source = folder.removesuffix("/__pycache__").removeprefix(bytecode_folder())
    is_cached = source != folder and name.endswith(".pyc")
    return f"{source}/{name.partition('.')[0]}" if is_cached else ""


def bytecode_folder() -> str:
    return (sys.pycache_prefix or "").rstrip("/")


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


def _statuses(paths: list[str]) -> dict[str, os.stat_result | None]:
    """After a long start a network disk must be asked for each again, so this asks for many."""
    shares = (paths[at : at + _PATHS_PER_JOB] for at in range(0, len(paths), _PATHS_PER_JOB))
    answers = each(lambda share: [(path, status_of(path)) for path in share], shares)
    return dict(answer for share in answers for answer in share)


def regular_size(status: os.stat_result | None) -> int | None:
    """None for anything but a regular file."""
    return status.st_size if status and stat.S_ISREG(status.st_mode) else None


def _hook(event: str, args: tuple[Any, ...], wanted: set[str] = _wanted) -> None:
    if event in wanted:
        try:
            # An import names a file only if that is an extension module.
            if path := args[event == "import"]:
                _note(event, path, args)
        except (TypeError, IndexError):  # Anyone may raise these events, with any arguments.
            pass


def _note(event: str, path: Any, args: tuple[Any, ...]) -> None:
    if type(path) is not str:
        # Any other object's __fspath__ is the application's code, which must not run twice.
        if not isinstance(path, str | bytes) and not type(path).__module__.startswith("pathlib"):
            return
        path = os.fsdecode(path)
    if pool.idents and threads.get_ident() in pool.idents:
        return
    for watcher, replay in _watchers:
        if replay.held_back:
            replay.keep_pace()
        if event in ("import", "ctypes.dlopen"):
            watcher.loaded_for.setdefault(path, watcher.outermost_package())
            replay.before_dlopen(path)
        # What lies outside the roots is dropped later, so there is room for more than the limit.
        elif path[:1] != "/" or len(watcher.seen) > 5 * MAX_ENTRIES:
            continue
        elif event != "open":
            watcher.seen[path] = FOLDER
        elif not args[2] & os.O_ACCMODE:
            watcher.seen[path] = FILE


def _stop_all() -> None:
    _watchers.clear()
    _wanted.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_all)
