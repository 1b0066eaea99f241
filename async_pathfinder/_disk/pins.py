"""A manifest as a source: it stands in for every root, and is never searched past."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import COMPONENTS, DRIVER
from .._errors import ManifestError
from .._formats import FormatError, manifest
from .._platforms import host_name
from . import probes
from .copies import Copy, marker
from .layouts import Candidate, Contents
from .provenance import Origin
from .roots import Root, Tier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .facts import Facts


def refusal(path: str, complaint: str) -> ManifestError:
    return ManifestError(
        f"the manifest {path} {complaint}.",
        "Freeze again (async-pathfinder freeze -o FILE), or unset ASYNC_PATHFINDER_MANIFEST.",
    )


def parse(data: bytes, path: str) -> manifest.Manifest:
    try:
        content = manifest.decode(data)
    except FormatError as error:
        raise refusal(path, f"is {error}") from None
    if content.platform.strip().lower() != host_name():
        raise refusal(path, f"is for another platform: {content.platform}, not {host_name()}")
    for pin in content.pins:
        if (pin.kind, pin.name.lower()) not in COMPONENTS:
            raise refusal(path, f"pins the unknown component {pin.name!r} of kind {pin.kind!r}")
        if not os.path.isabs(pin.path) or not _is_path(pin.path):
            raise refusal(path, f"pins {pin.name} to {pin.path!r}, which is not an absolute path")
    return content


def _is_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def _read(facts: Facts, path: str) -> manifest.Manifest:
    data, file = facts.get(probes.read_start, path, manifest.MAX_BYTES + 1)
    if file.flaw:
        raise refusal(path, f"is {file.flaw}")
    return parse(data, path)


class Pins:
    def __init__(self, facts: Facts, path: str) -> None:
        self._facts = facts
        self._path = path
        self._pins: dict[Candidate, manifest.Pin] = {}
        self.tier = Tier("the manifest", [Root(self._survey, path)])

    def manifest(self) -> manifest.Manifest:
        return self._facts.derive(_read, self._path)

    def _survey(self, _: Facts, __: str) -> list[Contents]:
        for pin in self.manifest().pins:
            row = COMPONENTS[pin.kind, pin.name.lower()]
            if row.package.role != DRIVER:
                self._pins[Candidate(row, pin.path, "manifest")] = pin
        return [Contents(list(self._pins))]

    def check(self, candidate: Candidate) -> Copy:
        pin, row = self._pins[candidate], candidate.component
        path = marker(row, pin.path, self._facts.platform.windows)
        start, file = self._facts.get(probes.read_start, path, manifest.FINGERPRINT_BYTES)
        if file.flaw or (file.size, manifest.fingerprint(start)) != (pin.size, pin.crc32):
            state = "is gone" if file.flaw == probes.ABSENT else "has changed"
            state += f": it is {file.flaw}" if file.flaw not in (None, probes.ABSENT) else ""
            raise refusal(self._path, f"pins {row} to {path}, which {state}")
        cuda = versions.parse(pin.cuda)
        majors = versions.only(cuda[0]) if cuda else versions.ANY_MAJOR
        origin = Origin(majors, cuda if len(cuda) == 2 else (), pin.version, "the manifest")
        return Copy(candidate, pin.path, file, origin)
