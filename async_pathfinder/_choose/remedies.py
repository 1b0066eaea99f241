"""What to do about a miss, as a command where there is one that works."""

from __future__ import annotations

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import CORE, DRIVER, FIRST_SHARED_MAJOR, PRODUCT, UNLISTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._disk.packages import Dist
    from . import Trail
    from .resolver import Resolver


def quoted(word: str) -> str:
    """A requirement as one word in any shell. Names on disk may hold anything."""
    word = "".join(char for char in word if char.isalnum() or char in "-_.+*=<>!~,[]")
    return word if word.replace("-", "").isalnum() else f'"{word}"'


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


def _product_abi(row: Component, windows: bool) -> int | None:
    """The first number of the releases that have the file which `row` names, as for cuDNN."""
    abi = (filenames.split_library(row.file, windows) or ("", ()))[1]
    is_known = row.package.role == PRODUCT and abi and abi[0] in (row.majors_by_abi or ())
    return abi[0] if is_known else None


def _requirement(resolver: Resolver, row: Component, major: int) -> str | None:
    package, wanted, platform = row.package, resolver.wanted, resolver.env.platform
    if (
        not package.wheels
        or row.first_wheel is None
        or (row.file and major > versions.NEWEST_KNOWN_MAJOR)
        or major < max(row.first_wheel, package.first_wheel)
        or (package.arm_only and not platform.name.endswith("aarch64"))
    ):
        return None
    name = package.wheel(major)
    if abi := _product_abi(row, platform.windows):
        return f"{name}=={abi}.*"
    if package.role == CORE and wanted and wanted.requirement and major in wanted.majors:
        return name + wanted.requirement
    return f"{name}=={major}.*" if package.role == CORE and major >= FIRST_SHARED_MAJOR else name


def _pinned(resolver: Resolver, trail: Trail, major: int) -> str | None:
    """An installed package's pin on the wheel. The newest release may not serve that package."""
    row, own = trail.component, trail.own_wheel
    start = f"=={abi}." if (abi := _product_abi(row, resolver.env.platform.windows)) else "=="
    users = () if resolver.wanted else resolver.required_by.get(row.package.wheel(major), ())
    # The pin of a wheel that is there would install nothing.
    return next(
        (pin for _, pin in users if start in pin and not (own and own.version in pin)), None
    )


def _displaced(trail: Trail, major: int, requirement: str) -> list[Dist]:
    """The wheels that `requirement` would overwrite: a product's, of another major or ABI."""
    package = trail.component.package
    if package.role != PRODUCT or not package.homes:
        return []
    return [dist for dist in trail.wheels if dist.cuda not in (major, None) or "==" in requirement]


def _installation(
    resolver: Resolver, trails: list[Trail], major: int | None
) -> tuple[list[str], str]:
    """The commands that install `trails`, and a sentence on any that another package rules out."""
    wanted, removed, refusal, flag = [], [], "", ""
    forced = [trail.own_wheel for trail in trails if trail.own_wheel and trail.is_gone]
    for trail in (trail for trail in trails if not trail.is_gone):
        its_major = _major_for(resolver, trail.component, major)
        if not (requirement := _requirement(resolver, trail.component, its_major)):
            continue
        displaced = _displaced(trail, its_major, requirement)
        if held := next((dist for dist in displaced if dist.name in resolver.required_by), None):
            refusal = (
                f"Installing {quoted(requirement)} would overwrite {held.name}, which "
                f"{resolver.required_by[held.name][0][0]} requires: use builds that agree on it, "
                f"or separate environments"
            )
            continue
        others = [quoted(dist.name) for dist in displaced if dist is not trail.own_wheel]
        removed += others
        if others and trail.own_wheel:
            # Uninstalling takes away the file that the two wheels shared.
            forced.append(trail.own_wheel)
        else:
            wanted.append(quoted(_pinned(resolver, trail, its_major) or requirement))
            flag = "--upgrade " if trail.own_wheel else flag
    commands = [f"pip uninstall -y {' '.join(dict.fromkeys(removed))}"] if removed else []
    commands += [reinstall(forced)] if forced else []
    commands += [f"pip install {flag}{' '.join(dict.fromkeys(wanted))}"] if wanted else []
    return commands, refusal


def remedy(resolver: Resolver, trails: list[Trail], major: int | None) -> str:
    """What mends the misses `trails`, with the command last."""
    first = trails[0]
    package, own = first.component.package, first.own_wheel
    if first.component.file.endswith(".so") and (
        usable := [c for c, _ in first.copies if not c.flaw]
    ):
        return f"Ask for {usable[0].file.soname}. For a linker, `async-pathfinder home` makes both."
    commands, refusal = _installation(resolver, trails, major)
    if commands:
        lead = f"To install {'it' if len(trails) == 1 else 'them'}"
        if gone := next((trail.own_wheel for trail in trails if trail.is_gone), None):
            lead = f"The {gone.name} wheel is listed as installed, and has lost the file. "
            lead += "Reinstall it by force"
        elif len(trails) == 1 and own and not first.copies:
            lead = f"{own.name} {own.version} does not hold it. Another release may"
        return f"{refusal and refusal + '. '}{lead}: {' && '.join(commands)}"
    if refusal:
        return refusal
    if package.role == DRIVER:
        return "It comes with NVIDIA's driver: install that, or give the container a GPU."
    if package is UNLISTED:
        return "Install the package that holds it, or point CUDA_HOME at its install."
    variable = package.variables[0] if package.variables else "CUDA_HOME"
    return f"No wheel holds it: install it from NVIDIA, and point {variable} at that install."
