"""A manifest as a source: it stands in for every root, and is never searched past."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import COMPONENTS, DRIVER
from .._errors import ManifestError
from .._file_rows import row_for
from .._flaws import ABSENT, Flaw
from .._formats import manifest
from .._platforms import host_name
from . import probes
from .copies import Copy, marker
from .layouts import Contents
from .provenance import Origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from . import Facts


def refusal(path: str, complaint: str) -> ManifestError:
    return ManifestError(
        f"the manifest {path} {complaint}.",
        "Freeze again (async-pathfinder freeze -o FILE), or unset ASYNC_PATHFINDER_MANIFEST.",
    )


def parse(data: bytes, path: str) -> manifest.Manifest:
    try:
        content = manifest.decode(data)
    except Flaw as error:
        raise refusal(path, f"is {error}") from None
    if content.platform.strip().lower() != host_name():
        raise refusal(path, f"is for another platform: {content.platform}, not {host_name()}")
    for pin in content.pins:
        if not _row(pin):
            raise refusal(path, f"pins the unknown component {pin.name!r} of kind {pin.kind!r}")
        if not os.path.isabs(pin.path) or not _is_path(pin.path):
            raise refusal(path, f"pins {pin.name} to {pin.path!r}, which is not an absolute path")
    return content


def _row(pin: manifest.Pin) -> Component | None:
    return COMPONENTS.get((pin.kind, pin.name.lower())) or row_for(pin.name)


def _is_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def read(facts: Facts, path: str) -> manifest.Manifest:
    data, file = facts.get(probes.read_start, path, manifest.MAX_BYTES + 1)
    if file.flaw:
        raise refusal(path, f"is {file.flaw}")
    return parse(data, path)


def _rows(facts: Facts, path: str) -> dict[tuple[Component, str], manifest.Pin]:
    pins = facts.derive(read, path).pins
    rows = {(row, pin.path): pin for pin in pins if (row := _row(pin))}
    return {key: pin for key, pin in rows.items() if key[0].package.role != DRIVER}


def survey(facts: Facts, _: bool, path: str) -> list[Contents]:
    """A candidate's prefix is the manifest that pins it."""
    return [Contents([(*key, "manifest", path) for key in facts.derive(_rows, path)])]


def check(facts: Facts, row: Component, path: str, manifest_path: str) -> Copy:
    pin = facts.derive(_rows, manifest_path)[row, path]
    file_path = marker(row, path, facts.platform.windows)
    start, file = facts.get(probes.read_start, file_path, manifest.FINGERPRINT_BYTES)
    if file.flaw or (file.size, manifest.fingerprint(start)) != (pin.size, pin.crc32):
        state = "has changed"
        if file.flaw:
            state = "is gone" if file.flaw.kind == ABSENT else f"{state}: it is {file.flaw}"
        raise refusal(manifest_path, f"pins {row} to {file_path}, which {state}")
    cuda = versions.parse(pin.cuda)
    majors = versions.only(cuda[0]) if cuda else versions.ANY_MAJOR
    origin = Origin(majors, cuda if len(cuda) == 2 else (), pin.version, "the manifest")
    return Copy(row, path, "manifest", file, origin)
