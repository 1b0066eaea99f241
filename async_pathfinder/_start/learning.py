"""Turns what a start has touched into a profile. It runs on a worker, after the block."""

from __future__ import annotations

import os
import stat
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec

from .._disk import Facts, environment
from .._fetch import pagemap, saving
from .._formats import page_profiles, start_profiles
from .._formats.start_profiles import FILE, FOLDER, LIBRARY, NAME, Entry
from .._jobs import each
from .scope import Scope
from .watching import Watcher, regular_size, source_stem, status_of

#: A profile is replaced when this share of its pages is new, or this share of it went unused.
_GROWTH, _WASTE = 0.02, 0.25
#: Which neighbours the kernel maps along with a page varies from start to start.
_NOISE_BYTES = 256 << 10
#: A start from memory maps a few hundredths more of the same libraries than a cold one.
_RESIDENT_NOISE = 0.05
#: A smaller file may be mapped into a gap, out of order.
_LARGE = 2 << 20
#: glibc also looks for these in each folder, for builds that suit the processor.
_LOADER_FOLDERS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64", "atomics")


def study(
    key: bytes, watched: Watcher, digest: int, resident: int, old: list[Entry], is_whole: bool
) -> tuple[dict[bytes, bytes], saving.Outcome]:
    """The new entry of the store, unless the `old` profile still serves."""
    env, specs = environment.capture(), _specs(watched.modules)
    scope, facts = Scope(env, watched.working_folders, specs, old), Facts(env.platform)
    libraries = _libraries(scope, watched.maps, {(e.path, e.size): e.runs for e in old if e.runs})
    opened = _opened(scope, watched.seen, specs)
    entries = [*libraries, *opened]
    folders, files = (sum(entry.kind == kind for entry in entries) for kind in (FOLDER, FILE))
    size = sum(saving.megabytes(entry.runs) for entry in libraries)
    told = f"{folders:,} folders, {files:,} files and {size:,.1f} MB of {len(libraries)} libraries"
    if libraries and not size:
        told += f" ({pagemap.SILENT}, so those will be guessed)"
    if old and not _has_drifted(old, entries, is_whole):
        return {}, (f"already knew {told}", False)
    _assign_packages(facts, libraries, watched.loaded_for)
    entries = [*libraries, *_loader_misses(facts, scope, libraries)]
    entries += [entry for one in opened for entry in (*_import_misses(scope, one), one)]
    slack = int(max(_RESIDENT_NOISE * size * 1e6, _NOISE_BYTES)) >> 10
    outline = digest, max(resident - slack, 0), resident + slack
    value = start_profiles.encode(list({(e.kind, e.path): e for e in entries}.values()), outline)
    return {key: value}, (f"learned {told}", False)


def _libraries(scope: Scope, maps: bytes, old: dict[tuple[str, int], bytes]) -> list[Entry]:
    mappings: dict[str, list[tuple[int, int, int]]] = {}
    code = set()
    for row in (line.split(None, 5) for line in maps.split(b"\n")):
        if len(row) == 6 and row[5].startswith(b"/"):
            start, end = (int(address, 16) for address in row[0].split(b"-"))
            path = os.fsdecode(row[5])
            mappings.setdefault(path, []).append((int(row[2], 16), end - start, start))
            code.update([path] if b"x" in row[1] else [])
    entries = []
    for path, mapped in mappings.items():
        if (entry := scope.entry(LIBRARY, path, is_code=path in code)) and (
            size := regular_size(status_of(path))
        ):
            entry.size, entry.runs = size, pagemap.touched(mapped) or old.get((path, size), b"")
            entries += [entry] if entry.runs or path in code else []
    return entries


def _assign_packages(facts: Facts, libraries: list[Entry], loaded_for: dict[str, str]) -> None:
    """A library goes with the package that opened it, or that opened a library that needs it."""
    left = {entry.path: entry for entry in libraries}
    by_soname = {file.soname: file.path for file in each(facts.library, left)}
    for opened, package in [*loaded_for.items()]:
        paths = [by_soname.get(opened) or (os.path.realpath(opened) if "\0" not in opened else "")]
        for path in paths:
            if entry := left.pop(path, None):
                entry.package = package
                paths += [by_soname.get(name, "") for name in facts.library(path).needed]
    # C code has opened the rest. The kernel maps downwards, so the next large one came before it.
    package = ""
    for entry in reversed(libraries):
        if entry.path in left:
            entry.package = package
        elif entry.size > _LARGE:
            package = entry.package


def _loader_misses(facts: Facts, scope: Scope, libraries: list[Entry]) -> list[Entry]:
    """The loader tries each needed name in each folder of a search path: a round trip apiece."""
    paths, tried = [], set[str]()
    # The kernel maps downwards, so this is roughly the order in which they were loaded.
    for library in reversed(libraries):
        file = facts.library(library.path)
        names = [name for name in file.needed if "/" not in name and name not in tried]
        for folder in file.search_path if names else ():
            paths += [f"{folder}/{name}" for name in (*_LOADER_FOLDERS, *names)]
        tried.update(names)
    return [entry for path in paths if (entry := scope.entry(NAME, path, is_code=True))]


def _specs(modules: list[object]) -> list[ModuleSpec]:
    specs = (vars(one).get("__spec__") for one in modules if type(one) is type(sys))
    return [spec for spec in specs if isinstance(spec, ModuleSpec)]


def _opened(scope: Scope, seen: dict[str, int], specs: list[ModuleSpec]) -> list[Entry]:
    # What was imported before the block may be imported inside it by another program.
    paths = seen | dict.fromkeys((spec.cached for spec in specs if spec.cached), FILE)
    entries: list[Entry | None] = []
    for path, kind in paths.items():
        if kind == FOLDER:
            entries.append(scope.entry(FOLDER, path, is_code=path in sys.path_importer_cache))
        else:
            entries += _file(scope, path)
    return [entry for entry in entries if entry]


def _file(scope: Scope, path: str) -> list[Entry]:
    """Its entry. For a link, that is a name, and the file's own entry follows."""
    if not (entry := scope.entry(FILE, path, is_code=path.endswith((".py", ".pyc")))):
        return []
    size = regular_size(status := status_of(entry.path))
    entry.kind, entry.size = (NAME, 0) if size is None else (FILE, size)
    if status and stat.S_ISLNK(status.st_mode) and os.path.isfile(entry.path):
        return [entry, *_file(scope, os.path.realpath(entry.path))]
    return [entry]


def _import_misses(scope: Scope, opened: Entry) -> list[Entry]:
    """Before bytecode, an import looks at the source, and for a package at its other forms."""
    stem = source_stem(opened.path)
    endings = (*(EXTENSION_SUFFIXES if stem.endswith("/__init__") else ()), ".py") if stem else ()
    entries = (scope.entry(NAME, stem + ending, is_code=True) for ending in endings)
    return [entry for entry in entries if entry]


def _windows(entry: Entry) -> int:
    """A bit for each 64 KiB that was touched, which is what the kernel maps at a time."""
    bits = 0
    for offset, size in page_profiles.unpack_runs(entry.runs, min(entry.size, 1 << 36)):
        bits |= (2 << (offset + size - 1 >> 16)) - (1 << (offset >> 16))
    return bits


def _has_drifted(old: list[Entry], new: list[Entry], is_whole: bool) -> bool:
    """A block that has failed did not finish, so what it left untouched tells nothing."""
    before, now = ({(e.path, e.size) for e in some if e.kind != NAME} for some in (old, new))
    then, since = ({e.path: _windows(e) for e in some if e.runs} for some in (old, new))
    unused, added = (
        sum((bits & ~others.get(path, 0)).bit_count() for path, bits in these.items())
        for these, others in ((then, since), (since, then))
    )
    total = sum(bits.bit_count() for bits in then.values())
    is_wasteful = len(before - now) > _WASTE * len(before) or unused > _WASTE * total
    has_grown = added > max(_GROWTH * total, _NOISE_BYTES >> 16)
    return (is_whole or not is_wasteful) and (is_wasteful or has_grown or not now <= before)
