"""The verbs that only find. `find` and `find_all` are here; the others load on first use."""

from __future__ import annotations

from .. import _request as request
from .._choose import messages
from .._choose.conflicts import conflicts, old_driver
from .._model import Found, Missing, Report
from .._session import Session, unsupported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._choose import Trail
    from .._types import Cuda


async def architecture_for(
    sm_arch: str | int | None, row: Component, timeout: float | None
) -> str | None:
    architecture = request.architecture(sm_arch, row)
    if architecture != request.NATIVE:
        return architecture
    from .._load.gpu import native_architecture

    return await native_architecture(timeout)


async def nearest(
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
    architecture = await architecture_for(sm_arch, row, timeout)
    session = Session(cuda, timeout, [row])

    async def search() -> Found:
        variant = await nearest(session, row, architecture, sm_arch)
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
