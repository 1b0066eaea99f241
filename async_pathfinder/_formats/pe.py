"""The processor and the imports of a Windows DLL."""

from __future__ import annotations

from struct import iter_unpack, unpack, unpack_from

from .._flaws import DAMAGED, UNFIT, Flaw
from . import Bytes, Linkage, malformed

MAX_SECTIONS = 96
MAX_IMPORTS = 512

_MACHINES = {0x14C: "32-bit x86", 0x8664: "x64", 0xAA64: "Arm64"}
_IS_DLL = 0x2000
#: (data directory, entry size, position of the name) of the imports and the delayed imports.
_IMPORT_TABLES = ((1, 20, 12), (13, 32, 4))


class Pe:
    """A DLL for `machine` whose file holds all that its headers promise."""

    def __init__(self, data: Bytes, machine: int, *, or_program: bool = False) -> None:
        self._data = data
        if data.at(0, min(2, data.size)) != b"MZ":
            raise Flaw(UNFIT, "not a DLL") if data.size else Flaw(DAMAGED, "empty")
        (start,) = unpack("<I", data.at(60, 4))
        magic, built_for, count, optional_size, traits = unpack("<4sHH12xHH", data.at(start, 24))
        if magic != b"PE\0\0":
            raise Flaw(UNFIT, "not a DLL")
        if built_for != machine:
            name = _MACHINES.get(built_for, f"PE machine {built_for:#x}")
            raise Flaw(UNFIT, f"built for another processor ({name})")
        if not traits & _IS_DLL and not or_program:
            raise Flaw(UNFIT, "a program, not a DLL")
        if count > MAX_SECTIONS:
            raise malformed(f"it has over {MAX_SECTIONS} sections")
        self._optional = data.at(start + 24, optional_size).ljust(240, b"\0")
        #: (name, address, size in the file, file offset) of each section.
        self._sections: list[tuple[bytes, int, int, int]] = list(
            iter_unpack("<8s4xIII16x", data.at(start + 24 + optional_size, count * 40))
        )
        data.require(max((at + size for _, _, size, at in self._sections if size), default=0))

    def _offset_of(self, address: int) -> int:
        for _, first, size, offset in self._sections:
            if first <= address < first + size:
                return offset + address - first
        raise malformed("an import lies in no section")

    def linkage(self) -> Linkage:
        """Its imports. A DLL has no SONAME: its file name serves."""
        needed: list[str] = []
        (directories,) = unpack_from("<I", self._optional, 108)
        for index, entry_size, name_at in _IMPORT_TABLES:
            (table,) = unpack_from("<I", self._optional, 112 + 8 * index)
            if not table or index >= directories:
                continue
            entry = self._offset_of(table)
            while address := unpack("<I", self._data.at(entry + name_at, 4))[0]:
                if len(needed) == MAX_IMPORTS:
                    raise malformed(f"it imports over {MAX_IMPORTS} DLLs")
                needed.append(self._data.string(self._offset_of(address), 260))
                entry += entry_size
        return Linkage(None, tuple(needed))

    def constants(self) -> list[tuple[int, int]]:
        """(file offset, size) of the sections that hold string constants."""
        return [(at, size) for name, _, size, at in self._sections if name.startswith(b".rdata")]
