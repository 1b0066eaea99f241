"""What one application's start touched, as a value of the profile store.

    outline | length of the sample (u32) | sample | entries
    outline: digest (u32), least and most resident KiB (u64 each)
    entry: kind (u8), path length (u16), file size (u64), length of the runs (u32), path, runs

The sample is a dozen of the entries, so that a start from memory need not decode the rest.
A ROOT entry has an absolute path. Every other path is relative to the root before it. A PACKAGE
entry names the top-level module whose import leads to the entries after it.
"""

from __future__ import annotations

import os
from struct import Struct

from .._flaws import UNFIT, Flaw

MAX_ENTRIES = 20_000
MAX_BYTES = 2 << 20
#: A folder is listed, a name looked up, a file read from its start, and a library by its runs.
ROOT, FOLDER, NAME, FILE, LIBRARY, PACKAGE = range(6)
_HEAD, _PREFACE = Struct("<BHQI"), Struct("<IQQI")
_SAMPLES = 4
#: An unchanged start has this checksum of its files, and so many KiB of mapped files in memory.
Outline = tuple[int, int, int]


class Entry:
    """`path` is absolute, and lies below `root`. `size` is the file's."""

    __slots__ = ("kind", "package", "path", "root", "runs", "size")

    def __init__(self, kind: int, root: str, path: str, size: int = 0, runs: bytes = b"") -> None:
        self.kind, self.root, self.path, self.size, self.runs = kind, root, path, size, runs
        self.package = ""


def _marker(kind: int, text: str) -> bytes:
    return _HEAD.pack(kind, len(os.fsencode(text)), 0, 0) + os.fsencode(text)


def spread(entries: list[Entry], count: int = _SAMPLES) -> list[Entry]:
    """At most `count` of them, from the last one back."""
    return entries[:: -(len(entries) // count + 1)]


def encode(entries: list[Entry], outline: Outline = (0, 0, 0)) -> bytes:
    """The first of `entries` that fit the limits."""
    files = [entry for entry in entries if entry.kind == FILE and entry.size > 1]
    libraries = sorted((e for e in entries if e.kind == LIBRARY), key=lambda e: -len(e.runs))
    few = _pack([*spread(files), *libraries[:_SAMPLES], *spread(libraries)], MAX_BYTES // 4)
    start = _PREFACE.pack(*outline, len(few)) + few
    return start + _pack(entries, MAX_BYTES - len(start))


def _pack(entries: list[Entry], limit: int) -> bytes:
    data, root, package = bytearray(), "", ""
    for entry in entries[:MAX_ENTRIES]:
        part = _marker(ROOT, root := entry.root) if entry.root != root else b""
        part += _marker(PACKAGE, package := entry.package) if entry.package != package else b""
        path = os.fsencode(entry.path[len(root) + 1 :])
        part += _HEAD.pack(entry.kind, len(path), entry.size, len(entry.runs)) + path + entry.runs
        if len(data) + len(part) > limit:
            break
        data += part
    return bytes(data)


def _parts(data: bytes) -> tuple[Outline, bytes, bytes]:
    if not _PREFACE.size <= len(data) <= MAX_BYTES:
        raise _foreign()
    digest, least, most, size = _PREFACE.unpack_from(data)
    end = _PREFACE.size + size
    return (digest, least, most), data[_PREFACE.size : end], data[end:]


def decode_sample(data: bytes) -> tuple[Outline, list[Entry]]:
    outline, few, _ = _parts(data)
    return outline, _unpack(few)


def decode(data: bytes) -> list[Entry]:
    return _unpack(_parts(data)[2])


def _foreign() -> Flaw:
    return Flaw(UNFIT, "not the profile of a start")


def _unpack(data: bytes) -> list[Entry]:
    entries: list[Entry] = []
    root, package, at = "", "", 0
    last, head, unpack = len(data) - _HEAD.size, _HEAD.size, _HEAD.unpack_from
    while at <= last and len(entries) < MAX_ENTRIES:
        kind, path_size, size, runs_size = unpack(data, at)
        start, at = at + head, at + head + path_size + runs_size
        path = os.fsdecode(data[start : start + path_size])
        root = path if kind == ROOT else root
        if "/../" in f"/{path}/" or "\0" in path or not root.startswith("/") or kind > PACKAGE:
            break
        if kind == PACKAGE:
            package = path
        elif kind != ROOT:
            runs = data[start + path_size : at]
            entries.append(Entry(kind, root, f"{root}/{path}" if path else root, size, runs))
            entries[-1].package = package
    else:
        if at == len(data):
            return entries
    raise _foreign()
