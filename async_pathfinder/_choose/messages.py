"""Puts a trail into words: why something is missing, and what became of each candidate."""

from __future__ import annotations

import os
import sys

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import CORE, DRIVER
from .._errors import NotFoundError, printable
from .._flaws import NOT_EXECUTABLE, OTHER_ARCHITECTURE, is_kind
from .._model import Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    import logging

    from .._catalog import Component
    from .._disk.order import Tier
    from .._request import Constraint
    from .._types import Outcome
    from .resolver import Resolver, Trail

_SHOWN = 4


def verdicts(trail: Trail) -> list[Verdict]:
    """One verdict per file, however many paths lead to it."""
    by_file: dict[object, Verdict] = {}
    outcome: Outcome
    for copy, objection in trail.copies:
        if copy is trail.winner:
            outcome, reason = "won", "the first usable copy"
        elif objection:
            outcome, reason = "passed over", f"it is {objection}"
        else:
            outcome, reason = "lost", "a copy ahead of it won"
        key = copy.file.identity or copy.file.real
        if key not in by_file or copy is trail.winner:
            by_file[key] = Verdict(copy.path, copy.source, outcome, reason)
    return list(by_file.values())


def flaws(trail: Trail) -> list[str]:
    """The bad files that were passed over on the way to the answer."""
    found: dict[str, str] = {}
    for copy, _ in trail.copies:
        if copy is trail.winner:
            break
        # NVIDIA's own CUDA 12 wheel ships compute-sanitizer so: that is no damage.
        if copy.flaw and copy.flaw.kind != NOT_EXECUTABLE:
            line = f"{trail.component.name}: passed over {copy.path}: it is {copy.flaw}"
            found.setdefault(copy.file.real, line)
    return list(found.values())


def _some(items: list[str], separator: str, limit: int = _SHOWN) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def places(tier: Tier, limit: int = _SHOWN) -> str:
    paths = list(dict.fromkeys(root[1] for root in tier.roots if root[1]))
    return f"{tier.title} ({_some(paths, ', ', limit)})" if paths else tier.title


def _near_misses(trail: Trail) -> list[str]:
    if not trail.copies:
        return []
    variants = {c.path for c, objection in trail.copies if is_kind(objection, OTHER_ARCHITECTURE)}
    offered = {filenames.architecture_of(os.path.basename(path)) for path in variants}
    others = [verdict for verdict in verdicts(trail) if verdict.path not in variants]
    lines = [f"passed over {verdict.path}: {verdict.reason}" for verdict in others]
    if offered:
        present = sorted(filter(None, offered), key=lambda name: (len(name.rstrip("af")), name))
        names = ", ".join(f"sm_{name}" for name in present) or "none, only the plain file"
        lines.insert(0, f"architectures present (choose one with sm_arch=): {names}")
    return lines


def reason(resolver: Resolver, trail: Trail) -> str:
    """Why a component is missing, in one line."""
    if not trail.tiers:
        return f"not made for {resolver.env.platform.name}"
    if near := _near_misses(trail):
        return _some(near, "; ")
    if resolver.order.manifest in trail.tiers:
        return "not in the manifest; install it and freeze again"
    return f"no {filenames.describe(trail.component, resolver.env.platform.windows)} was found"


def install_hint(component: Component, major: int | None, wanted: Constraint | None) -> str:
    package, newest = component.package, versions.NEWEST_KNOWN_MAJOR
    if not major:
        allowed = wanted.majors if wanted and wanted.majors else [newest]
        major = max((one for one in allowed if one <= newest), default=allowed[0])
    if package.role == DRIVER:
        return "It comes with NVIDIA's driver: install that, or give the container a GPU."
    if not package.wheels or component.first_wheel is None or major < component.first_wheel:
        return "No wheel holds it: install it from NVIDIA, and point CUDA_HOME at the toolkit."
    name = package.wheels[-1 if package.in_toolkit and major < 13 else 0]
    if package.has_major and (major < 13 or not package.in_toolkit):
        name = f"{name}-cu{major}".replace(f"-libs-cu{major}", f"-cu{major}-libs")
    if package.role == CORE and wanted and wanted.requirement:
        name = f'"{name}{wanted.requirement}"'
    elif package.role == CORE and major >= 13:
        name = f'"{name}=={major}.*"'
    return f"To install it: pip install {name}"


def not_found(resolver: Resolver, trail: Trail, major: int | None) -> NotFoundError:
    component = trail.component
    what = f"the {component.kind} {component.name}"
    what += f" for sm_{trail.architecture}" if trail.architecture else ""
    near = [line[0].upper() + line[1:] for line in _near_misses(trail)]
    if override := resolver.order.overrides.get(component):
        return NotFoundError(
            f"{override.title}={override.roots[0][1]} does not lead to {what}.",
            *(near[:_SHOWN] or ["That folder holds no such file."]),
            "Point it at the library's file or folder, or unset it.",
        )
    if not trail.tiers:
        return NotFoundError(f"cannot find {what}: it is {reason(resolver, trail)}.")
    file = filenames.describe(component, resolver.env.platform.windows)
    for_major = f" for CUDA {major}" if major else ""
    pinned = resolver.order.manifest in trail.tiers
    error = NotFoundError(
        f"cannot find {what} ({file}){for_major}.",
        f"Looked in: {'; '.join(places(tier, limit=3) for tier in trail.tiers)}.",
        *near[:_SHOWN],
        *resolver.notes([trail])[:_SHOWN],
        install_hint(component, major, resolver.wanted),
        *(["Then freeze again: only what the manifest pins is found."] if pinned else []),
    )
    others = (copy.origin.majors for copy, _ in trail.copies if not copy.flaw)
    error.major = major
    error.other_majors = tuple(
        dict.fromkeys(versions.likeliest(majors) for majors in others if major not in majors)
    )
    return error


def _logger() -> logging.Logger | None:
    """Our logger, if it passes DEBUG on. Where nothing has imported `logging`, nobody listens."""
    if not hasattr(sys.modules.get("logging"), "getLogger"):
        return None
    import logging

    logger = logging.getLogger("async_pathfinder")
    return logger if logger.isEnabledFor(logging.DEBUG) else None


def debug(message: object) -> None:
    if logger := _logger():
        logger.debug("%s", message)


def log(resolver: Resolver, trails: list[Trail]) -> None:
    if logger := _logger():
        for trail in trails:
            for verdict in verdicts(trail):
                logger.debug("%s: %s", trail.component, verdict)
            if not trail.winner:
                logger.debug("%s: %s", trail.component, printable(reason(resolver, trail)))
