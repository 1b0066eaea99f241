"""What one application's start touched, as a value of the profile store.

    entry: kind (u8), path length (u16), file size (u64), length of the runs (u32), path, runs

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
_HEAD = Struct("<BHQI")


class Entry:
    """`path` is absolute, and lies below `root`. `size` is the file's."""

    __slots__ = ("kind", "package", "path", "root", "runs", "size")

    def __init__(self, kind: int, root: str, path: str, size: int = 0, runs: bytes = b"") -> None:
        self.kind, self.root, self.path, self.size, self.runs = kind, root, path, size, runs
        self.package = ""


def _marker(kind: int, text: str) -> bytes:
    return _HEAD.pack(kind, len(os.fsencode(text)), 0, 0) + os.fsencode(text)


def encode(entries: list[Entry]) -> bytes:
    """The first of `entries` that fit the limits."""
    data, root, package = bytearray(), "", ""
    for entry in entries[:MAX_ENTRIES]:
        part = _marker(ROOT, root := entry.root) if entry.root != root else b""
        part += _marker(PACKAGE, package := entry.package) if entry.package != package else b""
        path = os.fsencode(entry.path[len(root) + 1 :])
        part += _HEAD.pack(entry.kind, len(path), entry.size, len(entry.runs)) + path + entry.runs
        if len(data) + len(part) > MAX_BYTES:
            break
        data += part
    return bytes(data)


def decode(data: bytes, every: int = 1) -> list[Entry]:
    """With `every`, only a sample: the libraries, and one in that many files."""
    entries: list[Entry] = []
    root, package, at, files = "", "", 0, 0
    last, head, unpack = len(data) - _HEAD.size, _HEAD.size, _HEAD.unpack_from
    while at <= last < MAX_BYTES and len(entries) < MAX_ENTRIES:
        kind, path_size, size, runs_size = unpack(data, at)
        start, at = at + head, at + head + path_size + runs_size
        if every > 1 and FOLDER <= kind <= FILE and (kind != FILE or (files := files + 1) % every):
            continue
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
    raise Flaw(UNFIT, "not the profile of a start")
