"""`find_for`."""

from __future__ import annotations

from .. import _request as request
from .._model import Report
from .._serve import service
from .._session import Session, unsupported
from . import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._serve.outcome import Service
    from .._types import Cuda, Targets


async def find_for(target: Targets, cuda: Cuda, timeout: float | None) -> Report:
    names, session = request.targets(target), Session(cuda, timeout)
    if reason := unsupported():
        return Report((), (), None, (reason,))

    async def search() -> Report:
        return await report_of(session, await service.serve_named(session, names))

    return await session.run(search)


async def is_served(target: Targets, cuda: Cuda, timeout: float | None) -> bool:
    session = Session(cuda, timeout)
    services = await session.run(lambda: service.serve_named(session, request.targets(target)))
    return all(one.is_served for one in services)


async def report_of(session: Session, services: list[Service]) -> Report:
    trails = [trail for one in services for trail in one.trails.values()]
    by_copy = {trail.winner or trail: trail for trail in trails}
    missing = list(dict.fromkeys(miss for one in services for miss in one.missing()))
    answer = await report(session, list(by_copy.values()), missing)
    refusals = [one.refusal().args for one in services if not one.is_served]
    problems = *(f"{lines[0]} {lines[-1]}" for lines in refusals), *service.remarks(services)
    major = answer.cuda if trails else None
    return Report(answer.found, answer.missing, major, problems + answer.problems)
