"""Picks one copy of each component, by priority and for one CUDA major.

It awaits two kinds of job, a root's survey and a file's check, and always in the order of priority.
So the order in which jobs finish cannot change an answer. A Resolver lives for one call.
"""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import COMPONENTS, CUDART
from .._disk import packages, probes, roots
from .._disk.layouts import prefix_around
from .._disk.order import Tier
from .._flaws import ABSENT, NOT_A_FOLDER, OTHER_ABI, OTHER_ARCHITECTURE, OTHER_CUDA, Flaw, is_kind
from .._jobs import pool
from .._waiting import together
from . import Surveyor, Trail, majors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._disk.copies import Copy
    from .._disk.layouts import Candidate


class Resolver(Surveyor):
    _choice: majors.Choice | None = None
    _is_steered = False

    def steered(self, choice: majors.Choice, ahead: list[Tier]) -> Resolver:
        """The same search for another major, with some places ahead of the usual ones."""
        other = Resolver(self.facts, self.order, self.held, self.wanted, self.every_kind)
        other._choice, other.ahead, other._is_steered = choice, ahead, True
        other.loaded, other.started = self.loaded, self.started
        return other

    @property
    def major_so_far(self) -> int | None:
        """The chosen major, if anything has needed one yet."""
        return self._choice.major if self._choice else None

    async def choice(self) -> majors.Choice:
        self._choice = self._choice or await majors.choose(self)
        return self._choice

    def notes(self, trails: list[Trail]) -> list[str]:
        """On the folders that could not be searched, of the roots that `trails` came through."""
        passed: dict[roots.Survey, bool] = {}
        for trail in {(trail.last_root, *trail.tiers): trail for trail in trails}.values():
            places = ((job, tier) for tier in trail.tiers for job in self.started[tier])
            for job, tier in places if trail.last_root else ():
                passed[job.value] = tier.named_by_user
                if job.value is trail.last_root:
                    break
        return [note for survey, named in passed.items() for note in survey.notes(named)]

    async def resolve(self, row: Component, architecture: str | None = None) -> Trail:
        """The trail up to the winner."""
        if architecture or (trail := self.trails.get(row)) is None:
            trail = Trail(row, self.tiers(row), architecture)
            await self.follow(trail, to_the_end=False)
            if not architecture:
                trail = self.trails.setdefault(row, trail)
        return trail

    async def every_copy(self, row: Component) -> Trail:
        trail = Trail(row, self.tiers(row), None)
        await self.follow(trail, to_the_end=True)
        return trail

    async def follow(self, trail: Trail, *, to_the_end: bool) -> None:
        """Fill `trail`. After a Silence, it holds what came before."""
        await self._walk(trail, to_the_end)
        if trail.component.kind == "header":
            await self._follow_library(trail)
        if not trail.winner and self.order.wheels in trail.tiers:
            await self._ask_wheels(trail)

    async def _walk(self, trail: Trail, to_the_end: bool) -> None:
        row, base = trail.component, trail.component.base
        is_indexed = not row.file or base is not row
        for tier in trail.tiers:
            jobs = self.started[tier] if tier in self.started else await self.surveys(tier)
            for job in jobs:
                survey = trail.last_root = job.value if job.done and not job.error else await job
                if is_indexed and base not in survey.index:
                    continue
                found = survey.index[base] if is_indexed else await self._seek(survey, row)
                for candidate in found:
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

    async def _seek(self, survey: roots.Survey, row: Component) -> list[Candidate]:
        from .._disk import unlisted

        return await self.facts.study(unlisted.candidates, survey, row)

    async def _follow_library(self, trail: Trail) -> None:
        """Headers come from the install of their library, if that has any."""
        row, ours = COMPONENTS.get(("library", trail.component.name.lower())), trail.winner
        if not row or row.package is not trail.component.package or self.order.manifest:
            return
        # A wheel holds both.
        if ours and ours.source == "wheel" and row not in self.order.overrides:
            return
        if not (library := (await self.resolve(row)).winner):
            return
        prefixes = dict.fromkeys(map(prefix_around, library.file.folders))
        places: list[roots.Root] = [(roots.toolkit, prefix, "toolkit") for prefix in prefixes]
        beside = Trail(trail.component, [Tier("beside the library", places)], None)
        await self._walk(beside, to_the_end=bool(ours))
        if ours and any(copy.file.identity == ours.file.identity for copy, _ in beside.copies):
            return
        if beside.winner:
            trail.copies.insert(0, (beside.winner, None))
            trail.winner = beside.winner

    async def _ask_wheels(self, trail: Trail) -> None:
        """A miss needs other advice where pip believes that it has installed the file."""
        row, windows = trail.component, self.env.platform.windows
        trail.wheels = [
            dist
            for job in self.started[self.order.wheels]
            for name in row.package.wheels
            for dist in job.value.installs[0].wheels.get(name, ())
        ]
        if not trail.wheels or row.first_wheel is None or row.per_architecture:
            return
        major = (await self.choice()).major
        if major not in row.majors:
            major = versions.likeliest(row.majors) if row.file else None
        fitting = (dist for dist in trail.wheels if not major or dist.cuda in (major, None))
        if dist := next(fitting, None):
            listed = await self.facts.probe(packages.recorded, dist.path)
            paths = [path for path in listed if filenames.is_file_of(row, path, windows)]
            checks = [self.facts.probe(probes.check_file, f"{dist.site}/{path}") for path in paths]
            trail.own_wheel = dist
            trail.is_gone = any(file.flaw for file in await together(checks)) or not (
                listed or trail.copies
            )

    async def _objection(self, copy: Copy, trail: Trail) -> Flaw | None:
        row = trail.component
        if row.per_architecture:
            wanted = trail.architecture
            built_for = filenames.architecture_of(os.path.basename(copy.path))
            if built_for not in (wanted, wanted and wanted.rstrip("af")):
                text = f"for sm_{built_for}" if built_for else "for no one architecture"
                return Flaw(OTHER_ARCHITECTURE, text)
        if row.base is not row and not copy.file.answers_to(row.file):
            return Flaw(OTHER_ABI, f"not {row.file}")
        built_for_majors = copy.origin.majors
        if built_for_majors == versions.ANY_MAJOR:
            return None
        major = (self._choice or await self.choice()).major
        if copy.source == "override" and await self._is_forced(copy, major):
            return None
        shipped = f" ({copy.origin.shipped_in})" if copy.origin.shipped_in else ""
        other = versions.likeliest(built_for_majors)
        # A file name that rules the chosen major out is a choice of its own.
        if major is not None and major not in built_for_majors and major in row.majors:
            advice = "" if self._is_steered else f"; pass cuda={other} to use it"
            return Flaw(OTHER_CUDA, f"built for CUDA {other}{shipped}{advice}")
        if self.wanted and not self.admits(copy):
            cuda = versions.dotted(copy.origin.cuda) or other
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
