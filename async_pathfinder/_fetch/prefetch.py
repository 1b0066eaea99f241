"""Brings in the pages that dlopen will touch, many at a time; it would fault them in singly."""

from __future__ import annotations

from .._disk.probes import OpenFile
from .._flaws import Flaw
from .._formats import page_profiles
from .._formats.elf_sections import ElfSections
from .._record import Record
from . import profiles, reading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk import Facts


class Fetched(Record):
    """`changed`: the file is no longer the one that was checked. `unlearned`: it has no profile."""

    changed: bool = False
    unlearned: tuple[bytes, tuple[tuple[int, int, int, bool], ...]] | None = None


def fetch(facts: Facts, path: str, size: int, store: str | None, largest: str) -> Fetched:
    """Return when the pages of the library at `path` are in memory.

    `largest` is the largest file that is being fetched from its disk, and measures that disk.
    """
    try:
        with OpenFile(path) as file:
            if file.status.st_size != size:
                return Fetched(changed=True)
            file.advise("RANDOM")
            elf = ElfSections(file.contents(), facts.platform.machine)
            key = (elf.build_id() or file.read(64)) + size.to_bytes(8, "little")
            runs = facts.get(profiles.read, store).get(key, b"") if store else b""
            read_library(facts, file, runs, largest)
            return Fetched(unlearned=None if runs else (key, tuple(elf.segments())))
    except (Flaw, FileNotFoundError):
        return Fetched(changed=True)


def read_library(facts: Facts, file: OpenFile, runs: bytes, largest: str) -> None:
    """Those `runs` of its pages, or without any a guess."""
    if not runs:
        from . import guessing

        elf = ElfSections(file.contents(), facts.platform.machine)
        guessing.read(file, elf, lambda: facts.get(guessing.bytes_per_round_trip, largest))
    elif reading.is_cold(file, extents := page_profiles.unpack_runs(runs, file.status.st_size)):
        reading.read(file, extents)


def ping(_: Facts, path: str, size: int) -> Fetched:
    """Return when the file system has shown that it still serves `path`."""
    with OpenFile(path) as file:
        list(reading.latencies(file, [(0, size)]))
        return Fetched(changed=file.status.st_size != size)
