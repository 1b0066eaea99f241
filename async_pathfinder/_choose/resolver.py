"""Picks one copy of each component, by priority and for one CUDA major. It does no I/O."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _request as request
from .. import _versions as versions
from .._catalog import COMPONENTS, CUDART, LIBCUDA
from .._disk import probes, process
from .._disk.copies import Copy, check
from .._disk.environment import setting
from .._disk.facts import each
from .._disk.layouts import Candidate, Contents, child
from .._disk.roots import Root, SearchOrder, Tier
from .._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._catalog import Component
    from .._disk.environment import Environment
    from .._disk.facts import Facts
    from .._disk.pins import Pins
    from .._request import Constraint

#: The copies that we loaded, by file identity. Seen again in the process, they keep their names.
own_copies: dict[object, Copy] = {}


class Choice(Record):
    """The CUDA major of an answer, and why."""

    major: int | None
    reason: str


class Trail:
    """How far the search for one component has come, and what it passed over on the way."""

    def __init__(
        self,
        component: Component,
        tiers: list[Tier],
        wanted: Constraint | None,
        architecture: str | None,
    ) -> None:
        self.wanted = wanted
        self.component = component
        self.tiers = tiers
        self.architecture = architecture
        self.tier = self.position = 0
        #: Each copy so far, with the objection to it if there is one.
        self.copies: list[tuple[Copy, str | None]] = []
        self.winner: Copy | None = None


def held_libraries(facts: Facts, paths: tuple[str, ...]) -> list[tuple[Component, probes.File]]:
    """The catalog's libraries among the loaded files `paths`, told by SONAME."""
    held = []
    for file in each(facts.library, paths):
        name = soname(file) if file.linkage else ""
        if known := filenames.identify_library(name, facts.platform.windows):
            held.append((known[0], file))
    return held


def soname(file: probes.File) -> str:
    """The name by which the loader knows a library."""
    return (file.linkage and file.linkage.soname) or os.path.basename(file.path)


def parts_in(facts: Facts, folder: str, owner: Component, file: probes.File) -> list[probes.File]:
    """The files in `folder` that `file`, a copy of the library `owner`, would open later."""
    windows = facts.platform.windows
    abi = (filenames.split_library(soname(file), windows) or ("", ()))[1]
    names = [n for n in facts.listing(folder).names if filenames.is_part(owner, n, windows, abi)]
    return each(facts.library, [child(folder, name) for name in sorted(names)])


def _loaded(facts: Facts, _: str) -> list[Contents]:
    held = held_libraries(facts, facts.get(process.loaded_libraries))
    return [Contents([Candidate(row, file.path, "loaded") for row, file in held])]


def _check_loaded(facts: Facts, candidate: Candidate) -> Copy:
    return own_copies.get(facts.library(candidate.path).identity) or check(facts, candidate)


class Resolver:
    """Any method may raise Pending. Progress is kept, so calling again resumes."""

    def __init__(self, facts: Facts, env: Environment) -> None:
        self.facts = facts
        self.env = env
        self.pins: Pins | None = None
        if manifest := env.path("ASYNC_PATHFINDER_MANIFEST"):
            from .._disk.pins import Pins

            self.pins = Pins(facts, manifest)
        self.loaded = Tier("this process", [Root(_loaded, "")])
        self.order = SearchOrder(env, self.loaded, self.pins.tier if self.pins else None)
        if any(name.startswith("CUDA_PATHFINDER_") for name in env.variables):
            for component in COMPONENTS.values():
                if component.kind == "library":
                    self.order.add_override(component)
        self._setting = setting(env.variables.get("ASYNC_PATHFINDER_CUDA")) or None
        self._choices: dict[Constraint | None, Choice] = {}
        self._trails: dict[object, Trail] = {}

    def constraint(self, argument: Constraint | None) -> Constraint | None:
        return argument or request.constraint(self._setting, "ASYNC_PATHFINDER_CUDA")

    def tiers(self, component: Component) -> list[Tier]:
        if component in self.order.overrides:
            return [self.order.overrides[component]]
        ships = component.windows if self.env.platform.windows else component.linux
        return self.order.tiers(component) if ships else []

    def check(self, candidate: Candidate) -> Copy:
        if self.pins and candidate.source == "manifest":
            return self.pins.check(candidate)
        if candidate.source == "loaded":
            return self.facts.derive(_check_loaded, candidate)
        return self.facts.derive(check, candidate)

    def resolve(
        self,
        component: Component,
        wanted: Constraint | None,
        architecture: str | None = None,
        *,
        to_the_end: bool = False,
    ) -> Trail:
        """The trail up to the winner, or through every candidate."""
        trail = self.trail(component, wanted, architecture)
        while trail.tier < len(trail.tiers) and (to_the_end or not trail.winner):
            candidate = trail.tiers[trail.tier].candidate(self.facts, component, trail.position)
            if candidate is None:
                trail.tier, trail.position = trail.tier + 1, 0
                continue
            copy = self.check(candidate)
            objection = self._objection(copy, wanted, architecture)
            trail.position += 1
            # The first step of a marker such as cuda/std/version is too common to mean anything.
            if component.kind != "header" or copy.flaw not in (probes.ABSENT, probes.NOT_A_FOLDER):
                trail.copies.append((copy, objection))
                trail.winner = trail.winner or (None if objection else copy)
        return trail

    def first_candidate(self, component: Component) -> Candidate | None:
        found = (tier.candidate(self.facts, component, 0) for tier in self.tiers(component))
        return next(filter(None, found), None)

    def trail(
        self, component: Component, wanted: Constraint | None, architecture: str | None = None
    ) -> Trail:
        """The trail as far as it has come. This never raises Pending."""
        key = component, wanted, architecture
        if key not in self._trails:
            self._trails[key] = Trail(component, self.tiers(component), wanted, architecture)
        return self._trails[key]

    def _objection(
        self, copy: Copy, wanted: Constraint | None, architecture: str | None
    ) -> str | None:
        if copy.flaw:
            return copy.flaw
        if copy.component.per_architecture:
            built_for = filenames.architecture_of(os.path.basename(copy.path))
            if built_for not in (architecture, architecture and architecture.rstrip("af")):
                return f"for sm_{built_for}" if built_for else "for no one architecture"
        majors = copy.origin.majors
        if majors == versions.ANY_MAJOR or self._is_forced(copy, wanted):
            return None
        major = self.choice(wanted).major
        if major is not None and major not in majors:
            other = versions.likeliest(majors)
            return f"built for CUDA {other}{_in(copy)}; pass cuda={other} to use it"
        if wanted and not self._admitted(copy, wanted):
            cuda = versions.dotted(copy.origin.cuda) or versions.likeliest(majors)
            return f"from CUDA {cuda}{_in(copy)}, which {wanted.origin} {wanted.text!r} rules out"
        return None

    def _is_forced(self, copy: Copy, wanted: Constraint | None) -> bool:
        """An override is always accepted; only a folder with several majors leaves a choice."""
        if not (tier := self.order.overrides.get(copy.component)):
            return False
        major = self.choice(wanted).major
        others = each(self.check, tier.installs[0].candidates)
        return not any(not other.flaw and major in other.origin.majors for other in others) or (
            major in copy.origin.majors
        )

    @staticmethod
    def _admitted(copy: Copy, wanted: Constraint) -> bool:
        in_range = any(major in copy.origin.majors for major in wanted.majors)
        return in_range and wanted.admits(copy.origin.cuda)

    def choice(self, wanted: Constraint | None) -> Choice:
        if wanted not in self._choices:
            self._choices[wanted] = self._choose(wanted)
        return self._choices[wanted]

    def _choose(self, wanted: Constraint | None) -> Choice:
        if wanted and len(wanted.majors) == 1:
            return Choice(wanted.majors[0], f"set by {wanted.origin}")
        for witnesses in self._witnesses(wanted):
            by_major = {versions.likeliest(copy.origin.majors): copy for copy in witnesses}
            majors = sorted(major for major in by_major if not wanted or major in wanted.majors)
            if len(majors) > 1:
                driver = self.resolve(LIBCUDA, None).winner
                version = driver.origin.version if driver else None
                runnable = [major for major in majors if versions.driver_can_run(version, major)]
                major = (runnable or majors[:1])[-1]
                why = (
                    f"the newest there that driver {version} runs"
                    if version
                    else "the newest there"
                )
                return Choice(major, f"that of {by_major[major].path}, {why}")
            if majors:
                copy = by_major[majors[0]]
                return Choice(majors[0], f"that of {copy.path} ({copy.source})")
        pinned = self.pins.manifest().cuda if self.pins else None
        if pinned and (not wanted or pinned in wanted.majors):
            return Choice(pinned, "that of the manifest")
        return Choice(None, "no toolkit library was found to decide it")

    def _witnesses(self, wanted: Constraint | None) -> Iterator[list[Copy]]:
        """Groups of copies that could decide the major, strongest first."""

        def usable(install: Contents, runtime: bool) -> list[Copy]:
            candidates = [
                candidate
                for candidate in install.candidates
                if (candidate.component is CUDART) == runtime
                and candidate.component.kind == "library"
                and candidate.component.package.in_toolkit
            ]
            return [
                copy
                for copy in each(self.check, candidates)
                if not copy.flaw
                and copy.origin.majors != versions.ANY_MAJOR
                and (not wanted or self._admitted(copy, wanted))
            ]

        for install in self.loaded.each_install(self.facts):
            yield usable(install, runtime=True)
        overrides = [t for row, t in self.order.overrides.items() if row.package.in_toolkit]
        searched = [self.loaded] if self.pins else self.order.tiers(CUDART)
        for source in [overrides, *([tier] for tier in searched)]:
            for runtime in (True, False):
                for tier in source:
                    for install in tier.each_install(self.facts):
                        yield usable(install, runtime)


def _in(copy: Copy) -> str:
    return f" ({copy.origin.shipped_in})" if copy.origin.shipped_in else ""
