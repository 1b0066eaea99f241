"""`load` and `load_all`."""

from __future__ import annotations

from .. import _request as request
from .._catalog import LIBCUDA
from .._errors import DriverError, NotFoundError, PathfinderError
from .._model import Failed, Loaded, LoadReport, Missing
from .._session import Session, unsupported
from .libraries import Loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .._catalog import Component
    from .._model import DriverInfo, Progress
    from .._types import Cuda


async def load(name: str, cuda: Cuda, timeout: float | None, *, shared: bool = False) -> Loaded:
    row, session = request.libraries([name])[0], Session(cuda, timeout)
    ((_, loaded),) = await Loading(session, [row], required=True, shared=shared).run()
    assert isinstance(loaded, Loaded)
    session.view.answers["load", name, cuda, shared] = loaded
    return loaded


async def load_all(
    names: Iterable[str] | None,
    cuda: Cuda,
    timeout: float | None,
    init_driver: bool,
    progress: Callable[[Progress], object] | None,
) -> LoadReport:
    rows, session = request.libraries(names), Session(cuda, timeout)
    if names is not None:
        loading = Loading(session, rows, required=True, progress=progress)
        return await report(loading, init_driver, strict=True)
    if reason := unsupported():
        return LoadReport((), (), tuple(Missing(row.name, row.kind, reason) for row in rows))
    from .everything import Everything

    return await report(Everything(session, rows, required=False, progress=progress), init_driver)


async def report(loading: Loading, init_driver: bool, *, strict: bool = False) -> LoadReport:
    """Run `loading`. With `strict`, a driver that will not start raises."""
    session, started = loading.session, []
    if init_driver:
        from . import gpu

        def start_driver(row: Component, loaded: Loaded) -> None:
            if row is LIBCUDA:
                started.append(gpu.Start(loaded))

        loading.rows = list(dict.fromkeys([LIBCUDA, *loading.rows]))
        loading.on_loaded = start_driver
    outcomes = await loading.run()
    loaded = tuple(one for _, one in outcomes if isinstance(one, Loaded))
    failed = [Failed(row.name, e) for row, e in outcomes if isinstance(e, PathfinderError)]
    session.restart_clock()
    driver: DriverInfo | None = None
    try:
        if started:
            driver = await started[0].judge(session)
            if driver.problem:
                raise DriverError(f"cannot start the driver {driver.path}: {driver.problem}.")
        elif init_driver and all(row is not LIBCUDA for row, _ in outcomes):
            await session.resolve([LIBCUDA], required=True)
    except (DriverError, NotFoundError) as error:
        if strict:
            raise
        failed.append(Failed(LIBCUDA.name, error))
    major = session.resolver.major_so_far
    return LoadReport(
        loaded, tuple(failed), tuple(loading.missing), driver, major, tuple(loading.notes)
    )
