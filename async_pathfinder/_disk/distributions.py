"""What the installed Python packages say of themselves: names, requirements and files.

`importlib.metadata` and `packaging.requirements` each take longer to import than this takes to
run, and the first would read a folder again that a search has listed.
"""

from __future__ import annotations

import os
import re
import sys

from .._catalog import COMPONENTS, FIRST_SHARED_MAJOR, Package
from .._jobs import each
from .._platforms import host_name
from .layouts import child
from .packages import TOOLKIT_WHEELS, Dist, normal_name, split_major
from .probes import read_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from . import Facts

MAX_METADATA_BYTES = 1 << 20
_TOOLKIT = "cuda-toolkit"
_REQUIREMENT = re.compile(r"(?im)^Requires-Dist:[ \t]*([\w.-]+)[ \t]*(?:\[(.*?)\])?([^;\n]*)(.*)")
_CONDITION = re.compile(r"""(\w+)\s*([=!])=\s*['"]([^'"]*)""")
_EXTRA = re.compile(r"""extra\s*==\s*['"]([^'"]*)""")
#: As in cupy-cuda12x, jax-cuda12-plugin, faiss-gpu-cu12 and the version 2.5.1+cu121.
_TAG = re.compile(r"(?:^|[-+])cu(?:da)?-?(1\d)[\dx]?(?:$|[-.])")
_LOWEST = re.compile(r"(?:==|>=|~=|>)\s*(1\d)\b")
_PACKAGES = list(dict.fromkeys(row.package for row in COMPONENTS.values()))
_WHEELS = {_TOOLKIT, *(name for package in _PACKAGES for name in package.wheels)}


class Requirement:
    """`extra` is the extra that asks for it, or empty."""

    def __init__(self, name: str, extras: str, specifier: str, marker: str) -> None:
        self.name = normal_name(name)
        self.extra = match[1].lower() if (match := _EXTRA.search(marker)) else ""
        #: As pip takes it; empty if any version will do.
        self.pin = specifier.strip() and self.name + (extras and f"[{extras}]") + specifier
        project, major = split_major(self.name)
        #: NVIDIA's packages that it installs, and their CUDA major.
        self.packages: list[Package] = []
        if project == _TOOLKIT:
            names = {extra.strip().lower() for extra in extras.split(",")}
            rows = [row for (_, key), row in COMPONENTS.items() if key in names or "all" in names]
            self.packages = [row.package for row in rows if row.package.in_toolkit]
            major = int(lowest[1]) if (lowest := _LOWEST.search(specifier)) else None
        elif project in _WHEELS:
            self.packages = [package for package in _PACKAGES if project in package.wheels]
            major = major or (FIRST_SHARED_MAJOR if project in TOOLKIT_WHEELS else None)
        self.major = major if project in _WHEELS else None

    def wheels(self) -> list[str]:
        """The names of the wheels that hold its files."""
        if self.name == _TOOLKIT and self.major and self.packages:
            return [package.wheel(self.major) for package in self.packages if package.wheels]
        return [self.name]

    def is_in(self, present: Container[str]) -> bool:
        return any(name in present for name in self.wheels())


def installed(facts: Facts, sites: tuple[str, ...]) -> dict[str, Dist]:
    """By name. As for imports, the first site counts."""
    found: dict[str, Dist] = {}
    for site, listing in zip(sites, facts.listings(sites), strict=True):
        for folder in sorted(n for n in listing.names if n.endswith((".dist-info", ".egg-info"))):
            dist = Dist(site, folder)
            # pip leaves a `~` in front of what it could not finish removing.
            if not folder.startswith("~"):
                found.setdefault(dist.name, dist)
    return found


def is_part_of_cuda(dist: Dist) -> bool:
    """Whether it is one of NVIDIA's wheels of libraries, and so no user of them."""
    return dist.project in _WHEELS or bool(dist.major and dist.name.startswith("nvidia-"))


def requirements(metadata: str) -> list[Requirement]:
    data = read_start(child(metadata, "METADATA"), MAX_METADATA_BYTES)[0].replace(b"\r", b"")
    header = data.partition(b"\n\n")[0].decode("utf-8", "replace")
    return [Requirement(*fields) for fields in _REQUIREMENT.findall(header) if _applies(fields[3])]


def _applies(marker: str) -> bool:
    """False if it is only for another system or processor. Other conditions are taken to hold."""
    system, _, machine = host_name().partition("-")
    here = {
        "platform_system": system,
        "sys_platform": sys.platform,
        "os_name": os.name,
        "platform_machine": "amd64" if (system, machine) == ("windows", "x86_64") else machine,
    }
    conditions = () if " or " in marker else _CONDITION.findall(marker)
    return all(
        (here[name] == value.lower()) == (sign == "=")
        for name, sign, value in conditions
        if name in here
    )


def required_by(facts: Facts, sites: tuple[str, ...]) -> dict[str, list[tuple[str, str]]]:
    """For each wheel, the packages that cannot do without it, each with its pin."""
    dists = [dist for dist in facts.derive(installed, sites).values() if not is_part_of_cuda(dist)]
    users: dict[str, list[tuple[str, str]]] = {}
    for dist, asked in zip(
        dists, each(lambda d: facts.get(requirements, d.path), dists), strict=True
    ):
        for one in asked:
            for wheel in () if one.extra else one.wheels():
                users.setdefault(wheel, []).append((dist.name, one.pin))
    return users


def tagged_major(text: str) -> int | None:
    return int(tag[1]) if (tag := _TAG.search(text)) else None


def declared_major(facts: Facts, dist: Dist) -> tuple[int | None, bool]:
    """The one CUDA major that a package names, and whether it does so outside its extras."""
    if major := tagged_major(dist.name) or tagged_major(dist.version):
        return major, True
    asked = [one for one in facts.get(requirements, dist.path) if one.major]
    firm = {one.major for one in asked if not one.extra}
    majors = list(firm or {one.major for one in asked})
    return (majors[0], bool(firm)) if len(majors) == 1 else (None, False)


def users_by_major(facts: Facts, sites: tuple[str, ...]) -> dict[int, list[str]]:
    """The names of the packages that are built for each CUDA major."""
    dists = [dist for dist in facts.derive(installed, sites).values() if not is_part_of_cuda(dist)]
    users: dict[int, list[str]] = {}
    present = facts.derive(installed, sites)
    for dist, (major, is_firm) in zip(
        dists, each(lambda d: declared_major(facts, d), dists), strict=True
    ):
        # An extra counts once some of it has been installed.
        asked = () if is_firm or not major else facts.get(requirements, dist.path)
        if major and (is_firm or any(one.major and one.is_in(present) for one in asked)):
            users.setdefault(major, []).append(dist.name)
    return users
