"""What to do about a miss, as a command where there is one that works."""

from __future__ import annotations

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import CORE, DRIVER, PRODUCT, UNLISTED
from .._disk.packages import FIRST_SHARED_MAJOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component, Package
    from .._disk.packages import Dist
    from .resolver import Resolver, Trail


def quoted(word: str) -> str:
    """A requirement as one word in any shell. Names on disk may hold anything."""
    word = "".join(char for char in word if char.isalnum() or char in "-_.+*=<>!~,")
    return word if word.replace("-", "").isalnum() else f'"{word}"'


def wheel_name(package: Package, major: int) -> str:
    is_old = major < FIRST_SHARED_MAJOR
    name = package.wheels[-1 if package.in_toolkit and is_old else 0]
    if package.has_major and (is_old or not package.in_toolkit):
        return f"{name}-cu{major}".replace(f"-libs-cu{major}", f"-cu{major}-libs")
    return name


def reinstall(dists: Iterable[Dist]) -> str:
    """A plain `pip install` does nothing for a wheel that is listed as installed."""
    pins = dict.fromkeys(quoted(f"{dist.name}=={dist.version}") for dist in dists)
    return f"pip install --force-reinstall --no-deps {' '.join(pins)}"


def _major_for(resolver: Resolver, row: Component, major: int | None) -> int:
    if major and major in row.majors:
        return major
    wanted, newest = resolver.wanted, versions.NEWEST_KNOWN_MAJOR
    allowed = [one for one in wanted.majors if one in row.majors] if wanted else []
    allowed = allowed or [versions.likeliest(row.majors)]
    return max((one for one in allowed if one <= newest), default=allowed[0])


def _requirement(resolver: Resolver, row: Component, major: int) -> str | None:
    package, wanted, platform = row.package, resolver.wanted, resolver.env.platform
    if (
        not package.wheels
        or row.first_wheel is None
        or major < max(row.first_wheel, package.first_wheel)
        or (package.arm_only and not platform.name.endswith("aarch64"))
    ):
        return None
    name = wheel_name(package, major)
    abi = (filenames.split_library(row.file, platform.windows) or ("", ()))[1]
    if package.role == PRODUCT and abi and abi[0] in (row.majors_by_abi or ()):
        return f"{name}=={abi[0]}.*"
    if package.role == CORE and wanted and wanted.requirement and major in wanted.majors:
        return name + wanted.requirement
    return f"{name}=={major}.*" if package.role == CORE and major >= FIRST_SHARED_MAJOR else name


def remedy(resolver: Resolver, trails: list[Trail], major: int | None) -> str:
    """One sentence that mends the misses `trails`."""
    if gone := [trail.own_wheel for trail in trails if trail.own_wheel and trail.is_gone]:
        listed = f"The {gone[0].name} wheel is listed as installed, and has lost the file"
        return f"{listed}. Reinstall it by force: {reinstall(gone)}"
    wanted, replaced, flag = [], [], ""
    for trail in trails:
        its_major = _major_for(resolver, trail.component, major)
        if requirement := _requirement(resolver, trail.component, its_major):
            wanted.append(quoted(requirement))
            flag = "--upgrade " if trail.own_wheel else flag
            # A product's wheels for two majors would overwrite each other's files.
            if trail.component.package.role == PRODUCT and trail.component.package.homes:
                replaced += [
                    quoted(d.name) for d in trail.wheels if d.cuda not in (its_major, None)
                ]
    package = trails[0].component.package
    if wanted:
        command = f"pip install {flag}{' '.join(dict.fromkeys(wanted))}"
        if replaced:
            # Uninstalling takes away the file that a wheel of the right major shared with it.
            if sharers := [trail.own_wheel for trail in trails if trail.own_wheel]:
                command = reinstall(sharers)
            command = f"pip uninstall -y {' '.join(dict.fromkeys(replaced))} && {command}"
        if len(trails) == 1 and (own := trails[0].own_wheel) and not trails[0].copies:
            return f"{own.name} {own.version} does not hold it. Another release may: {command}"
        return f"To install {'it' if len(trails) == 1 else 'them'}: {command}"
    if package.role == DRIVER:
        return "It comes with NVIDIA's driver: install that, or give the container a GPU."
    if package is UNLISTED:
        return "Install the package that holds it, or point CUDA_HOME at its install."
    variable = package.variables[0] if package.variables else "CUDA_HOME"
    return f"No wheel holds it: install it from NVIDIA, and point {variable} at that install."
