"""Checks one candidate: is it whole, is it real, and what was it built for?"""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import LIBCUDA
from .._flaws import STUB, Flaw
from .._jobs import each
from .._model import Found
from . import probes
from .layouts import child
from .provenance import Origin, origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._types import Source
    from . import Facts

#: The copies that we loaded, by file identity. Seen again in the process, they keep their names.
own_copies: dict[object, Copy] = {}


class Copy:
    """A checked candidate. With a `flaw`, it is no result."""

    def __init__(
        self,
        component: Component,
        path: str,
        source: Source,
        file: probes.File,
        origin: Origin,
        flaw: Flaw | None = None,
    ) -> None:
        self.component = component
        self.source = source
        self.path = path
        self.file = file
        self.origin = origin
        self.flaw = flaw

    def found(self) -> Found:
        majors = self.origin.majors
        cuda = versions.dotted(self.origin.cuda or (majors.start,)) if len(majors) == 1 else None
        row = self.component
        return Found(row.name, row.kind, self.path, self.source, self.origin.version, cuda)


def marker(component: Component, path: str, windows: bool) -> str:
    """The file that stands for the result `path`: for headers, one file in that folder."""
    if component.kind != "header":
        return path
    return child(path, component.windows if windows else component.linux)


def check(facts: Facts, row: Component, path: str, source: Source, prefix: str | None) -> Copy:
    candidate, windows = (row, path, source, prefix), facts.platform.windows
    if row.kind == "library":
        file = facts.library(path)
        if source == "loaded" and file.identity in own_copies:
            return own_copies[file.identity]
    elif row.kind == "binary":
        file = facts.get(probes.check_program, path, windows)
    else:
        path = path.rpartition(os.sep)[0] if row.kind == "header" else path
        file = probes.check_file(marker(row, path, windows))
    flaw = file.flaw
    if file.linkage and _is_stub(facts, row, source, file):
        flaw = Flaw(STUB, "a link stub, which only serves the linker: every call to it fails")
    return Copy(row, path, source, file, Origin() if flaw else origin(facts, candidate, file), flaw)


def _is_stub(facts: Facts, row: Component, source: Source, file: probes.File) -> bool:
    folder = file.real.rpartition(os.sep)[0]
    if source in ("LD_LIBRARY_PATH", "override"):
        folder = facts.get(probes.real_path, folder)
    if file.says_stub or folder.endswith(f"{os.sep}stubs"):
        return True
    # The driver's stub has the real SONAME, but needs nothing, not even the C library.
    needs_nothing = not facts.platform.windows and not (file.linkage and file.linkage.needed)
    return row is LIBCUDA and needs_nothing


def parts_in(facts: Facts, folder: str, owner: Component, soname: str) -> list[probes.File]:
    """The files in `folder` that a copy of the library `owner` with that SONAME opens later."""
    windows = facts.platform.windows
    abi = (filenames.split_library(soname, windows) or ("", ()))[1]
    names = [n for n in facts.listing(folder).names if filenames.is_part(owner, n, windows, abi)]
    return each(facts.library, [child(folder, name) for name in sorted(names)])
