"""`doctor`: runs every check, with the extra reads that a search does not spend."""

from __future__ import annotations

from .. import _catalog as catalog
from .. import _find
from .. import _request as request
from .. import _versions as versions
from .._cache import View
from .._choose import Trail, compiler, messages
from .._choose.conflicts import conflicts
from .._disk import targets
from .._errors import PathfinderError, UnknownNameError
from .._jobs import Silence
from .._model import Diagnosis, Report
from .._serve import service
from .._session import Session, unsupported
from .._waiting import together
from . import driver, libraries, packages, wheels
from .findings import Findings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable

    from .._choose.resolver import Resolver
    from .._serve.outcome import Service
    from .._types import Cuda, Targets

_DRIVER_ROWS = [catalog.LIBCUDA, catalog.library("nvml")]


async def doctor(target: Targets | None, cuda: Cuda, timeout: float | None) -> Diagnosis:
    names = () if target is None else request.targets(target)
    session = Session(cuda, timeout, catalog.COMPONENTS.values())
    if reason := unsupported():
        return Diagnosis((), (reason,), None, "none")
    try:
        # Whoever asks has often just changed the install, so nothing comes from the cache.
        await session.use(View())
        return await _Examination(session, names).run()
    except UnknownNameError:
        raise
    except PathfinderError as error:
        return Diagnosis((" ".join(error.args),))


class _Examination:
    def __init__(self, session: Session, names: tuple[str, ...]) -> None:
        self._session = session
        self._names = names
        self._findings = Findings()
        self._services: list[Service] = []

    async def _attempt(self, *checks: Awaitable[object]) -> None:
        """A place that does not answer is a conflict, and stops only the checks that need it."""
        for outcome in await self._session.gather(checks):
            if isinstance(outcome, Silence):
                self._findings.conflicts.append(self._session.lateness(outcome))

    async def run(self) -> Diagnosis:
        session, findings, services = self._session, self._findings, self._services
        rows = _DRIVER_ROWS if self._names else list(catalog.COMPONENTS.values())
        await session.look_everywhere(rows)
        await self._attempt(self._serve())
        needed = [trail for one in services for trail in one.trails.values()]
        if self._names and services:
            session.resolver = services[0].resolver
            rows = list(dict.fromkeys([t.component for t in needed if t.winner] + rows))
        resolver = session.resolver
        report = await _find.report(session, *await session.resolve(rows))
        findings.conflicts += conflicts(report)
        trails = [Trail(row, resolver.tiers(row), None) for row in rows if row.kind == "library"]
        await self._attempt(*(resolver.follow(trail, to_the_end=True) for trail in trails))
        await self._attempt(*(self._check_package(one, trails) for one in services))
        checked = {row.base for row in (*rows, *(trail.component for trail in needed))}
        await self._attempt(wheels.check(resolver, checked, findings))
        await self._attempt(libraries.check(resolver, trails, findings))
        _check_compiler(report, findings)
        driver.check_copies(next(t for t in trails if t.component is catalog.LIBCUDA), findings)
        asking = Session(report.cuda, session.timeout)
        info, summary = await driver.check(asking, report, self._majors_in_use(report), findings)
        found = tuple(dict.fromkeys(findings.conflicts))
        notes = [*findings.notes, *report.problems, *_near_misses(resolver, trails)]
        notes += service.remarks(services) if self._names else []
        users = (s for s in services if s.wanting or any(t.winner for t in s.trails.values()))
        verdicts = (verdict for t in trails if t.winner for verdict in messages.verdicts(t))
        return Diagnosis(
            found,
            tuple(note for note in dict.fromkeys(notes) if not any(note in one for one in found)),
            info,
            summary,
            tuple(map(packages.summary, users)),
            report,
            tuple(verdict for verdict in verdicts if verdict.outcome != "won"),
        )

    async def _serve(self) -> None:
        resolver = self._session.resolver
        if self._names:
            demands = await service.named(resolver, self._names)
            read, groups = [demand.target for demand in demands], [demands]
        else:
            env = resolver.env
            read = await resolver.facts.study(targets.everything, env.sites, env.working_folder)
            groups = [[d] for d in await service.demands_of(resolver, read) if d.needs(None)]
        for target in read:
            for file in target.damaged:
                self._findings.add(
                    self._names or target.links_cuda or target.is_firm,
                    f"{file.path} is {file.flaw}. Install {target.name} again",
                )
        for some in await together(service.serve(resolver, group) for group in groups):
            self._services += some

    async def _check_package(self, one: Service, checked: list[Trail]) -> None:
        """It may be served with other libraries than those `checked`, of another major or ABI."""
        await packages.check(one, self._findings)
        known = {trail.winner.file.identity for trail in checked if trail.winner}
        own = [trail for trail in one.trails.values() if trail.winner]
        if one.is_served and any(t.winner and t.winner.file.identity not in known for t in own):
            await libraries.check(one.resolver, own, self._findings)
            found = tuple(trail.winner.found() for trail in own if trail.winner)
            self._findings.conflicts += conflicts(Report(found))

    def _majors_in_use(self, report: Report) -> dict[int, str]:
        """Those of the packages that are built for one. Without any, the answer's own."""
        majors = {
            one.major: one.name
            for one in reversed(self._services)
            if one.major
            and one.is_served
            and one.trails
            and (one.demand.users or one.demand.target.is_firm)
        }
        is_idle = self._names and not any(one.trails for one in self._services)
        return majors or ({report.cuda: ""} if report.cuda and not is_idle else {})


def _near_misses(resolver: Resolver, trails: list[Trail]) -> list[str]:
    """One note for all the libraries that are there only for another major."""
    missed = [t for t in trails if t.copies and not t.winner and not messages.flaws(t)]
    if not missed:
        return []
    names, (copy, _) = ", ".join(t.component.name for t in missed), missed[0].copies[0]
    its = copy.found().cuda or versions.likeliest(copy.origin.majors)
    return [
        f"not installed for CUDA {resolver.major_so_far}, only for another release: {names}. "
        f"One is {copy.path}, for CUDA {its}"
    ]


def _check_compiler(report: Report, findings: Findings) -> None:
    pieces = {row: found for row in compiler.PIECES if (found := report.get(row.name, row.kind))}
    in_wheels = {row: found for row, found in pieces.items() if found.source == "wheel"}
    nvcc, headers = pieces.get(compiler.NVCC), pieces.get(compiler.HEADERS)
    if compiler.NVCC not in in_wheels:
        # Without nvcc, only NVVM's output meets ptxas, which takes any older PTX.
        in_wheels = {
            row: in_wheels[row] for row in (compiler.NVVM, compiler.PTXAS) if row in in_wheels
        }
        if compiler.release(in_wheels.get(compiler.NVVM)) <= compiler.release(
            in_wheels.get(compiler.PTXAS)
        ):
            in_wheels = {}
        ours, theirs = compiler.release(nvcc), compiler.release(headers)
        if nvcc and headers and ours and theirs and ours != theirs:
            findings.notes.append(
                f"nvcc {nvcc.cuda} ({nvcc.path}) is from another release than the CUDA "
                f"{headers.cuda} headers ({headers.path}). It works with its own headers; "
                f"`async-pathfinder home` gives a toolkit whose pieces match"
            )
    if mismatch := compiler.mismatch(in_wheels):
        findings.conflicts.append(mismatch)
