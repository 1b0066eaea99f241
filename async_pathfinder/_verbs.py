"""The async verbs, for any event loop that anyio supports."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from anyio.lowlevel import checkpoint

from . import _find
from . import _hints as hints
from ._cache import cache
from ._model import Diagnosis, DriverInfo, Explanation, Found, Loaded, LoadReport, Progress, Report
from ._request import DEFAULT_TIMEOUT
from ._tasks import run, run_once


async def find(
    name: str,
    kind: hints.Kind = "library",
    *,
    cuda: hints.Cuda = None,
    sm_arch: str | int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Found:
    """Where one component is. It loads nothing, and raises NotFoundError on a miss."""
    await checkpoint()
    key = "find", name, kind, cuda, sm_arch
    found: Found | None = cache.answer(key, timeout)
    return found or await run_once((*key, cache.epoch), timeout, partial(_find.find, *key[1:]))


async def find_all(
    names: hints.Iterable[str] | None = None,
    kind: hints.Kind | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Report:
    """Every component, or those with the given names or kind. It loads nothing."""
    key = "find_all", cache.epoch, names, kind, cuda
    return await run_once(key, timeout, partial(_find.find_all, names, kind, cuda))


async def explain(
    name: str,
    kind: hints.Kind = "library",
    *,
    cuda: hints.Cuda = None,
    sm_arch: str | int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Explanation:
    """Every candidate for one component, and why it won, lost or was passed over."""
    from ._find.explaining import explain

    return await run(explain(name, kind, cuda, sm_arch, timeout))


async def load(
    name: str, *, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT
) -> Loaded:
    """Load one library and its dependencies, on the calling thread."""
    from ._load.warmup import load

    await checkpoint()
    key = "load", name, cuda, False
    loaded: Loaded | None = cache.answer(key, timeout)
    return loaded or await run_once(
        (*key, cache.epoch), timeout, partial(load, name, cuda), loads=True
    )


async def load_all(
    names: hints.Iterable[str] | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    init_driver: bool = False,
    progress: hints.Callable[[Progress], object] | None = None,
) -> LoadReport:
    """Load every library that is there, or exactly `names`, raising if one of those fails.

    `progress` is called, and if need be awaited, after each library. `init_driver` also runs
    cuInit, after which a forked child cannot use CUDA.
    """
    from ._load.warmup import load_all

    steps = partial(load_all, names, cuda, init_driver=init_driver, progress=progress)
    if progress:
        return await run(steps(timeout))
    key = "load_all", cache.epoch, names, cuda, init_driver
    return await run_once(key, timeout, steps, loads=True)


async def find_for(
    target: hints.Targets, *, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT
) -> Report:
    """What a package or a binary needs, at the CUDA major that it needs. It loads nothing."""
    from ._find.for_targets import find_for

    return await run(find_for(target, cuda, timeout))


async def load_for(
    target: hints.Targets,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    init_driver: bool = False,
    progress: hints.Callable[[Progress], object] | None = None,
) -> LoadReport:
    """Load what `find_for` finds. Raises NotFoundError if none of the target can be served."""
    from ._load.for_targets import load_for

    return await run(load_for(target, cuda, timeout, init_driver, progress))


async def doctor(
    target: hints.Targets | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Diagnosis:
    """What will fail for every installed package, or for `target`, and why. This runs cuInit."""
    from ._doctor.examination import doctor

    return await run(doctor(target, cuda, timeout))


def warm_start(name: str | None = None) -> hints.AbstractAsyncContextManager[None]:
    """Put this around an application's start-up. It learns what that reads, and fetches it ahead.

    Programs that share a Python and start differently should each give a `name`.
    """
    from ._start.block import Block

    @asynccontextmanager
    async def around(block: Block) -> AsyncIterator[None]:
        await run(block.enter())
        try:
            yield
        except BaseException as error:
            block.leave(type(error))
            raise
        if saving := block.leave(None):
            await run(block.wait(saving))

    return around(Block(name))


async def cuda_home(
    folder: hints.Path | None = None,
    *,
    target: hints.Targets | None = None,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> str:
    """The path of a toolkit for builds, made of links to the answer: in `folder`, or the cache."""
    from ._toolkit.handing import cuda_home

    return await run(cuda_home(folder, target, cuda, timeout))


async def environ(
    *,
    target: hints.Targets | None = None,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> dict[str, str]:
    """A whole environment in which a child process gets our answer. `os.environ` is not changed."""
    from ._toolkit.handing import environ

    return await run(environ(target, cuda, timeout))


async def driver_info(
    *, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT
) -> DriverInfo:
    """The driver's CUDA version and its devices. This loads it and runs cuInit."""
    from ._load.gpu import driver_info

    return await run(driver_info(cuda, timeout))


async def save_manifest(report: Report, path: hints.Path) -> None:
    """Pin `report` in a file, atomically. Driver libraries are left out."""
    from . import _async_files as async_files
    from ._find import freezing

    content = await run(freezing.encode(report))
    with freezing.explained("write", path):
        await async_files.write(path, content)


async def read_manifest(path: hints.Path) -> Report:
    """The report that a manifest pins. The pinned files are not checked."""
    from . import _async_files as async_files
    from ._find import freezing

    with freezing.explained("read", path):
        return freezing.decode(await async_files.read(path, freezing.READ_LIMIT), path)
