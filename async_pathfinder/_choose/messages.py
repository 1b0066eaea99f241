"""Puts a trail into words: why something is missing, and what became of each candidate."""

from __future__ import annotations

import os
import sys

from .. import _filenames as filenames
from .._errors import printable
from .._flaws import NOT_EXECUTABLE, OTHER_ARCHITECTURE, is_kind
from .._model import Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    import logging

    from .._disk.order import Tier
    from .._types import Outcome
    from . import Trail
    from .resolver import Resolver

SHOWN = 4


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


def _some(items: list[str], separator: str, limit: int = SHOWN) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def places(tier: Tier, limit: int = SHOWN) -> str:
    paths = list(dict.fromkeys(root[1] for root in tier.roots if root[1]))
    return f"{tier.title} ({_some(paths, ', ', limit)})" if paths else tier.title


def architectures(trail: Trail) -> list[str]:
    """Those that the search passed over, oldest first."""
    paths = (c.path for c, objection in trail.copies if is_kind(objection, OTHER_ARCHITECTURE))
    offered = {filenames.architecture_of(os.path.basename(path)) for path in paths}
    return sorted(filter(None, offered), key=lambda name: (len(name.rstrip("af")), name))


def near_misses(trail: Trail) -> list[str]:
    if not trail.copies:
        return []
    variants = {c.path for c, objection in trail.copies if is_kind(objection, OTHER_ARCHITECTURE)}
    others = [verdict for verdict in verdicts(trail) if verdict.path not in variants]
    lines = [f"passed over {verdict.path}: {verdict.reason}" for verdict in others]
    if variants:
        names = (
            ", ".join(f"sm_{name}" for name in architectures(trail)) or "none, only the plain file"
        )
        lines.insert(0, f"architectures present (choose one with sm_arch=): {names}")
    return lines


def reason(resolver: Resolver, trail: Trail) -> str:
    """Why a component is missing, in one line."""
    if not trail.tiers:
        return f"not made for {resolver.env.platform.name}"
    if trail.is_gone:
        from .remedies import remedy

        return remedy(resolver, [trail], resolver.major_so_far)
    if near := near_misses(trail):
        asked = f"no usable {trail.component.file}: " if trail.component.file else ""
        return asked + _some(near, "; ")
    if resolver.order.manifest in trail.tiers:
        return "not in the manifest; install it and freeze again"
    return f"no {filenames.describe(trail.component, resolver.env.platform.windows)} was found"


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
