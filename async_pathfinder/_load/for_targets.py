"""`load_for`: what some packages need, and no more."""

from __future__ import annotations

import os
import sys

from .. import _request as request
from .._fetch import reading
from .._jobs import Job
from .._model import LoadReport
from .._serve import service
from .._serve.needs import HELD, INDIRECT, LINKED, Need
from .._session import Session, unsupported
from .._waiting import briefly
from .libraries import Loading
from .plan import PATIENCE
from .warmup import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .._disk.copies import Copy
    from .._disk.packages import Dist
    from .._model import Progress
    from .._types import Cuda, Targets

#: Loading a binary of less than this takes too few page faults for a fetch to pay.
_SMALL = 1 << 20


async def load_for(
    target: Targets,
    cuda: Cuda,
    timeout: float | None,
    init_driver: bool,
    progress: Callable[[Progress], object] | None,
) -> LoadReport:
    names, session = request.targets(target), Session(cuda, timeout)
    if reason := unsupported():
        return LoadReport((), (), (), notes=(reason,))
    loading = _ForTargets(session, [], required=False, progress=progress)
    loading.names, loading.steers = names, True
    result = await report(loading, init_driver)
    if sys.platform == "linux" and loading.dists:
        await briefly(PATIENCE, _fetch_code(session, loading.dists))
    return result


async def _fetch_code(session: Session, dists: list[Dist]) -> None:
    """From a network disk, the import that follows would wait for one file after another."""
    if await Job(reading.opens_slowly, f"{dists[0].path}/RECORD"):
        from .._start import unlearned

        await Job(unlearned.begin, session.resolver.env.platform, dists)


class _ForTargets(Loading):
    names: tuple[str, ...]
    dists: list[Dist]

    async def choose(self) -> list[Copy]:
        services = await service.serve_named(self.session, self.names)
        if unserved := next((one for one in services if not one.is_served), None):
            raise unserved.refusal()
        self.dists = [dist for one in services for dist in one.demand.target.dists]
        # `rows` holds the driver, if that is to be started.
        trails, missing = await self.session.resolve(self.rows)
        missing += [miss for one in services for miss in one.missing()]
        self.missing = list(dict.fromkeys(missing))
        found = [(n, t.winner) for one in services for n, t in one.trails.items() if t.winner]
        wanted = [copy for need, copy in found if not _is_left_to_it(need, copy)]
        linked = {copy.component for need, copy in found if need.evidence in (LINKED, INDIRECT)}
        chosen = self.without_unnamed(wanted, linked)
        self.notes += service.remarks(services)
        self.upcoming = [
            user.file for one in services for user in one.served if user.file.size > _SMALL
        ]
        self.lean = {
            copy.component
            for need, copy in found
            if _reaches(need, copy) and not any(user.names_parts for user in need.users)
        }
        return list(dict.fromkeys([*(t.winner for t in trails if t.winner), *chosen]))


def _reaches(need: Need, copy: Copy) -> bool:
    """Whether a binary that needs `copy` has its folder on its own search path."""
    folders = (os.path.normpath(one) for user in need.users for one in user.file.search_path)
    return os.path.dirname(copy.path) in folders


def _is_left_to_it(need: Need, copy: Copy) -> bool:
    if copy.source == "bundled":
        # Windows looks beside the DLL that needs it.
        beside = (user.file.folders for user in need.users if copy.path.lower().endswith(".dll"))
        return _reaches(need, copy) or any(os.path.dirname(copy.path) in one for one in beside)
    # The system's loader finds the driver, when and if the package wants it.
    return (
        need.is_driver
        and need.evidence == HELD
        and copy.source in ("ld.so.cache", "system", "LD_LIBRARY_PATH")
    )
