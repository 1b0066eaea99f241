"""What pip and conda have installed, read from the names of their metadata."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import COMPONENTS, CORE, RUNTIME
from .layouts import child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._versions import Version
    from .facts import Facts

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

    def __init__(self, folder: str) -> None:
        self.folder = folder
        name, _, self.version = folder.removesuffix(".dist-info").rpartition("-")
        self.name = name.lower().replace("_", "-")
        start, _, rest = self.name.rpartition("-cu")
        number, dash, end = rest.partition("-")
        self.major = int(number) if number.isdecimal() else None
        self.project = start + dash + end if self.major else self.name


def wheels(facts: Facts, site: str) -> dict[str, list[Dist]]:
    """The wheels in `site` that may be NVIDIA's, by name without `-cuNN`, newest first."""
    found: dict[str, list[Dist]] = {}
    for folder in facts.listing(site).names:
        if folder.endswith(".dist-info") and folder[:2].lower() in ("nv", "cu", "te"):
            dist = Dist(folder)
            same = found.setdefault(dist.project, [])
            same.append(dist)
            if len(same) > 1:
                same.sort(key=lambda dist: versions.parse(dist.version), reverse=True)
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
