"""What each command does. Each returns the exit status."""

from __future__ import annotations

import os
import sys
import time

from .. import _request as request
from .. import sync
from .._errors import NotFoundError
from .._model import Report
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from .._jobs import T
    from .._model import Progress

_NO_CUDA = (
    "No CUDA was found on this machine. To install the runtime and the compiler library:\n"
    "  pip install nvidia-cuda-runtime nvidia-cuda-nvrtc\n"
    "Or point CUDA_HOME at a toolkit. `async-pathfinder explain cudart` shows where we looked."
)


def _find_all(options: Namespace) -> Report:
    names = options.names or None
    return sync.find_all(names, options.kind, cuda=options.cuda, timeout=options.timeout)


def _kind(options: Namespace) -> str:
    """Without --kind: the library of that name, else the program, else the one kind that has it."""
    kinds = [row.kind for row in request.components([options.name], options.kind)]
    return "binary" if "binary" in kinds else kinds[0]


def _ask(verb: Callable[..., T], options: Namespace) -> T:
    """Call a verb that takes one name."""
    kind = _kind(options)
    return verb(
        options.name, kind, cuda=options.cuda, sm_arch=options.sm_arch, timeout=options.timeout
    )


def run_list(options: Namespace) -> int:
    report = _find_all(options)
    if options.json:
        output.json(report)
    else:
        output.say(report)
        narrowed = options.names or options.kind or options.cuda
        if narrowed and (options.names or not report.found):
            for miss in report.missing if options.names else report.missing[:1]:
                output.line(f"{miss.name} ({miss.kind}): {miss.reason}")
        elif not report.found and not any(miss.timed_out for miss in report.missing):
            output.say(_NO_CUDA)
    absent = {miss.name.lower() for miss in report.missing} - {f.name.lower() for f in report.found}
    return int(not report.found or bool(options.names and absent))


def run_find(options: Namespace) -> int:
    found = _ask(sync.find, options)
    if options.json:
        output.json(found)
    else:
        output.bare_path(found.path)
    return 0


def run_explain(options: Namespace) -> int:
    explanation = _ask(sync.explain, options)
    (output.json if options.json else output.say)(explanation)
    return int(explanation.found is None)


def run_doctor(options: Namespace) -> int:
    from .._doctor.examination import examine
    from .._run import run

    diagnosis = run(examine(options.cuda, options.timeout))
    if options.json:
        output.json(diagnosis)
        return int(bool(diagnosis.conflicts))
    report = diagnosis.report
    output.line(f"driver: {diagnosis.driver_summary}")
    output.say(f"\n{Report(report.found, report.missing, report.cuda)}")
    if not report.found and not diagnosis.conflicts:
        output.say(_NO_CUDA)
    sections = {"shadowed copies": diagnosis.shadowed, "notes": diagnosis.notes}
    for title, entries in (sections | {"conflicts": diagnosis.conflicts}).items():
        if entries:
            output.say(f"\n{title}:")
        for entry in entries:
            output.line(f"  {entry}")
    if not diagnosis.conflicts:
        output.say("\nNo conflicts.")
    return int(bool(diagnosis.conflicts))


def run_warm(options: Namespace) -> int:
    from .._load import profiles

    def show(step: Progress) -> None:
        outcome = "FAILED" if step.error else f"{step.seconds * 1000:7.1f} ms"
        count = f"[{step.done:>{len(str(step.total))}}/{step.total}]"
        output.line(f"{count} {step.name:<13} {outcome}", sys.stderr if options.json else None)

    start = time.perf_counter()
    result = sync.load_all(
        options.names or None, cuda=options.cuda, timeout=options.timeout, progress=show
    )
    elapsed = time.perf_counter() - start
    problems = [miss.reason for miss in result.missing if miss.timed_out][:1]
    if unsaved := profiles.finish(patience=max(options.timeout, 1.0)):
        output.line(f"warning: page profiles were not saved: {unsaved}", sys.stderr)
    for problem in problems:
        output.line(f"async-pathfinder: {problem}", sys.stderr)
    for failure in result.failed:
        output.failure(failure.error, as_json=False)
    if options.json:
        output.json(result)
    elif result.loaded or result.failed or problems:
        output.say(f"{len(result.loaded)} loaded, {len(result.failed)} failed, in {elapsed:.2f} s")
    else:
        output.say(_NO_CUDA)
    return int(bool(result.failed or problems or not result.loaded))


def run_freeze(options: Namespace) -> int:
    # Freezing again must not be answered from the manifest that it replaces.
    os.environ.pop("ASYNC_PATHFINDER_MANIFEST", None)
    sync.clear_cache()
    report = _find_all(options)
    silent = any(miss.timed_out for miss in report.missing)
    names = {found.name.lower() for found in report.found}
    absent = [miss for miss in report.missing if options.names and miss.name.lower() not in names]
    if not silent and (absent or not report.found):
        lines = [f"{miss.name}: {miss.reason}" for miss in absent] or _NO_CUDA.splitlines()
        raise NotFoundError(f"{options.output} was not written.", *lines)
    sync.save_manifest(report, options.output)
    pinned = sync.read_manifest(options.output)
    if options.json:
        output.json(pinned)
    else:
        major = f" of CUDA {report.cuda}" if report.cuda else ""
        output.line(f"pinned {len(pinned.found)} components{major} in {options.output}")
    return 0
