"""`explain`."""

from __future__ import annotations

from .. import _request as request
from .._choose import Trail, messages, refusal
from .._choose.majors import Choice
from .._errors import NotFoundError
from .._jobs import Silence
from .._model import Explanation
from .._session import Session
from . import architecture_for, nearest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import Cuda


async def explain(
    name: str, kind: str, cuda: Cuda, sm_arch: str | int | None, timeout: float | None
) -> Explanation:
    row = request.component(name, kind)
    architecture = await architecture_for(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    async def search() -> Explanation:
        resolver = session.resolver
        await session.look_everywhere([row])
        trail = Trail(row, resolver.tiers(row), await nearest(session, row, architecture, sm_arch))
        (silence,) = await session.gather([resolver.follow(trail, to_the_end=True)])
        choice = Choice(None, "one build serves all")
        if row.package.has_major:
            (chosen,) = await session.gather([resolver.choice()])
            choice = Choice(None, "it is not settled") if isinstance(chosen, Silence) else chosen
        notes = [session.lateness(silence)] if silence else []
        notes += resolver.notes([trail])
        is_miss = not trail.winner and not silence
        if is_miss:
            lines = refusal.not_found(resolver, trail, choice.major).args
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
