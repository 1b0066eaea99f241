"""The steps of `find`, `find_all` and `explain`."""

from __future__ import annotations

from .. import _request as request
from .._choose import messages
from .._choose.conflicts import conflicts
from .._errors import NotFoundError
from .._model import Explanation, Found, Missing, Report
from .session import Session, unsupported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._choose.resolver import Trail
    from .._request import Cuda
    from .._waiting import Steps


def _architecture(
    sm_arch: str | int | None, row: Component, timeout: float | None
) -> Steps[str | None]:
    architecture = request.architecture(sm_arch, row)
    if architecture != request.NATIVE:
        return architecture
    from .._load.gpu import native_architecture

    return (yield from native_architecture(timeout))


def find(
    name: str,
    kind: str,
    cuda: Cuda,
    sm_arch: str | int | None,
    timeout: float | None,
    *,
    afresh: bool = True,
) -> Steps[Found]:
    row = request.component(name, kind)
    architecture = yield from _architecture(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    def search() -> Steps[Found]:
        trails, _ = yield from session.resolve([row], architecture, required=True)
        assert trails[0].winner
        found = session.view.answers["find", name, kind, cuda, sm_arch] = trails[0].winner.found()
        return found

    return (yield from session.run(search, afresh=afresh))


def find_all(
    names: Iterable[str] | None, kind: str | None, cuda: Cuda, timeout: float | None
) -> Steps[Report]:
    rows = request.components(names, kind)
    session = Session(cuda, timeout, rows)
    if reason := unsupported():
        return Report(
            (), tuple(Missing(row.name, row.kind, reason) for row in rows), None, (reason,)
        )

    def search() -> Steps[Report]:
        key = "find_all", tuple(rows), session.wanted
        if key not in session.view.answers:
            session.look_ahead(rows, everywhere=True)
            trails, missing = yield from session.resolve(rows)
            report = yield from _report(session, trails, missing)
            if any(miss.timed_out for miss in missing):
                return report
            session.view.answers.setdefault(key, report)
        answer: Report = session.view.answers[key]
        return answer

    return (yield from session.run(search))


def _report(session: Session, trails: list[Trail], missing: list[Missing]) -> Steps[Report]:
    major = yield from session.major()
    found = tuple(trail.winner.found() for trail in trails if trail.winner)
    tiers = dict.fromkeys(tier for trail in trails for tier in trail.tiers)
    problems = [
        *(miss.reason for miss in missing if miss.timed_out),
        *(note for tier in tiers for note in tier.notes),
        *(flaw for trail in trails for flaw in messages.flaws(trail)),
        *conflicts(Report(found, (), major)),
    ]
    return Report(found, tuple(missing), major, tuple(dict.fromkeys(problems)))


def explain(
    name: str, kind: str, cuda: Cuda, sm_arch: str | int | None, timeout: float | None
) -> Steps[Explanation]:
    row = request.component(name, kind)
    architecture = yield from _architecture(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    def search() -> Steps[Explanation]:
        resolver, wanted = session.resolver, session.wanted
        session.look_ahead([row], everywhere=True)
        _, silent = yield from session.gather(
            lambda row: resolver.resolve(row, wanted, architecture, to_the_end=True), [row]
        )
        choices, _ = yield from session.gather(resolver.choice, [wanted] * row.package.has_major)
        trail, choice = resolver.trail(row, wanted, architecture), choices.get(wanted)
        notes = [*silent.values(), *(note for tier in trail.tiers for note in tier.notes)]
        major = choice.major if choice else None
        if not trail.winner and not silent:
            lines = messages.not_found(resolver, trail, major).args
            notes += dict.fromkeys(lines[:1] + lines[-1:])
        undecided = "it is not settled" if row.package.has_major else "one build serves all"
        explanation = Explanation(
            row.name,
            row.kind,
            major,
            choice.reason if choice else undecided,
            trail.winner.found() if trail.winner else None,
            tuple(messages.verdicts(trail)),
            tuple(messages.places(tier, limit=100) for tier in trail.tiers),
            tuple(notes),
        )
        if trail.winner or silent:
            return explanation
        raise _Unfound(explanation)

    try:
        return (yield from session.run(search))
    except _Unfound as miss:
        return miss.explanation


class _Unfound(NotFoundError):  # noqa: N818
    """Makes `explain` look afresh after a miss, as `find` does."""

    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
