"""The parts of a 64-bit little-endian ELF shared object that finding and loading need."""

from __future__ import annotations

from struct import iter_unpack, unpack_from

from .._flaws import DAMAGED, UNFIT, Flaw
from . import Bytes, Linkage, malformed

MAX_SEGMENTS = 1024
MAX_SECTIONS = 8192
MAX_DYNAMIC_ENTRIES = 4096
MAX_NEEDED = 512
MAX_NAME_BYTES = 4096
MAX_PATH_BYTES = 65536
MAX_RELOCATIONS = 1 << 23
_RELOCATIONS_PER_READ = 16384

_PT_LOAD, _PT_DYNAMIC, _PT_NOTE = 1, 2, 4
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 5, 14, 15, 29
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x08000000
_ET_EXEC, _ET_DYN, _SHT_NOBITS, _SHF_ALLOC, _NT_GNU_BUILD_ID = 2, 3, 8, 2, 3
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
            if kind == _PT_LOAD and start <= address < start + size:
                return offset + address - start
        raise malformed("its string table lies in no segment")

    def linkage(self) -> Linkage:
        if not (dynamic := self._extents(_PT_DYNAMIC)):
            raise malformed("it has no dynamic section")
        offset, size = dynamic[0]
        entries = self._data.at(offset, min(size // 16, MAX_DYNAMIC_ENTRIES) * 16)
        words = memoryview(entries).cast("Q").tolist()
        if _DT_NULL not in (kinds := words[::2]):
            raise malformed("its dynamic section does not end")
        kinds = kinds[: kinds.index(_DT_NULL)]
        tags = dict(zip(kinds, words[1::2]))  # noqa: B905
        needed = [words[2 * at + 1] for at, tag in enumerate(kinds) if tag == _DT_NEEDED]
        if len(needed) > MAX_NEEDED:
            raise malformed(f"it needs over {MAX_NEEDED} libraries")
        if tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE and not self._or_program:
            raise Flaw(UNFIT, "a program, not a shared object")
        strings = self._offset_of(tags.get(_DT_STRTAB, -1))
        names = self._data.strings([strings + at for at in needed], MAX_NAME_BYTES)
        path_tag = _DT_RUNPATH if _DT_RUNPATH in tags else _DT_RPATH
        present = [tag for tag in (_DT_SONAME, path_tag) if tag in tags]
        texts = self._data.strings([strings + tags[tag] for tag in present], MAX_PATH_BYTES)
        text = dict(zip(present, texts))  # noqa: B905
        return Linkage(
            text.get(_DT_SONAME), tuple(names), text.get(path_tag, ""), path_tag == _DT_RUNPATH
        )

    def build_id(self) -> bytes | None:
        for offset, size in self._extents(_PT_NOTE)[:8]:
            notes, at = self._data.at(offset, min(size, 4096)), 0
            while at + 12 <= len(notes):
                name_size, value_size, kind = unpack_from("<III", notes, at)
                value = at + 12 + (name_size + 3 & ~3)
                if kind == _NT_GNU_BUILD_ID and notes[at + 12 : value] == b"GNU\0":
                    return notes[value : value + min(value_size, 64)]
                at = value + (value_size + 3 & ~3)
        return None

    def segments(self) -> list[tuple[int, int, int, bool]]:
        """(file offset, size, address, writable) of each segment that the loader maps."""
        return [
            (offset, size, address, bool(flags & 2))
            for kind, flags, offset, address, size in self._segments
            if kind == _PT_LOAD and size
        ]

    def sections(self) -> list[tuple[bytes, int, int]]:
        """(name, file offset, size) of each section that the loader maps from the file."""
        if not self._names < self._section_count <= MAX_SECTIONS:
            return []
        table = self._data.at(self._section_table, self._section_count * 64)
        rows = list(iter_unpack("<IIQ8xQQ24x", table))
        names = self._data.at(rows[self._names][3], min(rows[self._names][4], 1 << 20))
        return [
            (names[name : name + 64].partition(b"\0")[0], offset, size)
            for name, kind, flags, offset, size in rows
            if flags & _SHF_ALLOC and kind != _SHT_NOBITS and 0 < size <= self._data.size - offset
        ]

    def constants(self) -> list[tuple[int, int]]:
        """(file offset, size) of the sections that hold string constants."""
        return [(at, size) for name, at, size in self.sections() if name == b".rodata"]

    def touched_at_load(self) -> list[int]:
        """Offsets that loading touches: the relocations' targets, and the constructors."""
        from bisect import bisect_left

        sections, segments = self.sections(), self.segments()
        tables = [
            range(address + at - offset, address + at - offset + size)
            for name, at, size in sections
            for offset, length, address, _ in segments
            if name in (b".init_array", b".ctors") and offset <= at < offset + length
        ]
        addresses: list[int] = []
        for start, size in ((at, size) for name, at, size in sections if name == b".rela.dyn"):
            for at in range(0, min(size // 24, MAX_RELOCATIONS), _RELOCATIONS_PER_READ):
                count = min(_RELOCATIONS_PER_READ, size // 24 - at)
                words = memoryview(self._data.at(start + 24 * at, 24 * count)).cast("Q")
                targets = words[::3]
                index = 0
                while index < count:  # One for each page.
                    addresses.append(targets[index])
                    index = bisect_left(targets, (targets[index] | 4095) + 1, index + 1)
                # The table is in order of address, and a constructor's address is the addend.
                for table in tables[:4]:
                    first, stop = (bisect_left(targets, end) for end in (table.start, table.stop))
                    addresses += words[3 * first + 2 : 3 * stop : 3]
        return [
            offset + page - address
            for page in {address & ~4095 for address in addresses}
            for offset, size, address, _ in segments[:16]
            if address <= page < address + size
        ]
