"""What pip and conda have installed, read from the names of their metadata."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import COMPONENTS, CORE, FIRST_SHARED_MAJOR, RUNTIME
from .._filenames import identify_library
from .._jobs import each
from .layouts import child
from .probes import read_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._versions import Version
    from . import Facts

MAX_RECORD_BYTES = 32 << 20
TOOLKIT_WHEELS = frozenset(
    name for row in COMPONENTS.values() if row.package.in_toolkit for name in row.package.wheels
)
#: The wheels whose version is the toolkit's, best witness first.
_WITNESSES = (
    *RUNTIME.wheels,
    "cuda-toolkit",
    *(
        name
        for row in COMPONENTS.values()
        if row.package.role == CORE
        for name in row.package.wheels
    ),
)


class Dist:
    """An installed wheel. `major` is the NN of a `-cuNN` in its name."""

    def __init__(self, site: str, folder: str) -> None:
        self.site = site
        #: Its metadata folder.
        self.path = child(site, folder)
        if folder.endswith(".egg-info"):
            name, self.version = [*folder.removesuffix(".egg-info").split("-"), ""][:2]
        else:
            name, _, self.version = folder.removesuffix(".dist-info").rpartition("-")
        self.name = normal_name(name)
        self.project, self.major = split_major(self.name)

    @property
    def cuda(self) -> int | None:
        """The major that one of NVIDIA's wheels is for. Since 13, a toolkit's has no suffix."""
        return self.major or (FIRST_SHARED_MAJOR if self.project in TOOLKIT_WHEELS else None)


def normal_name(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def split_major(name: str) -> tuple[str, int | None]:
    """A wheel's name without its `-cuNN`, and the NN."""
    start, _, rest = name.rpartition("-cu")
    number, dash, end = rest.partition("-")
    return (start + dash + end, int(number)) if number.isdecimal() else (name, None)


def wheels(facts: Facts, site: str) -> dict[str, list[Dist]]:
    """The wheels in `site` that may be NVIDIA's, by name without `-cuNN`, newest first."""
    found: dict[str, list[Dist]] = {}
    for folder in facts.listing(site).names:
        if folder.endswith(".dist-info") and folder[:2].lower() in ("nv", "cu", "te"):
            dist = Dist(site, folder)
            same = found.setdefault(dist.project, [])
            same.append(dist)
            if len(same) > 1:
                same.sort(key=lambda dist: versions.parse(dist.version), reverse=True)
    return found


def recorded(metadata: str) -> dict[str, tuple[str, str]]:
    """The hash and size of each file in the RECORD of the wheel whose folder is `metadata`."""
    return record_entries(record_text(metadata).splitlines())


def record_text(metadata: str) -> str:
    # The codec that drops a byte-order mark would be an import, which `_fetch.saving` rules out.
    data = read_start(child(metadata, "RECORD"), MAX_RECORD_BYTES)[0]
    return data.decode(errors="replace").removeprefix("\ufeff")


def record_entries(lines: Iterable[str]) -> dict[str, tuple[str, str]]:
    # Only the path can hold a comma, and then it is in quotes.
    rows = (line.strip().rsplit(",", 2) for line in lines)
    return {row[0].strip('"'): (row[1], row[2]) for row in rows if len(row) == 3}


def top_names(metadata: str) -> frozenset[str]:
    """The folders and modules that a wheel has put into its site."""
    starts = {line.partition("/")[0] for line in record_text(metadata).splitlines()}
    return frozenset(one.lstrip('"').partition(",")[0].partition(".")[0] for one in starts) - {""}


def bundlers(facts: Facts, sites: tuple[str, ...]) -> dict[str, str]:
    """For each of NVIDIA's libraries that a package brings along itself, that package's name."""
    ours = {name for row in COMPONENTS.values() for name in row.package.wheels}
    listed = zip(sites, facts.listings(sites), strict=True)
    dists = [
        Dist(site, n) for site, one in listed for n in sorted(one.names) if n.endswith(".dist-info")
    ]
    dists = [dist for dist in dists if dist.project not in ours]
    found = {}
    for dist, text in zip(dists, each(lambda dist: record_text(dist.path), dists), strict=True):
        lines = text.splitlines() if "/libcu" in text or "/libn" in text or ".dll" in text else ()
        for path in record_entries(line for line in lines if ".so" in line or ".dll" in line):
            if identify_library(name := path.rpartition("/")[2], facts.platform.windows):
                found[name.lower()] = dist.name
    return found


def runtime_version(facts: Facts, site: str, majors: range) -> Version:
    """The CUDA version of the wheels of one major in `site`."""
    installed = facts.derive(wheels, site)
    for name in _WITNESSES if len(majors) == 1 else ():
        for dist in installed.get(name, ()):
            version = versions.parse(dist.version)[:2]
            if len(version) == 2 and version[0] in majors:
                return version
    return ()


def conda_packages(facts: Facts, prefix: str) -> dict[str, str]:
    """The version of each package, if `prefix` is a conda environment or its `Library`."""
    if facts.platform.windows and os.path.basename(prefix).lower() == "library":
        prefix = os.path.dirname(prefix)
    if "conda-meta" not in facts.listing(prefix).names:
        return {}
    entries = (name.rsplit("-", 2) for name in facts.listing(child(prefix, "conda-meta")).names)
    return {entry[0]: entry[1] for entry in entries if len(entry) == 3}
