"""The CUDA libraries that one binary of a package asks for."""

from __future__ import annotations

import re

from .. import _filenames as filenames
from .._file_rows import owner_of, row_for
from .._flaws import Flaw
from .._formats.elf_sections import ElfSections
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._catalog import Component
    from .._formats import Bytes
    from .._platforms import Platform
    from . import Facts

MAX_CONSTANT_BYTES = 256 << 20
#: More constants than this are not read of a binary that links CUDA and has a search path of its
#: own. It reaches by itself whatever else it opens, and reading would cost more than all the rest.
_MANY_CONSTANTS = 4 << 20
_CHUNK, _LONGEST_NAME = 1 << 20, 64
#: A version may be filled in at run time: libcublas.so.%d
_LINUX_NAME = re.compile(rb"(lib[\w+-]+\.so(?:\.\d+)*)(?:\.%[sd]|\.)?\0")
_WINDOWS_NAME = re.compile(rb"(?i)\b([a-z][\w-]+\.dll)\0")


def known_row(name: str, windows: bool) -> Component | None:
    """The row for the file `name`, if that is a catalog library or a part of one."""
    return row_for(name) if filenames.identify_library(name, windows) or owner_of(name) else None


class Binary:
    """`linked` is what its dynamic section names, and `held` the names for a later dlopen.

    Those are read from `limit` bytes of constants at most, unless it is known to link CUDA.
    """

    def __init__(self, facts: Facts, path: str, limit: int = MAX_CONSTANT_BYTES) -> None:
        platform = facts.platform
        file = self.file = facts.get(probes.check_library, path, platform, True)
        self.linked = [row for name in file.needed if (row := known_row(name, platform.windows))]
        self.held: list[Component] = []
        #: Whether it is itself one of NVIDIA's libraries, under its usual name.
        self.row = known_row(file.soname, platform.windows) if file.linkage else None
        if file.linkage and not self.row and limit:
            if self.linked:
                is_equipped = file.search_path or platform.windows
                limit = _MANY_CONSTANTS if is_equipped else MAX_CONSTANT_BYTES
            rows = (known_row(name, platform.windows) for name in held_names(path, platform, limit))
            self.held = [row for row in rows if row and row not in self.linked]


def held_names(path: str, platform: Platform, limit: int = MAX_CONSTANT_BYTES) -> list[str]:
    """The library names among a binary's string constants, unless it has over `limit` bytes."""
    names: dict[bytes, None] = {}
    try:
        with probes.OpenFile(path) as file:
            extents = _constants(file.contents(), platform)
            for offset, size in extents if sum(size for _, size in extents) <= limit else ():
                for start in range(offset, offset + size, _CHUNK):
                    chunk = file.read(min(_CHUNK + 2 * _LONGEST_NAME, offset + size - start), start)
                    names.update(dict.fromkeys(_names_in(chunk, platform.windows)))
    except (Flaw, FileNotFoundError):
        return []
    return [name.decode() for name in names]


def _constants(data: Bytes, platform: Platform) -> list[tuple[int, int]]:
    if not platform.windows:
        return ElfSections(data, platform.machine).constants()
    from .._formats.pe import Pe

    return Pe(data, platform.machine, or_program=True).constants()


def _names_in(data: bytes, windows: bool) -> Iterator[bytes]:
    # Looking for the ending first is many times faster than the pattern alone.
    ending, pattern = (b".dll", _WINDOWS_NAME) if windows else (b".so", _LINUX_NAME)
    at = data.find(ending)
    while at >= 0:
        start = max(0, at - _LONGEST_NAME)
        start = max(start, data.rfind(0, start, at) + 1)
        if name := pattern.search(data, start, data.find(0, at, at + _LONGEST_NAME) + 1):
            yield name[1]
        at = data.find(ending, at + 1)
