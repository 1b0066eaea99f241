"""Serves targets: chooses their CUDA major, and finds what they need at that major."""

from __future__ import annotations

import os

from .._choose import majors, messages
from .._choose.remedies import remedy
from .._disk import roots, targets, unlisted
from .._disk.layouts import wheel_site
from .._disk.order import Tier
from .._errors import NotFoundError
from .._flaws import OTHER_ABI, OTHER_CUDA, is_kind
from .._model import Missing
from .._waiting import together
from .needs import HELD, LINKED, OPTIONAL, Demand, Need, User

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._choose.resolver import Resolver, Trail
    from .._disk.copies import Copy
    from .._disk.facts import Facts
    from .._session import Session
    from .._types import Source


class Service:
    """One target at one major. `trails` has the search for each of its needs."""

    def __init__(self, demand: Demand, resolver: Resolver, trails: dict[Need, Trail]) -> None:
        self.demand = demand
        self.name = demand.target.name
        self.resolver = resolver
        self.major = resolver.major_so_far
        self.trails = trails
        #: A missing driver is no obstacle: images are built, and checked, without one.
        self.lacking = [n for n, trail in trails.items() if not trail.winner and not n.is_driver]
        wanted = [need for need in trails if not need.is_driver]
        users = dict.fromkeys(user for need in wanted for user in need.users)
        self.served = [user for user in users if self._serves(user, wanted)]
        self.is_served = bool(self.served) if users else self._has_any(wanted)
        # An extra that was never installed is no loss, unless nothing else tells what it needs.
        has_only_extras = not users and (demand.target.is_firm or not self.is_served)
        #: What is worth telling of `lacking`.
        self.wanting = [n for n in self.lacking if n.evidence != OPTIONAL or has_only_extras]

    def _serves(self, user: User, wanted: list[Need]) -> bool:
        if linked := [n for n in wanted if n.evidence == LINKED and n.rows[0] in user.linked]:
            return not any(need in self.lacking for need in linked)
        return self._has_any([need for need in wanted if user in need.users])

    def _has_any(self, needs: list[Need]) -> bool:
        """Nothing tells which of them are vital. But none works without the toolkit's."""
        needs = [need for need in needs if need.rows[0].package.in_toolkit] or needs
        return not needs or any(need not in self.lacking for need in needs)

    def other_copy(self, needs: list[Need]) -> Copy | None:
        """A copy of one of `needs` that is there, in another major or ABI."""
        met = (pair for need in needs for pair in self.trails[need].copies)
        return next((copy for copy, why in met if is_kind(why, OTHER_ABI, OTHER_CUDA)), None)

    def missing(self) -> list[Missing]:
        drivers = [n for n, trail in self.trails.items() if n.is_driver and not trail.winner]
        return [
            Missing(
                row.name, row.kind, f"{messages.reason(self.resolver, trail)}; {self._who(need)}"
            )
            for need in self.wanting + drivers
            for trail in [self.trails[need]]
            for row in [trail.component]
        ]

    def _who(self, need: Need) -> str:
        if not need.users:
            return f"{self.name} asks for it"
        file = os.path.basename(need.users[0].file.path)
        return f"{file} {'may open' if need.evidence == HELD else 'needs'} it"

    def complaint(self, needs: list[Need]) -> tuple[str, str]:
        """What the largest binary lacks of `needs` and what is there instead; and the remedy."""
        users = (user for need in needs for user in need.users)
        user = max(users, key=lambda user: user.file.size, default=None)
        needs = [need for need in needs if not user or user in need.users]
        vital = [need for need in needs if user and need.rows[0] in user.linked] or needs
        text = os.path.basename(user.file.path) if user else "it"
        text += f" needs {', '.join(self.trails[need].component.label for need in vital)}"
        text += f" for CUDA {self.major}" if self.major else ""
        if other := self.other_copy(vital):
            text += f", and the {other.component.name} that is installed is {other.path}"
            text += f", for CUDA {other.origin.majors[0]}" if len(other.origin.majors) == 1 else ""
        else:
            text += f", which {'is' if len(vital) == 1 else 'are'} not installed"
        wanted = self.resolver.wanted
        if wanted and self.major and self.major not in wanted.majors:
            return text, f"It has no build for {wanted.text!r}, which was set by {wanted.origin}"
        return text, remedy(self.resolver, [self.trails[need] for need in needs], self.major)

    def refusal(self) -> NotFoundError:
        tiers = self.trails[self.lacking[0]].tiers
        complaint, advice = self.complaint(self.wanting)
        error = NotFoundError(
            f"{self.name} cannot use CUDA: {complaint}.",
            f"Looked in: {'; '.join(messages.places(tier, limit=3) for tier in tiers)}.",
            advice,
        )
        error.major = self.major
        return error


def _unlisted_names(facts: Facts, sites: tuple[str, ...]) -> frozenset[str]:
    folders = (facts.derive(unlisted.nvidia_folders, site) for site in sites)
    return frozenset().union(*(one.names for listed in folders for one in listed.values()))


async def demands_of(resolver: Resolver, read: list[targets.Target]) -> list[Demand]:
    names = await resolver.facts.study(_unlisted_names, resolver.env.sites)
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


async def _serve_at(resolver: Resolver, wanted: list[Demand], major: int | None) -> list[Service]:
    names = ", ".join(demand.target.name for demand in wanted)
    choice = majors.Choice(major, f"that of {names}")
    steered = resolver.steered(choice, _own_places(resolver, wanted, major))
    services = []
    for demand in wanted:
        needs = demand.needs(major)
        trails = await together(_trail(steered, need) for need in needs)
        services.append(Service(demand, steered, dict(zip(needs, trails, strict=True))))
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
            raise messages.not_found(session.resolver, trail, None)
    return services


def remarks(services: list[Service]) -> list[str]:
    return [
        f"{one.name} does not use CUDA: none of its binaries or requirements names a CUDA library"
        for one in services
        if not one.trails
    ]
