"""Turns a report into a manifest's bytes and back, for the async and the sync twin alike."""

from __future__ import annotations

import os
from contextlib import contextmanager

from .. import _filenames as filenames
from .. import _request as request
from .._cache import View
from .._catalog import COMPONENTS, DRIVER
from .._disk import pins, probes
from .._disk.copies import marker
from .._disk.layouts import child
from .._errors import ManifestError
from .._formats import manifest
from .._jobs import Job, each
from .._model import Found, Report
from .._platforms import host_name
from .._session import Session, require_support
from .._waiting import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._disk import Facts

READ_LIMIT = manifest.MAX_BYTES + 1


@contextmanager
def explained(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check the path, or freeze again." if action == "read" else "Choose another path."
        raise ManifestError(
            f"cannot {action} the manifest {os.fspath(path)}: {error.strerror}.", advice
        ) from error


def _pins(facts: Facts, path: str, found: Found) -> list[manifest.Pin]:
    row = request.component(found.name, found.kind)
    if row.package.role == DRIVER:
        return []
    paths = [path]
    if row.per_architecture:
        folder = os.path.dirname(path)
        paths += [
            child(folder, name) for one, name in facts.listing(folder).components if one is row
        ]

    def pin(path: str) -> manifest.Pin:
        file_path = marker(row, path, facts.platform.windows)
        start, file = facts.get(probes.read_start, file_path, manifest.FINGERPRINT_BYTES)
        if file.flaw:
            raise ManifestError(f"cannot pin {row}: {file_path} is {file.flaw}.", "Search again.")
        facts_of_file = file.size, manifest.fingerprint(start)
        return manifest.Pin(
            row.name, row.kind, path, found.source, found.version, found.cuda, *facts_of_file
        )

    return each(pin, dict.fromkeys(paths))


async def encode(report: Report) -> bytes:
    require_support()
    if silent := next((miss for miss in report.missing if miss.timed_out), None):
        raise ManifestError(
            f"cannot pin an incomplete answer: the search for {silent.name} {silent.reason}.",
            "Search again when that place answers, or with a longer timeout.",
        )
    session = Session(report.cuda, request.DEFAULT_TIMEOUT, COMPONENTS.values())
    await session.use(View())
    wanted, facts = list(report.found), session.view.facts
    # Bitcode that has no plain file counts as missing, and is still found by architecture.
    for miss in report.missing:
        if (row := request.component(miss.name, miss.kind)).per_architecture:
            trail = await session.one(session.resolver.resolve(row), "the files to pin")
            usable = [copy for copy, _ in trail.copies if not copy.flaw]
            fitting = [c for c in usable if not report.cuda or report.cuda in c.origin.majors]
            wanted += [copy.found() for copy in fitting[:1]]
    jobs = [Job(_pins, facts, found.path, found) for found in wanted]
    groups = await session.one(together(jobs), "the files to pin")
    pinned = tuple(pin for group in groups for pin in group)
    return manifest.encode(manifest.Manifest(host_name(), report.cuda, pinned))


def decode(data: bytes, path: str | os.PathLike[str]) -> Report:
    content = pins.parse(data, os.fspath(path))
    found = tuple(
        Found(row.name, row.kind, pin.path, pin.source, pin.version, pin.cuda)
        for pin in content.pins
        for row in [request.component(pin.name, pin.kind)]
        if not (row.per_architecture and filenames.architecture_of(os.path.basename(pin.path)))
    )
    return Report(found, (), content.cuda)
