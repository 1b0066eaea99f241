"""The verbs for plain scripts. They import no event loop, and also work inside a running one."""

from __future__ import annotations

from . import _find
from . import _hints as hints
from ._cache import cache
from ._cache import clear_cache as clear_cache
from ._model import Diagnosis, DriverInfo, Explanation, Found, Loaded, LoadReport, Progress, Report
from ._request import DEFAULT_TIMEOUT
from ._run import run


def find(
    name: str,
    kind: hints.Kind = "library",
    *,
    cuda: hints.Cuda = None,
    sm_arch: str | int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Found:
    """Where one component is. It loads nothing, and raises NotFoundError on a miss."""
    found: Found | None = cache.answer(("find", name, kind, cuda, sm_arch), timeout)
    return found or run(_find.find(name, kind, cuda, sm_arch, timeout))


def find_all(
    names: hints.Iterable[str] | None = None,
    kind: hints.Kind | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Report:
    """Every component, or those with the given names or kind. It loads nothing."""
    return run(_find.find_all(names, kind, cuda, timeout))


def explain(
    name: str,
    kind: hints.Kind = "library",
    *,
    cuda: hints.Cuda = None,
    sm_arch: str | int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Explanation:
    """Every candidate for one component, and why it won, lost or was passed over."""
    from ._find.explaining import explain

    return run(explain(name, kind, cuda, sm_arch, timeout))


def load(name: str, *, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT) -> Loaded:
    """Load one library and its dependencies, on the calling thread."""
    from ._load.warmup import load

    loaded: Loaded | None = cache.answer(("load", name, cuda, False), timeout)
    return loaded or run(load(name, cuda, timeout))


def load_all(
    names: hints.Iterable[str] | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    init_driver: bool = False,
    progress: hints.Callable[[Progress], object] | None = None,
) -> LoadReport:
    """Load every library that is there, or exactly `names`, raising if one of those fails.

    `progress` is called after each library, on the calling thread. `init_driver` also runs
    cuInit, after which a forked child cannot use CUDA.
    """
    from ._load.warmup import load_all

    return run(load_all(names, cuda, timeout, init_driver, progress))


def find_for(
    target: hints.Targets, *, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT
) -> Report:
    """What a package or a binary needs, at the CUDA major that it needs. It loads nothing."""
    from ._find.for_targets import find_for

    return run(find_for(target, cuda, timeout))


def load_for(
    target: hints.Targets,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    init_driver: bool = False,
    progress: hints.Callable[[Progress], object] | None = None,
) -> LoadReport:
    """Load what `find_for` finds. Raises NotFoundError if none of the target can be served."""
    from ._load.for_targets import load_for

    return run(load_for(target, cuda, timeout, init_driver, progress))


def doctor(
    target: hints.Targets | None = None,
    *,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Diagnosis:
    """What will fail for every installed package, or for `target`, and why. This runs cuInit."""
    from ._doctor.examination import doctor

    return run(doctor(target, cuda, timeout))


def warm_start(name: str | None = None) -> hints.AbstractContextManager[None]:
    """Put this around an application's start-up. It learns what that reads, and fetches it ahead.

    Programs that share a Python and start differently should each give a `name`.
    """
    from ._start.block import Block

    return Block(name)


def cuda_home(
    folder: hints.Path | None = None,
    *,
    target: hints.Targets | None = None,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> str:
    """The path of a toolkit for builds, made of links to the answer: in `folder`, or the cache."""
    from ._toolkit.handing import cuda_home

    return run(cuda_home(folder, target, cuda, timeout))


def environ(
    *,
    target: hints.Targets | None = None,
    cuda: hints.Cuda = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> dict[str, str]:
    """A whole environment in which a child process gets our answer. `os.environ` is not changed."""
    from ._toolkit.handing import environ

    return run(environ(target, cuda, timeout))


def driver_info(*, cuda: hints.Cuda = None, timeout: float | None = DEFAULT_TIMEOUT) -> DriverInfo:
    """The driver's CUDA version and its devices. This loads it and runs cuInit."""
    from ._load.gpu import driver_info

    return run(driver_info(cuda, timeout))


def save_manifest(report: Report, path: hints.Path) -> None:
    """Pin `report` in a file, atomically. Driver libraries are left out."""
    from ._disk import atomic
    from ._find import freezing

    content = run(freezing.encode(report))
    with freezing.explained("write", path):
        atomic.write(path, content)


def read_manifest(path: hints.Path) -> Report:
    """The report that a manifest pins. The pinned files are not checked."""
    from ._find import freezing

    with freezing.explained("read", path), open(path, "rb") as file:
        return freezing.decode(file.read(freezing.READ_LIMIT), path)
