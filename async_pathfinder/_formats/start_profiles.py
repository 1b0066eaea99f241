"""What one application's start touched, as a value of the profile store.

    entry: kind (u8), path length (u16), file size (u64), length of the runs (u32), path, runs

A ROOT entry has an absolute path. Every other path is relative to the root before it.
"""

from __future__ import annotations

import os
from struct import Struct

from .._flaws import UNFIT, Flaw

MAX_ENTRIES = 20_000
MAX_BYTES = 2 << 20
#: A folder is listed, a name looked up, a file read from its start, and a library by its runs.
ROOT, FOLDER, NAME, FILE, LIBRARY = range(5)
_HEAD = Struct("<BHQI")


class Entry:
    """`path` is absolute, and lies below `root`. `size` is the file's."""

    __slots__ = ("kind", "path", "root", "runs", "size")

    def __init__(self, kind: int, root: str, path: str, size: int = 0, runs: bytes = b"") -> None:
        self.kind, self.root, self.path, self.size, self.runs = kind, root, path, size, runs


def within_limits(entries: list[Entry]) -> list[Entry]:
    """The first of `entries` that fit, however their roots alternate."""
    size, root = 0, ""
    for count, entry in enumerate(entries):
        size += 2 * _HEAD.size + len(os.fsencode(entry.path)) + len(entry.runs)
        size -= len(root) if entry.root == root else 0
        if count == MAX_ENTRIES or size > MAX_BYTES:
            return entries[:count]
        root = entry.root
    return entries


def encode(entries: list[Entry]) -> bytes:
    parts, root = [], ""
    for entry in entries:
        if entry.root != root:
            root = entry.root
            parts += [_HEAD.pack(ROOT, len(os.fsencode(root)), 0, 0), os.fsencode(root)]
        path = os.fsencode(entry.path[len(root) + 1 :])
        parts += [_HEAD.pack(entry.kind, len(path), entry.size, len(entry.runs)), path, entry.runs]
    return b"".join(parts)


def decode(data: bytes) -> list[Entry]:
    entries: list[Entry] = []
    root, at = "", 0
    while at + _HEAD.size <= len(data) <= MAX_BYTES and len(entries) < MAX_ENTRIES:
        kind, path_size, size, runs_size = _HEAD.unpack_from(data, at)
        runs = at + _HEAD.size + path_size
        path, at = os.fsdecode(data[at + _HEAD.size : runs]), runs + runs_size
        root = path if kind == ROOT else root
        if "/../" in f"/{path}/" or "\0" in path or not root.startswith("/") or kind > LIBRARY:
            break
        if kind != ROOT:
            entries.append(
                Entry(kind, root, f"{root}/{path}" if path else root, size, data[runs:at])
            )
    else:
        if at == len(data):
            return entries
    raise Flaw(UNFIT, "not the profile of a start")
