"""`cuda_home` and `environ`."""

from __future__ import annotations

import os

from .. import _request as request
from .._cache import View
from .._catalog import COMPONENTS, CUDART, DRIVER, LIBCUDA
from .._choose import compiler, messages, refusal
from .._disk.layouts import child
from .._errors import ToolkitError
from .._jobs import Job
from .._session import Session, require_support
from .._waiting import together
from . import layout, pieces, tree, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._disk import Facts
    from .._disk.copies import Copy
    from .._disk.order import SearchOrder
    from .._types import Cuda, Path, Targets


class Handover:
    """A toolkit, the variables that the user has of their own, and those that we set on top."""

    def __init__(self, home: variables.Home, own: dict[str, str], major: int | None) -> None:
        self.home = home
        self.own = own
        self._major = major

    def changes(self) -> dict[str, str]:
        return variables.ours(self.home, self.own, self._major)


async def hand_over(
    folder: Path | None, target: Targets | None, cuda: Cuda, timeout: float | None
) -> Handover:
    names = () if target is None else request.targets(target)
    if folder is not None and not (isinstance(folder, str | os.PathLike) and os.fspath(folder)):
        raise ValueError(f"folder must be a path; got {folder!r}")
    place = os.path.abspath(os.path.expanduser(folder)) if folder else None
    rows = list(COMPONENTS.values())
    require_support()
    before, session = dict(os.environ), Session(cuda, timeout, rows)
    own = await session.one(Job(variables.own, before), "the environment")
    # A major that an earlier call has set holds, until another is asked for.
    if cuda is None and not names and before.get(variables.MAJOR) != own.get(variables.MAJOR):
        session.argument = request.constraint(before[variables.MAJOR], variables.MAJOR)
    # Never from the cache: the tree must follow an upgrade.
    await session.use(View().assume(own))
    copies, notes = await _choose(session, names, rows)
    runtimes = await _other_runtimes(session, copies)
    session.restart_clock()
    if session.resolver.env.platform.windows:
        session.deadline = float("inf")  # It may have to copy gigabytes.
    making = Job(_make, session.view.facts, session.resolver.order, copies, runtimes, place)
    home = await session.one(making, "the toolkit of links")
    home.notes = notes + home.notes
    for note in home.notes:
        messages.debug(f"{home.path}: {note}")
    return Handover(home, own, await session.major() if names or session.argument else None)


async def _choose(
    session: Session, names: tuple[str, ...], rows: list[Component]
) -> tuple[list[Copy], list[str]]:
    needed: list[Copy] = []
    if names:
        from .._serve.service import serve_named

        for service in await serve_named(session, names):
            if not service.is_served:
                raise service.refusal()
            needed += [trail.winner for trail in service.trails.values() if trail.winner]
    await session.look_everywhere(rows)
    resolver = session.resolver
    trails = await session.one(together(map(resolver.resolve, rows)), "the toolkit's contents")
    for trail in trails:
        if not trail.winner and trail.component in resolver.order.overrides:
            raise refusal.not_found(resolver, trail, None)
    chosen = {trail.component: trail.winner for trail in trails if trail.winner}
    if not needed and all(row.package.role == DRIVER for row in chosen):
        await session.resolve([CUDART], required=True)
    notes = await session.one(pieces.match_compiler(resolver, chosen), "the compiler's pieces")
    return list(dict.fromkeys([*needed, *chosen.values()])), notes


async def _other_runtimes(session: Session, copies: list[Copy]) -> list[Copy]:
    """Without a driver, -lcuda needs the stub of some toolkit."""
    if any(copy.component is LIBCUDA for copy in copies):
        return []
    trail = await session.one(session.resolver.every_copy(CUDART), "a stub of the driver")
    return [copy for copy, objection in trail.copies if not objection]


def _make(
    facts: Facts, order: SearchOrder, copies: list[Copy], runtimes: list[Copy], place: str | None
) -> variables.Home:
    chosen, windows = {copy.component: copy for copy in copies}, facts.platform.windows
    # A manifest's copies have only been held against their fingerprints, and lack their SONAMEs.
    for copy in copies:
        if copy.component.kind == "library" and not copy.file.linkage:
            copy.file = facts.library(copy.path)
    can_link = True
    if not place and (path := layout.complete_toolkit(facts, copies)):
        libraries = (c for c in copies if c.component.kind == "library")
        front = [os.path.dirname(c.path) for c in libraries if c.component.package.role != DRIVER]
    else:
        links = layout.Layout(facts, order, copies, runtimes).links
        path = _write(links, copies, place, order.env.cache_folder())
        can_link = windows or layout.DRIVER_STUB in links
        front = [child(path, "bin" if windows else "lib")]
    # The system's loader does not know the driver's folder on some hosts.
    driver = chosen.get(LIBCUDA)
    back = [os.path.dirname(driver.path)] if driver and driver.source == "well-known" else []
    nvcc = child(path, "bin/nvcc.exe" if windows else "bin/nvcc") if compiler.NVCC in chosen else ""
    home = variables.Home(path, nvcc, compiler.NVVM in chosen, list(dict.fromkeys(front)), back)
    if nvcc and not can_link:
        home.notes.append(
            "-lcuda will not link: there is no driver, and wheels have no stub of it. Install "
            "a toolkit, or conda's cuda-cudart and cuda-driver-dev"
        )
    return home


def _write(links: dict[str, str], copies: list[Copy], place: str | None, cache: str) -> str:
    if not place and not cache:
        raise ToolkitError("there is no home for the toolkit.", "Set ASYNC_PATHFINDER_CACHE_DIR.")
    contents = repr([(copy.origin.version, copy.file.size) for copy in copies])
    try:
        if place:
            return tree.at(place, links)
        return tree.in_cache(child(cache, "toolkits"), links, contents)
    except OSError as error:
        raise ToolkitError(
            f"cannot make the toolkit in {place or cache}: {error.strerror} ({error.filename}).",
            "Give another folder."
            if place
            else "Set ASYNC_PATHFINDER_CACHE_DIR to another folder.",
        ) from error


async def cuda_home(
    folder: Path | None, target: Targets | None, cuda: Cuda, timeout: float | None
) -> str:
    return (await hand_over(folder, target, cuda, timeout)).home.path


async def environ(target: Targets | None, cuda: Cuda, timeout: float | None) -> dict[str, str]:
    handover = await hand_over(None, target, cuda, timeout)
    return handover.own | handover.changes()
