"""Serves targets: chooses their CUDA major, and finds what they need at that major."""

from __future__ import annotations

import os

from .._catalog import DRIVER, library
from .._choose import majors, refusal
from .._disk import probes, roots, targets, unlisted
from .._disk.binaries import known_row
from .._disk.layouts import wheel_site
from .._disk.order import Tier
from .._errors import NotFoundError
from .._waiting import briefly, together
from .needs import INDIRECT, Demand, Need, maybe_nvidias
from .outcome import Service

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._choose import Trail
    from .._choose.resolver import Resolver
    from .._disk import Facts
    from .._session import Session
    from .._types import Source

#: How long a library that is probably not NVIDIA's is looked for.
_PATIENCE = 0.5


def _unlisted_names(facts: Facts, sites: tuple[str, ...]) -> frozenset[str]:
    folders = (facts.derive(unlisted.nvidia_folders, site) for site in sites)
    return frozenset().union(*(one.names for listed in folders for one in listed.values()))


async def demands_of(resolver: Resolver, read: list[targets.Target]) -> list[Demand]:
    names = await resolver.facts.study(_unlisted_names, resolver.env.sites)
    rows = [row for target in read for row in maybe_nvidias(target) if row.file not in names]
    for trail in await together(briefly(_PATIENCE, resolver.resolve(row)) for row in rows):
        # What the system's loader finds by itself is its business.
        if trail and trail.winner and trail.winner.source not in ("ld.so.cache", "system"):
            names |= {trail.component.file}
    return [Demand(target, names) for target in read]


def _own_places(resolver: Resolver, wanted: list[Demand], major: int | None) -> list[Tier]:
    """Where the targets look by themselves. Left alone, they would bind what is there."""
    places: dict[str, Source] = {
        os.path.dirname(binary.file.path): "bundled" for one in wanted for binary in one.bundled
    }
    users = [] if resolver.order.manifest else [u for one in wanted for u in one.builds(major)]
    conda = tuple(root[1] + os.sep for root in resolver.order.conda.roots)
    for folder in dict.fromkeys(folder for user in users for folder in user.file.search_path):
        folder = os.path.normpath(folder)
        is_conda = folder.startswith(conda) and "site-packages" not in folder
        places.setdefault(
            folder, "wheel" if wheel_site(folder) else "conda" if is_conda else "RPATH"
        )
    own: list[roots.Root] = [(roots.folder, *place) for place in places.items()]
    return [Tier("the package's own folders", own)] if own else []


async def _trail(resolver: Resolver, need: Need) -> Trail:
    for row in need.rows:
        if (trail := await resolver.resolve(row)).winner:
            return trail
    return await resolver.resolve(need.rows[0])


async def _add_indirect(resolver: Resolver, trails: dict[Need, Trail]) -> None:
    """What the libraries in `trails` link in turn, and what they open if it is there."""
    facts, queue = resolver.facts, list(trails)
    for need in queue:
        if not (copy := trails[need].winner) or need.is_driver:
            continue
        file = await facts.probe(probes.check_library, copy.path, facts.platform)
        linked = [row for name in file.needed if (row := known_row(name, facts.platform.windows))]
        for row in [*linked, *map(library, copy.component.opens)]:
            trail = await resolver.resolve(row)
            same = (
                n
                for n, t in trails.items()
                if t is trail or (t.winner and t.winner is trail.winner)
            )
            if not (link := next(same, None)):
                is_moot = row not in linked or row.package.role == DRIVER
                if not trail.winner and (is_moot or await _is_reached(resolver, file, row)):
                    continue
                link = Need([row], INDIRECT)
                link.users, trails[link] = need.users, trail
                queue.append(link)
            need.links += [link] if row in linked else []


async def _is_reached(resolver: Resolver, user: probes.File, row: Component) -> bool:
    """Whether `user` has a copy on a search path of its own, where we do not look."""
    windows = resolver.env.platform.windows
    jobs = [resolver.facts.probe(probes.list_folder, one, windows) for one in user.search_path]
    is_there = any(row.file in listing.names for listing in await together(jobs))
    return is_there and not (await resolver.resolve(row)).copies


async def _serve_at(resolver: Resolver, wanted: list[Demand], major: int | None) -> list[Service]:
    names = ", ".join(demand.target.name for demand in wanted)
    choice = majors.Choice(major, f"that of {names}")
    steered = resolver.steered(choice, _own_places(resolver, wanted, major))
    services = []
    for demand in wanted:
        needs = demand.needs(major)
        found = await together(_trail(steered, need) for need in needs)
        trails = dict(zip(needs, found, strict=True))
        await _add_indirect(steered, trails)
        services.append(Service(demand, steered, trails))
        if not services[-1].is_served or any(trails[n].wheels for n in services[-1].lacking):
            await steered.ask_who_requires()
    return services


async def _candidates(resolver: Resolver, wanted: list[Demand]) -> list[int | None]:
    """The majors that the targets have builds for, best first."""
    possible = frozenset.intersection(*(demand.majors for demand in wanted))
    if not possible:
        built = (
            f"{d.target.name} is built for CUDA {max(d.known_majors)}"
            for d in wanted
            if not d.is_open
        )
        raise NotFoundError(
            f"no one CUDA major serves them all: {', and '.join(built)}.",
            "Install builds for the same major, or name one target at a time.",
        )
    if resolver.wanted:
        possible = possible.intersection(resolver.wanted.majors) or possible
    if len(possible) == 1:
        return list(possible)
    usual = (await resolver.choice()).major
    if all(demand.is_open for demand in wanted) and (usual is None or usual in possible):
        return [usual]
    known = [major for major in possible if all(major in d.known_majors for d in wanted)]
    ranked, _ = await majors.by_driver(resolver, known or possible)
    return sorted(ranked, key=lambda major: major != usual)


async def serve(resolver: Resolver, wanted: list[Demand]) -> list[Service]:
    """The services at the first major that serves every target, or else at the best one."""
    tried = []
    for major in await _candidates(resolver, wanted):
        tried.append(await _serve_at(resolver, wanted, major))
        if all(service.is_served for service in tried[-1]):
            break
    return max(tried, key=lambda services: sum(service.is_served for service in services))


async def named(resolver: Resolver, names: tuple[str, ...]) -> list[Demand]:
    env = resolver.env
    await resolver.reach([resolver.order.wheels])
    jobs = [resolver.facts.study(targets.read, n, env.sites, env.working_folder) for n in names]
    return await demands_of(resolver, await together(jobs))


async def serve_named(session: Session, names: tuple[str, ...]) -> list[Service]:
    """From here on, `session` searches as those targets would."""
    what = f"what {', '.join(names)} needs"
    wanted = await session.one(named(session.resolver, names), what)
    services = await session.one(serve(session.resolver, wanted), what)
    session.resolver = services[0].resolver
    for trail in (trail for one in services for trail in one.trails.values()):
        if not trail.winner and trail.component.base in session.resolver.order.overrides:
            raise refusal.not_found(session.resolver, trail, None)
    return services


def remarks(services: list[Service]) -> list[str]:
    return [
        f"{one.name} does not use CUDA: none of its binaries or requirements names a CUDA library"
        for one in services
        if not one.trails
    ]
