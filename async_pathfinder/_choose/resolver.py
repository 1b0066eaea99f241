"""Picks one copy of each component, by priority and for one CUDA major.

It awaits two kinds of job, a root's survey and a file's check, and always in the order of priority.
So the order in which jobs finish cannot change an answer. A Resolver lives for one call.
"""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _request as request
from .. import _versions as versions
from .._catalog import CUDART, LIBCUDA
from .._disk import copies, roots
from .._disk.order import Tier
from .._flaws import ABSENT, NOT_A_FOLDER, OTHER_ARCHITECTURE, OTHER_CUDA, Flaw, is_kind
from .._jobs import pool
from .._waiting import Survey, together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._disk.copies import Copy
    from .._disk.facts import Facts
    from .._disk.layouts import Candidate, Contents
    from .._disk.order import SearchOrder
    from .._jobs import Job
    from .._request import Constraint


class Choice:
    """The CUDA major of an answer, and why."""

    def __init__(self, major: int | None, reason: str) -> None:
        self.major = major
        self.reason = reason


class Trail:
    """The search for one component: each copy that it met, with the objection to it if any."""

    def __init__(self, component: Component, tiers: list[Tier], architecture: str | None) -> None:
        self.component = component
        self.tiers = tiers
        self.architecture = architecture
        self.copies: list[tuple[Copy, Flaw | None]] = []
        self.winner: Copy | None = None
        self.last_root: roots.Survey | None = None


class Resolver:
    def __init__(
        self,
        facts: Facts,
        order: SearchOrder,
        held: tuple[str, ...],
        argument: Constraint | None,
        every_kind: bool,
    ) -> None:
        """`held` are the files in this process that could be NVIDIA's."""
        self.facts = facts
        self.order = order
        self.env = order.env
        self.wanted = argument or request.constraint(order.cuda_setting, "ASYNC_PATHFINDER_CUDA")
        self.loaded = Tier("this process", [(roots.loaded, "", held)] if held else [])
        self._every_kind = every_kind
        self._choice: Choice | None = None
        self._surveys: dict[Tier, list[Job[roots.Survey]]] = {}
        self._trails: dict[Component, Trail] = {}

    def tiers(self, row: Component) -> list[Tier]:
        if row in self.order.overrides:
            return [self.order.overrides[row]]
        ships = row.windows if self.env.platform.windows else row.linux
        return [self.loaded, *self.order.tiers(row)] if ships else []

    async def reach(self, tiers: Iterable[Tier]) -> None:
        """Have all roots of `tiers` probed, from now on and at the same time."""
        new = []
        for tier in tiers:
            if tier not in self._surveys:
                jobs = [self.facts.study(roots.Survey, self._every_kind, *r) for r in tier.roots]
                self._surveys[tier] = jobs
                new += [job for job in jobs if not job.done]
        if new:
            await Survey(new)

    async def surveys(self, tier: Tier) -> list[Job[roots.Survey]]:
        if tier not in self._surveys:
            await self.reach([tier])
        return self._surveys[tier]

    def notes(self, trails: list[Trail]) -> list[str]:
        """On the folders that could not be searched, of the roots that `trails` came through."""
        passed: dict[roots.Survey, bool] = {}
        for trail in {(trail.last_root, *trail.tiers): trail for trail in trails}.values():
            places = ((job, tier) for tier in trail.tiers for job in self._surveys[tier])
            for job, tier in places if trail.last_root else ():
                passed[job.value] = tier.named_by_user
                if job.value is trail.last_root:
                    break
        return [note for survey, named in passed.items() for note in survey.notes(named)]

    def check(self, candidate: Candidate) -> Job[Copy]:
        if candidate[2] == "manifest":
            from .._disk import pins

            return self.facts.study(pins.check, candidate[0], candidate[1], candidate[3])
        return self.facts.study(copies.check, *candidate)

    async def resolve(self, row: Component, architecture: str | None = None) -> Trail:
        """The trail up to the winner."""
        if architecture or (trail := self._trails.get(row)) is None:
            trail = Trail(row, self.tiers(row), architecture)
            await self.follow(trail, to_the_end=False)
            if not architecture:
                trail = self._trails.setdefault(row, trail)
        return trail

    async def every_copy(self, row: Component) -> Trail:
        trail = Trail(row, self.tiers(row), None)
        await self.follow(trail, to_the_end=True)
        return trail

    async def follow(self, trail: Trail, *, to_the_end: bool) -> None:
        """Fill `trail`. After a Silence, it holds what came before."""
        row = trail.component
        for tier in trail.tiers:
            jobs = self._surveys[tier] if tier in self._surveys else await self.surveys(tier)
            for job in jobs:
                survey = trail.last_root = job.value if job.done and not job.error else await job
                for candidate in survey.index.get(row, ()):
                    if self._choice is None and row.package.has_major and CUDART in survey.index:
                        # The runtime beside it will most likely decide the major.
                        pool.hurry(self.check(survey.index[CUDART][0]))
                    copy = await self.check(candidate)
                    # The first step of a marker such as cuda/std/version is too common to count.
                    if row.kind == "header" and is_kind(copy.flaw, ABSENT, NOT_A_FOLDER):
                        continue
                    objection = copy.flaw or await self._objection(copy, trail)
                    trail.copies.append((copy, objection))
                    trail.winner = trail.winner or (None if objection else copy)
                    if trail.winner and not to_the_end:
                        return

    async def _objection(self, copy: Copy, trail: Trail) -> Flaw | None:
        if copy.component.per_architecture:
            wanted = trail.architecture
            built_for = filenames.architecture_of(os.path.basename(copy.path))
            if built_for not in (wanted, wanted and wanted.rstrip("af")):
                text = f"for sm_{built_for}" if built_for else "for no one architecture"
                return Flaw(OTHER_ARCHITECTURE, text)
        majors = copy.origin.majors
        if majors == versions.ANY_MAJOR:
            return None
        major = (self._choice or await self.choice()).major
        if copy.source == "override" and await self._is_forced(copy, major):
            return None
        shipped = f" ({copy.origin.shipped_in})" if copy.origin.shipped_in else ""
        if major is not None and major not in majors:
            other = versions.likeliest(majors)
            return Flaw(OTHER_CUDA, f"built for CUDA {other}{shipped}; pass cuda={other} to use it")
        if self.wanted and not self._admits(copy):
            cuda = versions.dotted(copy.origin.cuda) or versions.likeliest(majors)
            rule = f"{self.wanted.origin} {self.wanted.text!r}"
            return Flaw(OTHER_CUDA, f"from CUDA {cuda}{shipped}, which {rule} rules out")
        return None

    async def _is_forced(self, copy: Copy, major: int | None) -> bool:
        """An override is always accepted; only a folder with several majors leaves a choice."""
        if major in copy.origin.majors or copy.component not in self.order.overrides:
            return major in copy.origin.majors
        (job,) = await self.surveys(self.order.overrides[copy.component])
        others = await together(map(self.check, (await job).index[copy.component]))
        return not any(not other.flaw and major in other.origin.majors for other in others)

    def _admits(self, copy: Copy) -> bool:
        if not self.wanted:
            return True
        in_range = any(major in copy.origin.majors for major in self.wanted.majors)
        return in_range and self.wanted.admits(copy.origin.cuda)

    @property
    def major_so_far(self) -> int | None:
        """The chosen major, if anything has needed one yet."""
        return self._choice.major if self._choice else None

    async def choice(self) -> Choice:
        self._choice = self._choice or await self._choose()
        return self._choice

    async def _choose(self) -> Choice:
        wanted, order = self.wanted, self.order
        if wanted and len(wanted.majors) == 1:
            return Choice(wanted.majors[0], f"set by {wanted.origin}")
        overrides = [tier for row, tier in order.overrides.items() if row.package.in_toolkit]
        searched = [self.loaded] if order.manifest else [self.loaded, *order.tiers(CUDART)]
        # Strongest first: a loaded runtime, then each source's runtime or else its other libraries.
        rounds = [([self.loaded], True)] + [
            (source, runtime)
            for source in [overrides, *([tier] for tier in searched)]
            for runtime in (True, False)
        ]
        for source, runtime in rounds:
            for job in [job for tier in source for job in await self.surveys(tier)]:
                for install in (await job).installs:
                    if by_major := await self._witnesses(install, runtime):
                        return await self._choose_among(by_major)
        if order.manifest:
            from .._disk import pins

            pinned = (await self.facts.study(pins.read, order.manifest_path)).cuda
            if pinned and (not wanted or pinned in wanted.majors):
                return Choice(pinned, "that of the manifest")
        return Choice(None, "no toolkit library was found to decide it")

    async def _witnesses(self, install: Contents, runtime: bool) -> dict[int, Copy]:
        """For each major that is allowed, a runtime or another toolkit library that has it."""
        checks = [
            self.check(candidate)
            for candidate in install.candidates
            for row in candidate[:1]
            if (row is CUDART) == runtime and row.kind == "library" and row.package.in_toolkit
        ]
        by_major = {
            versions.likeliest(copy.origin.majors): copy
            for copy in await together(checks)
            if not copy.flaw and copy.origin.majors != versions.ANY_MAJOR and self._admits(copy)
        }
        return {m: c for m, c in by_major.items() if not self.wanted or m in self.wanted.majors}

    async def _choose_among(self, by_major: dict[int, Copy]) -> Choice:
        majors = sorted(by_major)
        if len(majors) == 1:
            copy = by_major[majors[0]]
            return Choice(majors[0], f"that of {copy.path} ({copy.source})")
        driver = (await self.resolve(LIBCUDA)).winner
        version = driver.origin.version if driver else None
        runnable = [major for major in majors if versions.driver_can_run(version, major)]
        major = (runnable or majors[:1])[-1]
        why = f"the newest there that driver {version} runs" if version else "the newest there"
        return Choice(major, f"that of {by_major[major].path}, {why}")
