"""The parts of a 64-bit little-endian ELF shared object that finding needs."""

from __future__ import annotations

from struct import iter_unpack, unpack_from

from .._flaws import DAMAGED, UNFIT, Flaw
from . import Bytes, Linkage, malformed

MAX_SEGMENTS = 1024
MAX_DYNAMIC_ENTRIES = 4096
MAX_NEEDED = 512
MAX_NAME_BYTES = 4096
MAX_PATH_BYTES = 65536

PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 5, 14, 15, 29
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x08000000
_ET_EXEC, _ET_DYN = 2, 3
_MACHINES = {3: "32-bit x86", 21: "ppc64", 40: "32-bit Arm", 62: "x86-64", 183: "aarch64"}


class Elf:
    """A shared object for `machine` whose file holds all that its headers promise."""

    def __init__(self, data: Bytes, machine: int, *, or_program: bool = False) -> None:
        self._data = data
        self._or_program = or_program
        header = data.at(0, min(64, data.size))
        if header[:4] != b"\x7fELF":
            raise Flaw(UNFIT, "not an ELF shared object") if data.size else Flaw(DAMAGED, "empty")
        data.require(64)
        kind, built_for = unpack_from("<HH", header, 16)
        if header[4:6] != b"\2\1" or built_for != machine:
            name = _MACHINES.get(built_for, f"ELF machine {built_for}")
            raise Flaw(UNFIT, f"built for another processor ({name})")
        if kind != _ET_DYN and not (or_program and kind == _ET_EXEC):
            raise Flaw(UNFIT, "an ELF file, but not a shared object")
        table, self._section_table = unpack_from("<QQ", header, 32)
        entry_size, count, _, self._section_count, self._names = unpack_from("<5H", header, 54)
        if entry_size != 56 or not 0 < count <= MAX_SEGMENTS:
            raise malformed(f"{count} program headers of {entry_size} bytes")
        #: (type, flags, file offset, address, size in the file) of each segment.
        self._segments: list[tuple[int, int, int, int, int]] = list(
            iter_unpack("<IIQQ8xQ16x", data.at(table, count * 56))
        )
        # The loader maps segments unchecked; a touch past the file's end kills the process.
        ends = [offset + size for _, _, offset, _, size in self._segments if size]
        data.require(max([self._section_table + self._section_count * 64, *ends]))

    def _extents(self, wanted: int) -> list[tuple[int, int]]:
        return [(offset, size) for kind, _, offset, _, size in self._segments if kind == wanted]

    def _offset_of(self, address: int) -> int:
        for kind, _, offset, start, size in self._segments:
            if kind == PT_LOAD and start <= address < start + size:
                return offset + address - start
        raise malformed("its string table lies in no segment")

    def linkage(self) -> Linkage:
        if not (dynamic := self._extents(_PT_DYNAMIC)):
            raise malformed("it has no dynamic section")
        offset, size = dynamic[0]
        entries = self._data.at(offset, min(size // 16, MAX_DYNAMIC_ENTRIES) * 16)
        tags, needed = {}, []
        for tag, value in iter_unpack("<QQ", entries):
            if tag == _DT_NULL:
                break
            if tag == _DT_NEEDED:
                needed.append(value)
            tags[tag] = value
        else:
            raise malformed("its dynamic section does not end")
        if len(needed) > MAX_NEEDED:
            raise malformed(f"it needs over {MAX_NEEDED} libraries")
        if tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE and not self._or_program:
            raise Flaw(UNFIT, "a program, not a shared object")
        table, text = self._offset_of(tags.get(_DT_STRTAB, -1)), self._data.string
        names = tuple([text(table + at, MAX_NAME_BYTES) for at in needed])
        soname = text(table + tags[_DT_SONAME], MAX_NAME_BYTES) if _DT_SONAME in tags else None
        path = tags.get(_DT_RUNPATH, tags.get(_DT_RPATH))
        search_path = "" if path is None else text(table + path, MAX_PATH_BYTES)
        return Linkage(soname, names, search_path, _DT_RUNPATH in tags)
