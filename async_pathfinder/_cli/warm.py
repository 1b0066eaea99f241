"""The `warm` command."""

from __future__ import annotations

import importlib
import sys
import time
from contextlib import redirect_stdout

from .. import sync
from .._disk import environment
from .._errors import PathfinderError
from .._fetch import profiles, saving
from .._jobs import Job
from .._run import run
from .._session import unsupported
from .._waiting import briefly
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from .._model import LoadReport, Progress


def run_warm(options: Namespace) -> int:
    if options.name is not None and not options.modules:
        raise ValueError("--name is the name of a start: give --import MODULE too")
    return _warm_imports(options) if options.modules else _warm_libraries(options)


def _show(options: Namespace, done: int, total: int, name: str, outcome: str) -> None:
    line = f"[{done:>{len(str(total))}}/{total}] {name:<13} {outcome}"
    output.line(line, sys.stderr if options.json else None)


def _load(options: Namespace) -> LoadReport:
    def show(step: Progress) -> None:
        outcome = "FAILED" if step.error else f"{step.seconds * 1000:7.1f} ms"
        _show(options, step.done, step.total, step.name, outcome)

    verb: Callable[..., LoadReport] = sync.load_for if options.targets else sync.load_all
    wanted = options.targets or options.names or None
    result = verb(wanted, cuda=options.cuda, timeout=options.timeout, progress=show)
    for failure in result.failed:
        output.failure(failure.error, as_json=False)
    return result


def _learned(options: Namespace) -> saving.Outcome:
    if unsupported() or sys.platform != "linux":
        return "profiles are for Linux only", True
    if not (store := profiles.store_path(environment.capture())):
        return "ASYNC_PATHFINDER_PROFILES is off, or there is no home for a cache folder", True
    if outcomes := saving.finish(options.timeout):
        return outcomes[-1]
    if run(briefly(saving.PATIENCE, Job(profiles.read, store))) is None:
        return saving.NO_ANSWER
    return "their profiles were known", False


def _warm_libraries(options: Namespace) -> int:
    start = time.perf_counter()
    result = _load(options)
    elapsed = time.perf_counter() - start
    problems = [miss.reason for miss in result.missing if miss.timed_out][:1]
    told, is_failure = _learned(options)
    if is_failure and result.loaded:
        output.line(f"warning: page profiles were not saved: {told}", sys.stderr)
    for problem in problems:
        output.line(f"async-pathfinder: {problem}", sys.stderr)
    if options.json:
        output.json(result)
    elif result.loaded or result.failed or problems or options.targets:
        for note in result.notes:
            output.line(f"note: {note}")
        summary = f"{len(result.loaded)} loaded, {len(result.failed)} failed, in {elapsed:.2f} s"
        output.line(summary if is_failure or not result.loaded else f"{summary}; {told}")
    else:
        output.say(output.NO_CUDA)
    return int(bool(result.failed or problems or not (result.loaded or options.targets)))


def _warm_imports(options: Namespace) -> int:
    modules = [name.strip() for names in options.modules for name in names.split(",")]
    # As for `python -c`, the application's own modules may be in the working folder.
    sys.path.insert(0, "")
    with sync.warm_start(options.name):
        failed = _load(options).failed if options.targets or options.names else ()
        for done, module in enumerate(modules, 1):
            if sys.stderr.isatty():
                output.line(f"importing {module} ...", sys.stderr)
            start = time.perf_counter()
            try:
                with redirect_stdout(sys.stderr):
                    importlib.import_module(module)
            except (Exception, SystemExit) as error:
                raise PathfinderError(
                    f"cannot import {module}: {type(error).__name__}: {error}",
                    "If that is about a CUDA library, add --for with the package's name.",
                ) from error
            seconds = time.perf_counter() - start
            _show(options, done, len(modules), module, f"{seconds * 1000:7.1f} ms")
    told, is_failure = _learned(options)
    if is_failure:
        raise PathfinderError(
            f"nothing was learned: {told}.",
            "Profiles need Linux, and a folder that can be written: ASYNC_PATHFINDER_CACHE_DIR.",
        )
    if options.json:
        output.json({"name": options.name, "modules": modules, "learned": told})
    else:
        output.line(told)
    return int(bool(failed))
