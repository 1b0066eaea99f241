"""Every blocking read of a search. Workers run these; nothing here decides anything.

What the file system says about a path (absent, forbidden, not a folder) is a value. An error
that means "no answer" is raised, because a lower copy must not win on the strength of it.
"""

from __future__ import annotations

import errno
import os
import stat
import sys

from .. import _filenames as filenames
from .._flaws import ABSENT, NOT_A_FOLDER, NOT_EXECUTABLE, UNFIT, UNREADABLE, Flaw
from .._formats import Bytes, Linkage, elf, ld_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence, Set

    from .._catalog import Component
    from .._platforms import Platform

#: What NVML's link stub prints when it is called. The real library is larger than the limit.
_STUB_TEXT, _STUB_LIMIT = b"is a stub library", 256 << 10
_NO_ANSWER = {
    getattr(errno, name)
    for name in (
        *("EIO", "ESTALE", "ENOTCONN", "ETIMEDOUT", "EHOSTDOWN", "EHOSTUNREACH", "ECONNABORTED"),
        *("EMFILE", "ENFILE", "ENOMEM"),
    )
    if hasattr(errno, name)
}


class Listing:
    """A folder's names, and those of them that the catalog knows."""

    def __init__(
        self,
        names: Set[str] = frozenset(),
        components: Sequence[tuple[Component, str]] = (),
        flaw: Flaw | None = None,
    ) -> None:
        self.names = names
        self.components = components
        self.flaw = flaw


class File:
    """A file that was checked. With a `flaw`, it is unusable."""

    size = 0
    #: Equal for every path to one file.
    identity: object = None
    linkage: Linkage | None = None
    says_stub = False

    def __init__(
        self, path: str, flaw: Flaw | None = None, status: os.stat_result | None = None
    ) -> None:
        self.path = path
        #: The path with its links followed, if it is a link.
        self.real = path
        self.flaw = flaw
        if status:
            self.size, self.identity = status.st_size, _identity(status, path)

    @property
    def soname(self) -> str:
        """The name by which the loader knows a library."""
        return (self.linkage and self.linkage.soname) or os.path.basename(self.path)

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.soname.lower(), os.path.basename(self.path).lower())

    @property
    def needed(self) -> tuple[str, ...]:
        return self.linkage.needed if self.linkage else ()

    @property
    def search_path(self) -> list[str]:
        """The absolute folders that a library names for its own look-ups."""
        entries, origin = (
            self.linkage.search_path if self.linkage else "",
            os.path.dirname(self.path),
        )
        spelled = [
            e.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for e in entries.split(":")
        ]
        return [folder for folder in spelled if folder.startswith("/")]

    @property
    def folders(self) -> list[str]:
        """Where its siblings may be: beside it, or beside what it links to."""
        return list(dict.fromkeys(map(os.path.dirname, (self.path, self.real))))


def extended(path: str) -> str:
    """`path` in the form that frees it from Windows' limit of 260 characters."""
    if sys.platform != "win32" or len(path) < 240 or path.startswith("\\\\?\\"):
        return path
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path


def _flaw(error: OSError | Flaw, path: str | None) -> Flaw:
    """`path` is None where it is known to be no link."""
    if isinstance(error, Flaw):
        return error.with_traceback(None)
    if error.errno in _NO_ANSWER:
        raise error
    if error.errno == errno.ENOENT:
        return Flaw(UNFIT, "a dangling link") if path and os.path.islink(path) else Flaw(ABSENT)
    if error.errno == errno.ELOOP:
        return Flaw(UNFIT, "a circular link")
    if error.errno == errno.ENOTDIR:
        return Flaw(NOT_A_FOLDER)
    return Flaw(UNREADABLE, f"unreadable ({error.strerror})")


def _require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise Flaw(UNFIT, "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file")


class OpenFile:
    """A regular file, open for reading. Opening a FIFO does not block."""

    def __init__(self, path: str, flags: int = 0) -> None:
        if sys.platform == "win32":
            self.descriptor = os.open(extended(path), os.O_RDONLY | os.O_BINARY)
        else:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
        try:
            self.status = os.fstat(self.descriptor)
            _require_regular(self.status)
        except BaseException:
            os.close(self.descriptor)
            raise

    def advise(self, advice: str, offset: int = 0, size: int = 0) -> None:
        """A POSIX_FADV_ hint. Some sandboxes refuse hints, and that changes nothing."""
        if sys.platform == "linux":
            try:  # noqa: SIM105 - contextlib is slow to import
                os.posix_fadvise(self.descriptor, offset, size, getattr(os, f"POSIX_FADV_{advice}"))
            except OSError:
                pass

    def __enter__(self) -> OpenFile:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def read(self, count: int, offset: int = 0) -> bytes:
        if sys.platform == "win32":
            os.lseek(self.descriptor, offset, os.SEEK_SET)
            return os.read(self.descriptor, count)
        return os.pread(self.descriptor, count, offset)

    def contents(self) -> Bytes:
        return Bytes(self.read, self.status.st_size)


def list_folder(folder: str, windows: bool) -> Listing:
    if folder == "/usr/bin":
        # Asking for 16 programs is ten times as fast as listing thousands.
        programs = {name for name in filenames.PROGRAMS if os.access(f"{folder}/{name}", os.F_OK)}
        return Listing(programs, filenames.recognise(programs, windows))
    try:
        names = frozenset(os.listdir(extended(folder)))
    except OSError as error:
        return Listing(flaw=_flaw(error, folder))
    return Listing(names, filenames.recognise(names, windows))


def folder_identity(path: str) -> object:
    """Equal for every path to one folder; None where there is none."""
    try:
        return _identity(os.stat(extended(path)), path)
    except OSError as error:
        _flaw(error, None)
        return None


def real_path(path: str) -> str:
    return os.path.realpath(path)


def _identity(status: os.stat_result, path: str) -> object:
    return (status.st_dev, status.st_ino) if status.st_ino else path


def check_file(path: str) -> File:
    is_link = False
    try:
        status = os.lstat(extended(path))
        if is_link := stat.S_ISLNK(status.st_mode):
            status = os.stat(extended(path))
        _require_regular(status)
    except (OSError, Flaw) as error:
        return File(path, _flaw(error, path if is_link else None))
    file = File(path, None, status)
    file.real = os.path.realpath(path) if is_link else path
    return file


def check_program(path: str, windows: bool) -> File:
    """Like check_file. A script that only runs `exec /elsewhere/NAME` counts as a link to it."""
    file = check_file(path)
    if file.flaw or windows:
        return file
    if not os.access(path, os.X_OK):
        file.flaw = Flaw(NOT_EXECUTABLE)
    elif file.size < 4096:
        words = os.fsdecode(read_start(path, file.size)[0]).split()
        target = words[words.index("exec") + 1].strip("\"'") if "exec" in words[:-1] else ""
        if target.startswith("/") and os.path.basename(target) == os.path.basename(path):
            file.real = target
    return file


def _linkage(data: Bytes, platform: Platform, or_program: bool) -> Linkage:
    if not platform.windows:
        return elf.Elf(data, platform.machine, or_program=or_program).linkage()
    from .._formats.pe import Pe

    return Pe(data, platform.machine, or_program=or_program).linkage()


def check_library(path: str, platform: Platform, or_program: bool = False) -> File:
    try:
        with OpenFile(path) as opened:
            file = File(path, None, opened.status)
            opened.advise("RANDOM")
            file.linkage = _linkage(opened.contents(), platform, or_program)
            if file.linkage.soname == "libnvidia-ml.so.1" and file.size < _STUB_LIMIT:
                file.says_stub = _STUB_TEXT in opened.read(file.size)
    except OSError as error:
        return File(path, _flaw(error, path))
    except Flaw as flaw:
        file = File(path, _flaw(flaw, path))
    file.real = os.path.realpath(path) if os.path.islink(path) else path
    return file


def read_start(path: str, count: int) -> tuple[bytes, File]:
    """The first `count` bytes of a file, and its size or its flaw."""
    try:
        with OpenFile(path) as file:
            return file.read(min(count, file.status.st_size)), File(path, None, file.status)
    except (OSError, Flaw) as error:
        return b"", File(path, _flaw(error, path))


def cached_paths(path: str, machine: int, prefixes: tuple[str, ...]) -> dict[str, list[str]] | Flaw:
    """Where the loader's cache at `path` has each library whose name has one of `prefixes`."""
    data, file = read_start(path, ld_cache.MAX_BYTES + 1)
    paths: dict[str, list[str]] = {}
    try:
        for name, target in () if file.flaw else ld_cache.entries(data, machine, prefixes):
            if target.startswith("/"):
                paths.setdefault(name, []).append(target)
    except Flaw as flaw:
        return _flaw(flaw, path)
    return file.flaw or paths


def read_loader_cache(path: str, machine: int) -> Listing:
    """The loader's cache as a listing whose components have whole paths."""
    paths = cached_paths(path, machine, filenames.LINUX_PREFIXES)
    if isinstance(paths, Flaw):
        return Listing(flaw=paths)
    known = filenames.recognise(paths.keys(), windows=False)
    return Listing(components=[(row, target) for row, name in known for target in paths[name]])
