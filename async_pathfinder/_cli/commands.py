"""What each command does. Each returns the exit status."""

from __future__ import annotations

import os

from .. import _request as request
from .. import sync
from .._errors import NotFoundError
from .._model import Report
from .._run import run
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from .._jobs import T
    from .._model import Missing


def _find_all(options: Namespace) -> Report:
    if options.targets:
        return sync.find_for(options.targets, cuda=options.cuda, timeout=options.timeout)
    names = options.names or None
    return sync.find_all(names, options.kind, cuda=options.cuda, timeout=options.timeout)


def _absent(options: Namespace, report: Report) -> list[Missing]:
    """The misses of those names that were asked for, and are not found in any kind."""
    rows = [row for name in options.names for row in request.components([name], options.kind)]
    names = {row.name.lower() for row in rows if row.label not in report}
    return [miss for miss in report.missing if miss.name.lower() in names]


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
        narrowed = options.kind or options.cuda
        if options.names or options.targets or (narrowed and not report.found):
            for miss in report.missing if options.names or options.targets else report.missing[:1]:
                output.line(f"{miss.name} ({miss.kind}): {miss.reason}")
        elif not report.found and not any(miss.timed_out for miss in report.missing):
            output.say(output.NO_CUDA)
    if options.targets:
        return int(not _is_served(options))
    return int(not report.found or bool(_absent(options, report)))


def _is_served(options: Namespace) -> bool:
    from .._find.for_targets import is_served

    return run(is_served(options.targets, options.cuda, options.timeout))


def run_names(options: Namespace) -> int:
    names: dict[str, list[str]] = {}
    for row in request.components(None, options.kind):
        names.setdefault(row.kind, []).append(row.name)
    if options.json:
        output.json(names)
    else:
        for kind, same in names.items():
            output.say(f"{kind}: {' '.join(same)}")
        output.say("A file name works too: libcublas.so.12, cublas64_12.dll, cuda_runtime.h")
    return 0


def run_find(options: Namespace) -> int:
    found = _ask(sync.find, options)
    if options.json:
        output.json(found)
    else:
        output.verbatim(found.path)
    return 0


def run_explain(options: Namespace) -> int:
    explanation = _ask(sync.explain, options)
    (output.json if options.json else output.say)(explanation)
    return int(explanation.found is None)


def run_doctor(options: Namespace) -> int:
    diagnosis = sync.doctor(options.targets, cuda=options.cuda, timeout=options.timeout)
    if options.json:
        output.json(diagnosis)
        return int(not diagnosis.ok)
    output.say(diagnosis)
    report = diagnosis.report
    if not report.found and diagnosis.ok and not options.targets:
        output.say(output.NO_CUDA)
    if options.verbose:
        output.say(f"\n{Report(report.found, report.missing, report.cuda)}")
        if diagnosis.shadowed:
            output.say("\nshadowed copies:")
        for verdict in diagnosis.shadowed:
            output.say(f"  {verdict}")
    return int(not diagnosis.ok)


def run_freeze(options: Namespace) -> int:
    # Freezing again must not be answered from the manifest that it replaces.
    os.environ.pop("ASYNC_PATHFINDER_MANIFEST", None)
    sync.clear_cache()
    report = _find_all(options)
    silent = any(miss.timed_out for miss in report.missing)
    absent = _absent(options, report)
    if not silent and (absent or not report.found or (options.targets and not _is_served(options))):
        lines = [f"{miss.name}: {miss.reason}" for miss in absent]
        lines += report.problems if options.targets else ()
        raise NotFoundError(
            f"{options.output} was not written.", *(lines or output.NO_CUDA.splitlines())
        )
    sync.save_manifest(report, options.output)
    pinned = sync.read_manifest(options.output)
    if options.json:
        output.json(pinned)
    else:
        major = f" of CUDA {report.cuda}" if report.cuda else ""
        output.line(f"pinned {len(pinned.found)} components{major} in {options.output}")
    return 0
