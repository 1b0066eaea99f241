"""What the checks share: their results, and the prediction of the system's loader."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._disk import binding

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._choose.resolver import Resolver
    from .._disk.copies import Copy
    from .._disk.probes import File
    from .._types import Source

#: The CUDA release of each CUPTI.
_CUPTI: dict[versions.Version, versions.Version] = {
    (2022, 4): (12, 0),
    (2023, 1): (12, 1),
    (2023, 2): (12, 2),
    (2023, 3): (12, 3),
    (2024, 1): (12, 4),
    (2024, 2): (12, 5),
    (2024, 3): (12, 6),
    (2025, 1): (12, 8),
    (2025, 2): (12, 9),
    (2025, 3): (13, 0),
}


class Findings:
    """A conflict will fail. A note may fail in some uses only."""

    def __init__(self) -> None:
        self.conflicts: list[str] = []
        self.notes: list[str] = []
        #: For each library that packages use, whether all of them load the right copy themselves.
        self.is_safe: dict[object, bool] = {}

    def add(self, is_conflict: object, sentence: str) -> None:
        (self.conflicts if is_conflict else self.notes).append(sentence)


def named(copy: Copy) -> str:
    return f"{copy.path} (version {copy.origin.version or 'unknown'})"


async def bound(
    resolver: Resolver, user: File, name: str, inherited: tuple[str, ...] = ()
) -> tuple[File, Source] | None:
    """What `user` gets for `name` in a program that does not call us."""
    return await resolver.facts.study(binding.predict, resolver.order, user, name, inherited)


async def worse_rival(resolver: Resolver, ours: Copy, file: File, source: Source) -> Copy | None:
    """The copy in `file`, if binding it in place of `ours` does harm."""
    if file.identity == ours.file.identity or ours.source == "override":
        return None
    rival = await resolver.check((ours.component, file.path, source, None))
    theirs, own = versions.parse(rival.origin.version), versions.parse(ours.origin.version)
    if rival.flaw or not set(rival.origin.majors) & set(ours.origin.majors):
        return rival
    # CUPTI's files are numbered by year, and its wheels by CUDA release.
    theirs, own = (_CUPTI.get(one[:2], one) for one in (theirs, own))
    if not theirs or theirs[:1] > (2000,) > own[:1]:
        theirs, own = rival.origin.cuda, ours.origin.cuda
    return None if theirs and theirs >= own[: len(theirs)] else rival


def displaced(rival: Copy, ours: Copy, users: str, verb: str) -> str:
    state = f", which is {rival.flaw}," if rival.flaw else ""
    return (
        f"{named(rival)}{state} on LD_LIBRARY_PATH is bound to {users} in place of {named(ours)}: "
        f"expect an undefined symbol. Take {os.path.dirname(rival.path)} off LD_LIBRARY_PATH, or "
        f"call {verb} before other code loads CUDA"
    )
