"""Where in an ELF file things lie, for reading ahead and for the names that it holds."""

from __future__ import annotations

from struct import iter_unpack, unpack_from

from . import Bytes
from .elf import PT_LOAD, Elf

MAX_SECTIONS = 8192
MAX_RELOCATIONS = 1 << 23
_RELOCATIONS_PER_READ = 16384

_PT_NOTE, _SHT_NOBITS, _SHF_ALLOC, _NT_GNU_BUILD_ID = 4, 8, 2, 3


class ElfSections(Elf):
    def __init__(self, data: Bytes, machine: int) -> None:
        super().__init__(data, machine, or_program=True)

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
            if kind == PT_LOAD and size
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
