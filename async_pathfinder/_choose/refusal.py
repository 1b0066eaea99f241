"""The error for a miss: what was wanted, where we looked, and what to do."""

from __future__ import annotations

from .. import _filenames as filenames
from .. import _versions as versions
from .._errors import NotFoundError
from .._flaws import OTHER_ARCHITECTURE, OTHER_CUDA, is_kind
from .messages import SHOWN, near_misses, places, reason
from .remedies import remedy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Trail
    from .resolver import Resolver


def not_found(resolver: Resolver, trail: Trail, major: int | None) -> NotFoundError:
    component = trail.component
    what = f"the {component.kind} {component.label}"
    what += f" for sm_{trail.architecture}" if trail.architecture else ""
    near = [line[0].upper() + line[1:] for line in near_misses(trail)]
    if override := resolver.order.overrides.get(component.base):
        return NotFoundError(
            f"{override.title}={override.roots[0][1]} does not lead to {what}.",
            *(near[:SHOWN] or ["That folder holds no such file."]),
            "Point it at the library's file or folder, or unset it.",
        )
    if not trail.tiers:
        return NotFoundError(f"cannot find {what}: it is {reason(resolver, trail)}.")
    file = filenames.describe(component, resolver.env.platform.windows)
    what += "" if component.file else f" ({file})"
    what += f" for CUDA {major}" if major and major in component.majors else ""
    advice = remedy(resolver, [trail], major)
    if any(is_kind(objection, OTHER_ARCHITECTURE) for _, objection in trail.copies):
        advice = "Choose one of those, or build it for this architecture."
    pinned = resolver.order.manifest in trail.tiers
    error = NotFoundError(
        f"cannot find {what}.",
        f"Looked in: {'; '.join(places(tier, limit=3) for tier in trail.tiers)}.",
        *near[:SHOWN],
        *resolver.notes([trail])[:SHOWN],
        advice,
        *(["Then freeze again: only what the manifest pins is found."] if pinned else []),
    )
    others = (copy.origin.majors for copy, why in trail.copies if is_kind(why, OTHER_CUDA))
    error.major = major
    error.other_majors = tuple(
        dict.fromkeys(versions.likeliest(majors) for majors in others if major not in majors)
    )
    return error
