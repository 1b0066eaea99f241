"""The steps of `load` and `load_all`."""

from __future__ import annotations

from .. import _request as request
from .._catalog import LIBCUDA
from .._errors import DriverError, NotFoundError, PathfinderError
from .._model import Failed, Loaded, LoadReport, Missing
from .._search.session import Session, unsupported
from .libraries import Loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .._catalog import Component
    from .._jobs import Job
    from .._model import DriverInfo, Progress
    from .._request import Cuda
    from .._waiting import Steps


def load(name: str, cuda: Cuda, timeout: float | None, *, shared: bool = False) -> Steps[Loaded]:
    row, session = request.component(name, "library"), Session(cuda, timeout)
    loaded = (yield from Loading(session, required=True, shared=shared).run([row]))[row]
    assert isinstance(loaded, Loaded)
    session.view.answers["load", name, cuda, shared] = loaded
    return loaded


def load_all(
    names: Iterable[str] | None,
    cuda: Cuda,
    timeout: float | None,
    init_driver: bool,
    progress: Callable[[Progress], object] | None,
) -> Steps[LoadReport]:
    rows, session = request.components(names, "library"), Session(cuda, timeout)
    if names is None and (reason := unsupported()):
        return LoadReport((), (), tuple(Missing(row.name, row.kind, reason) for row in rows))
    loading = Loading(session, required=names is not None, progress=progress)
    started: list[tuple[Loaded, Job]] = []
    if init_driver:
        from . import gpu

        def start_driver(row: Component, loaded: Loaded) -> None:
            if row is LIBCUDA:
                started.append((loaded, gpu.start(loaded)))

        rows, loading.on_loaded = list(dict.fromkeys([LIBCUDA, *rows])), start_driver
    outcomes = yield from loading.run(rows)
    loaded = tuple(one for one in outcomes.values() if isinstance(one, Loaded))
    failed = [Failed(row.name, e) for row, e in outcomes.items() if isinstance(e, PathfinderError)]
    driver: DriverInfo | None = None
    try:
        if started:
            driver = yield from gpu.describe(session, *started[0])
            if driver.problem:
                raise DriverError(f"cannot start the driver {driver.path}: {driver.problem}.")
        elif init_driver and LIBCUDA not in outcomes:
            yield from session.resolve([LIBCUDA], required=True)
    except (DriverError, NotFoundError) as error:
        if names is not None:
            raise
        failed.append(Failed(LIBCUDA.name, error))
    return LoadReport(loaded, tuple(failed), tuple(loading.missing), driver)
