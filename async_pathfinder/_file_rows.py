"""Rows for file names, which is what people paste from an error. Each means exactly that file."""

from __future__ import annotations

from . import _filenames as filenames
from ._catalog import COMPONENTS, LIBRARIES, UNLISTED, Component

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Kind

MAX_NAME = 255
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("h", "hpp", "cuh"), "header"),
    **dict.fromkeys(("a", "lib"), "static"),
    "bc": "bitcode",
    "exe": "binary",
}
_BY_STEM = {row.linux.lower(): row for row in LIBRARIES}
_BY_FILE = {
    file.lower(): row
    for row in COMPONENTS.values()
    for file in (row.linux, row.windows)
    if file and row.kind != "library"
}
#: A name always gives the same row, since rows are compared by identity.
_rows: dict[str, Component | None] = {}


def row_for(name: str) -> Component | None:
    """None if `name` is not a file's."""
    return _rows[name] if name in _rows else _rows.setdefault(name, _make(name))


def owner_of(part: str) -> Component | None:
    """The library that opens the file `part` later, if there is one."""
    start = part.lower().removeprefix("lib")
    return next((row for row in LIBRARIES if row.parts and start.startswith(row.parts)), None)


def _make(name: str) -> Component | None:
    steps, lower = name.split("/"), name.lower()
    is_plain = all(char.isalnum() or char in "._+-/" for char in name) and len(name) <= MAX_NAME
    if not is_plain or any(step in ("", ".", "..") for step in steps):
        return None
    if lower in _BY_FILE:
        return _BY_FILE[lower]
    kind, windows = _KINDS.get(lower.rpartition(".")[2]), lower.endswith(".dll")
    if len(steps) > 1 and kind != "header":
        return None
    if kind:
        row = Component(name, kind, UNLISTED, name, name)
        row.file = name
        return row
    if not (split := filenames.split_library(lower, windows)):
        return None
    known = filenames.identify_library(lower, True) if windows else None
    base = known[0] if known else _BY_STEM.get(split[0])
    model = base or owner_of(name)
    if model:
        spelled = base.linux + lower[len(split[0]) :] if base and not windows else lower
        if spelled != name:
            return row_for(spelled)
    row = Component(name, "library", UNLISTED, "", "")
    if model:
        vars(row).update(vars(model), base=base or row, name=base.name if base else name)
        row.majors = filenames.majors_of(model, split[1], windows)
    row.file, row.linux, row.windows = (name, "", name) if windows else (name, name, "")
    return row
