"""Which CUDA major an answer is for."""

from __future__ import annotations

from .. import _versions as versions
from .._catalog import CUDART, LIBCUDA
from .._disk.packages import TOOLKIT_WHEELS
from .._waiting import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._disk.copies import Copy
    from .._disk.layouts import Contents
    from . import Surveyor


class Choice:
    """The CUDA major of an answer, and why."""

    def __init__(self, major: int | None, reason: str) -> None:
        self.major = major
        self.reason = reason


async def choose(search: Surveyor) -> Choice:
    wanted, order = search.wanted, search.order
    if wanted and len(wanted.majors) == 1:
        return Choice(wanted.majors[0], f"set by {wanted.origin}")
    overrides = [tier for row, tier in order.overrides.items() if row.package.in_toolkit]
    searched = [search.loaded] if order.manifest else [search.loaded, *order.tiers(CUDART)]
    # Strongest first: a loaded runtime, then each source's runtime or else its other libraries.
    rounds = [([search.loaded], True)] + [
        (source, runtime)
        for source in [overrides, *([tier] for tier in searched)]
        for runtime in (True, False)
    ]
    for source, runtime in rounds:
        for job in [job for tier in source for job in await search.surveys(tier)]:
            for install in (await job).installs:
                if by_major := await _witnesses(search, install, runtime):
                    return await _choose_among(search, install, by_major)
    if order.manifest:
        from .._disk import pins

        pinned = (await search.facts.study(pins.read, order.manifest_path)).cuda
        if pinned and (not wanted or pinned in wanted.majors):
            return Choice(pinned, "that of the manifest")
    return Choice(None, "no toolkit library was found to decide it")


async def _witnesses(search: Surveyor, install: Contents, runtime: bool) -> dict[int, Copy]:
    """For each major that is allowed, a runtime or another toolkit library that has it."""
    checks = [
        search.check(candidate)
        for candidate in install.candidates
        for row in candidate[:1]
        if (row is CUDART) == runtime and row.kind == "library" and row.package.in_toolkit
    ]
    by_major = {
        versions.likeliest(copy.origin.majors): copy
        for copy in await together(checks)
        if not copy.flaw and copy.origin.majors != versions.ANY_MAJOR and search.admits(copy)
    }
    return {m: c for m, c in by_major.items() if not search.wanted or m in search.wanted.majors}


async def _choose_among(search: Surveyor, install: Contents, by_major: dict[int, Copy]) -> Choice:
    wheels = (dists for name, dists in install.wheels.items() if name in TOOLKIT_WHEELS)
    if len(by_major) > 1 or len({dist.cuda for dists in wheels for dist in dists}) > 1:
        # Some packages need no runtime, so a major counts for them without one.
        present = await _witnesses(search, install, runtime=False) | by_major
        users = await search.users_by_major()
        by_major = {major: present[major] for major in users if major in present} or by_major
        if len(by_major) == 1 and (major := next(iter(by_major))) in users:
            return Choice(major, f"that of the installed {', '.join(users[major][:3])}")
    if len(by_major) == 1:
        ((major, copy),) = by_major.items()
        return Choice(major, f"that of {copy.path} ({copy.source})")
    ranked, why = await by_driver(search, by_major)
    return Choice(ranked[0], f"that of {by_major[ranked[0]].path}, {why}")


async def by_driver(search: Surveyor, majors: Iterable[int]) -> tuple[list[int], str]:
    """`majors` with the best for this machine's driver first, and why that is."""
    oldest_first, driver = sorted(majors), await _driver(search)
    if not driver:
        return oldest_first[::-1], "the newest there"
    if not (version := driver.origin.version):
        return oldest_first, "the oldest there, since the driver's files do not tell its version"
    runnable = [major for major in oldest_first if versions.driver_can_run(version, major)]
    ranked = runnable[::-1] + oldest_first[len(runnable) :]
    return ranked, f"the newest there that driver {version} runs"


async def _driver(search: Surveyor) -> Copy | None:
    for tier in search.tiers(LIBCUDA):
        for job in await search.surveys(tier):
            for candidate in (await job).index.get(LIBCUDA, ()):
                if not (copy := await search.check(candidate)).flaw:
                    return copy
    return None
