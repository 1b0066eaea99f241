"""Checks one candidate: is it whole, is it real, and what was it built for?"""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import LIBCUDA
from .._model import Found
from . import probes
from .layouts import child
from .provenance import Origin, origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .facts import Facts
    from .layouts import Candidate

STUB = "a link stub, which only serves the linker: every call to it fails"


class Copy:
    """A checked candidate. With a `flaw`, which completes "the file is ...", it is no result."""

    def __init__(
        self,
        candidate: Candidate,
        path: str,
        file: probes.File,
        origin: Origin,
        flaw: str | None = None,
    ) -> None:
        self.component = candidate.component
        self.source = candidate.source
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


def check(facts: Facts, candidate: Candidate) -> Copy:
    component, path, windows = candidate.component, candidate.path, facts.platform.windows
    if component.kind == "library":
        file = facts.library(path)
    elif component.kind == "binary":
        file = facts.get(probes.check_program, path, windows)
    else:
        path = path.rpartition(os.sep)[0] if component.kind == "header" else path
        file = facts.get(probes.check_file, marker(component, path, windows))
    flaw = STUB if file.linkage and _is_stub(facts, candidate, file) else file.flaw
    return Copy(candidate, path, file, Origin() if flaw else origin(facts, candidate, file), flaw)


def _is_stub(facts: Facts, candidate: Candidate, file: probes.File) -> bool:
    folder = file.real.rpartition(os.sep)[0]
    if candidate.source in ("LD_LIBRARY_PATH", "override"):
        folder = facts.get(probes.real_path, folder)
    if file.says_stub or folder.endswith(f"{os.sep}stubs"):
        return True
    # The driver's stub has the real SONAME, but needs nothing, not even the C library.
    needs_nothing = not facts.platform.windows and not (file.linkage and file.linkage.needed)
    return candidate.component is LIBCUDA and needs_nothing
