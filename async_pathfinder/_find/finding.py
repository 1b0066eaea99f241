"""`find`, `find_all` and `explain`."""

from __future__ import annotations

from .. import _request as request
from .._choose import messages
from .._choose.conflicts import conflicts, old_driver
from .._choose.majors import Choice
from .._choose.resolver import Trail
from .._errors import NotFoundError
from .._jobs import Silence
from .._model import Explanation, Found, Missing, Report
from .._session import Session, unsupported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._types import Cuda


async def _architecture(
    sm_arch: str | int | None, row: Component, timeout: float | None
) -> str | None:
    architecture = request.architecture(sm_arch, row)
    if architecture != request.NATIVE:
        return architecture
    from .._load.gpu import native_architecture

    return await native_architecture(timeout)


async def _nearest(
    session: Session, row: Component, architecture: str | None, sm_arch: str | int | None
) -> str | None:
    """Code for an older architecture runs on a newer device, so "native" may fall back."""
    if not architecture or request.architecture(sm_arch, row) != request.NATIVE:
        return architecture
    trail = await session.one(session.resolver.resolve(row, architecture), f"the {row}")
    present = () if trail.winner else messages.architectures(trail)
    older = [one for one in present if one.isdecimal() and int(one) < int(architecture)]
    return older[-1] if older else architecture


async def find(
    name: str,
    kind: str,
    cuda: Cuda,
    sm_arch: str | int | None,
    timeout: float | None,
    *,
    afresh: bool = True,
) -> Found:
    row = request.component(name, kind)
    architecture = await _architecture(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    async def search() -> Found:
        variant = await _nearest(session, row, architecture, sm_arch)
        (trail,), _ = await session.resolve([row], variant, required=True)
        assert trail.winner
        found = session.view.answers["find", name, kind, cuda, sm_arch] = trail.winner.found()
        return found

    return await session.run(search, afresh=afresh)


async def find_all(
    names: Iterable[str] | None, kind: str | None, cuda: Cuda, timeout: float | None
) -> Report:
    rows = request.components(names, kind)
    session = Session(cuda, timeout, rows)
    if reason := unsupported():
        missing = tuple(Missing(row.name, row.kind, reason) for row in rows)
        return Report((), missing, None, (reason,))

    async def search() -> Report:
        key, answers = ("find_all", tuple(rows), session.resolver.wanted), session.view.answers
        if key not in answers:
            await session.look_everywhere(rows)
            answer = await report(session, *await session.resolve(rows))
            if any(miss.timed_out for miss in answer.missing):
                return answer
            answers.setdefault(key, answer)
        shared: Report = answers[key]
        return shared

    return await session.run(search)


async def report(session: Session, trails: list[Trail], missing: list[Missing]) -> Report:
    major = await session.major()
    found = tuple(trail.winner.found() for trail in trails if trail.winner)
    problems = [
        *(miss.reason for miss in missing if miss.timed_out),
        *session.resolver.notes(trails),
        *(flaw for trail in trails for flaw in messages.flaws(trail)),
        *conflicts(chosen := Report(found, (), major)),
        *filter(None, [old_driver(chosen.get("cuda"), major)]),
    ]
    return Report(found, tuple(missing), major, tuple(dict.fromkeys(problems)))


async def explain(
    name: str, kind: str, cuda: Cuda, sm_arch: str | int | None, timeout: float | None
) -> Explanation:
    row = request.component(name, kind)
    architecture = await _architecture(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    async def search() -> Explanation:
        resolver = session.resolver
        await session.look_everywhere([row])
        trail = Trail(row, resolver.tiers(row), await _nearest(session, row, architecture, sm_arch))
        (silence,) = await session.gather([resolver.follow(trail, to_the_end=True)])
        choice = Choice(None, "one build serves all")
        if row.package.has_major:
            (chosen,) = await session.gather([resolver.choice()])
            choice = Choice(None, "it is not settled") if isinstance(chosen, Silence) else chosen
        notes = [session.lateness(silence)] if silence else []
        notes += resolver.notes([trail])
        is_miss = not trail.winner and not silence
        if is_miss:
            lines = messages.not_found(resolver, trail, choice.major).args
            notes += dict.fromkeys(lines[:1] + lines[-1:])
        explanation = Explanation(
            row.name,
            row.kind,
            choice.major,
            choice.reason,
            trail.winner.found() if trail.winner else None,
            tuple(messages.verdicts(trail)),
            tuple(messages.places(tier, limit=100) for tier in trail.tiers),
            tuple(notes),
        )
        if is_miss:
            raise _Unfound(explanation)
        return explanation

    try:
        return await session.run(search)
    except _Unfound as miss:
        return miss.explanation


class _Unfound(NotFoundError):  # noqa: N818
    """Makes `explain` look afresh after a miss, as `find` does."""

    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
