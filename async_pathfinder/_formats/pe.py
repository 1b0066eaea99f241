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


def linkage(data: Bytes, machine: int) -> Linkage:
    """The imports of a whole DLL for `machine`. A DLL has no SONAME: its file name serves."""
    if data.at(0, min(2, data.size)) != b"MZ":
        raise Flaw(UNFIT, "not a DLL") if data.size else Flaw(DAMAGED, "empty")
    (start,) = unpack("<I", data.at(60, 4))
    magic, built_for, count, optional_size, traits = unpack("<4sHH12xHH", data.at(start, 24))
    if magic != b"PE\0\0":
        raise Flaw(UNFIT, "not a DLL")
    if built_for != machine:
        name = _MACHINES.get(built_for, f"PE machine {built_for:#x}")
        raise Flaw(UNFIT, f"built for another processor ({name})")
    if not traits & _IS_DLL:
        raise Flaw(UNFIT, "a program, not a DLL")
    if count > MAX_SECTIONS:
        raise malformed(f"it has over {MAX_SECTIONS} sections")
    optional = data.at(start + 24, optional_size).ljust(240, b"\0")
    sections = list(iter_unpack("<12xIII16x", data.at(start + 24 + optional_size, count * 40)))
    data.require(max((offset + size for _, size, offset in sections if size), default=0))

    def offset_of(address: int) -> int:
        for first, size, offset in sections:
            if first <= address < first + size:
                return int(offset + address - first)
        raise malformed("an import lies in no section")

    needed: list[str] = []
    (directories,) = unpack_from("<I", optional, 108)
    for index, entry_size, name_at in _IMPORT_TABLES:
        (table,) = unpack_from("<I", optional, 112 + 8 * index)
        if not table or index >= directories:
            continue
        entry = offset_of(table)
        while address := unpack("<I", data.at(entry + name_at, 4))[0]:
            if len(needed) == MAX_IMPORTS:
                raise malformed(f"it imports over {MAX_IMPORTS} DLLs")
            needed += data.strings([offset_of(address)], 260)
            entry += entry_size
    return Linkage(None, tuple(needed))
