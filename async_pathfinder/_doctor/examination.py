"""Examines the whole install, with the extra reads that a search does not spend."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .. import _catalog as catalog
from .. import _request as request
from .. import _versions as versions
from .._choose import messages
from .._choose.conflicts import conflicts
from .._choose.resolver import Trail
from .._disk.copies import parts_in
from .._errors import NotFoundError, PathfinderError
from .._find import finding
from .._flaws import CUT_SHORT, DAMAGED, is_kind
from .._jobs import Job, Silence
from .._load import gpu
from .._model import DriverInfo, Report, Verdict
from .._record import Record
from .._session import Session, unsupported

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._choose.resolver import Resolver
    from .._disk.copies import Copy
    from .._disk.probes import File
    from .._types import Cuda

#: Every cuDNN has these; others come and go between releases.
_CUDNN_ESSENTIALS = ("_graph", "_ops", "_cnn", "_adv", "_heuristic", "_precompiled", "_runtime")


class Diagnosis(Record):
    """`conflicts` break programs. `notes` are worth knowing, and may well be intended."""

    driver: DriverInfo | None
    driver_summary: str
    report: Report
    shadowed: tuple[Verdict, ...]
    conflicts: tuple[str, ...]
    notes: tuple[str, ...]


async def examine(cuda: Cuda, timeout: float | None) -> Diagnosis:
    try:
        report = await finding.find_all(None, None, cuda, timeout)
    except PathfinderError as error:
        return Diagnosis(None, "not examined", Report(()), (), (" ".join(error.args),), ())
    if reason := unsupported():
        return Diagnosis(None, "none", report, (), (), (reason,))
    session = Session(cuda, timeout)
    trails, clashes, silences = await session.run(lambda: _look_everywhere(session))
    found = [*conflicts(report), *clashes, *silences]
    driver, summary, notes = await _driver(report, cuda, timeout)
    if driver and driver.problem:
        fatal = "too old" in driver.problem or "error 80" in driver.problem
        known = fatal and any("too old" in conflict for conflict in found)
        (found if fatal else notes).extend([] if known else [driver.problem])
    notes += [problem for problem in report.problems if problem not in found]
    notes += [
        f"{trail.component.name}: {messages.reason(session.resolver, trail)}"
        for trail in trails
        if trail.copies and not trail.winner and not messages.flaws(trail)
    ]
    shadowed = [
        verdict
        for trail in trails
        if trail.winner
        for verdict in messages.verdicts(trail)
        if verdict.outcome != "won"
    ]
    return Diagnosis(
        driver, summary, report, tuple(shadowed), tuple(dict.fromkeys(found)), tuple(notes)
    )


async def _driver(
    report: Report, cuda: Cuda, timeout: float | None
) -> tuple[DriverInfo | None, str, list[str]]:
    found = report.get("cuda")
    try:
        info = await gpu.driver_info(cuda, timeout)
    except NotFoundError:
        return None, "none: libraries load and NVRTC compiles, but no kernel can run", []
    except PathfinderError as error:
        majors = [m for m in range(11, 14) if found and versions.driver_can_run(found.version, m)]
        supports = f", for CUDA {majors[-1]}" if found and found.version and majors else ""
        summary = (
            f"{found.version or 'version unknown'}{supports} ({found.path})" if found else "none"
        )
        return None, summary, [" ".join(error.args)]
    devices = "".join(
        "; {} (sm_{}{})".format(device.name, *device.compute_capability) for device in info.devices
    )
    summary = f"{info.version or 'version unknown'}, supports CUDA {info.cuda} ({info.path})"
    return info, summary + devices, []


async def _look_everywhere(session: Session) -> tuple[list[Trail], list[str], list[str]]:
    resolver, rows = session.resolver, request.components(None, "library")
    await session.look_everywhere(rows)
    trails = {row.name: Trail(row, resolver.tiers(row), None) for row in rows}
    silent = await session.gather(resolver.follow(t, to_the_end=True) for t in trails.values())
    checks = (_damaged, _bound_wrongly, _split_parts, _wrong_driver)
    results: list[list[str] | Silence] = await session.gather(
        Job(list, check(resolver, trails)) for check in checks
    )
    clashes = [clash for result in results if not isinstance(result, Silence) for clash in result]
    silences = [session.lateness(one) for one in (*silent, *results) if isinstance(one, Silence)]
    return list(trails.values()), clashes, silences


def _damaged(_: Resolver, trails: dict[str, Trail]) -> Iterator[str]:
    for trail in trails.values():
        for copy, _objection in () if trail.winner else trail.copies:
            if is_kind(copy.flaw, CUT_SHORT, DAMAGED):
                yield f"{copy.path} is {copy.flaw}, and there is no other copy. Install it again"


def _named(copy: Copy) -> str:
    return f"{copy.path} (version {copy.origin.version or 'unknown'})"


def _bound_wrongly(resolver: Resolver, trails: dict[str, Trail]) -> Iterator[str]:
    """LD_LIBRARY_PATH outranks a library's own search path for whoever loads it by name."""
    winners = [trail.winner for trail in trails.values() if trail.winner]
    for trail in trails.values():
        if not (ours := trail.winner) or ours.source == "override" or not ours.file.linkage:
            continue
        name = ours.file.soname
        on_path = (c for c, _ in trail.copies if c.source == "LD_LIBRARY_PATH" and not c.flaw)
        rival = next((copy for copy in on_path if copy.file.soname == name), None)
        if not rival or rival.file.identity == ours.file.identity:
            continue
        theirs = versions.parse(rival.origin.version)
        if theirs and theirs >= versions.parse(ours.origin.version)[: len(theirs)]:
            continue
        users = [
            user.component.name
            for user in winners
            if trail.component.name in user.component.opens
            or (user.file.linkage and name in user.file.linkage.needed)
        ]
        if users:
            yield (
                f"{_named(rival)} on LD_LIBRARY_PATH can be bound to {', '.join(users)} in place "
                f"of {_named(ours)}. Take {os.path.dirname(rival.path)} off LD_LIBRARY_PATH, or "
                f"call load_all() before other code loads CUDA"
            )


def _split_parts(resolver: Resolver, trails: dict[str, Trail]) -> Iterator[str]:
    """cuDNN's sub-libraries must all come from the install of its main library."""
    row, facts, windows = catalog.library("cudnn"), resolver.facts, resolver.env.platform.windows
    if not (ours := trails[row.name].winner) or not ours.file.linkage:
        return

    def parts(folder: str) -> list[File]:
        return [file for file in parts_in(facts, folder, row, ours.file.soname) if not file.flaw]

    def release(file: File) -> tuple[str, str]:
        return os.path.dirname(file.real), "" if windows else file.real.rpartition(".so")[2]

    own = {file.soname: file for file in parts(os.path.dirname(ours.path))}
    strays = [file.real for file in own.values() if release(file) != release(ours.file)]
    ahead = resolver.env.folders("PATH" if windows else "LD_LIBRARY_PATH", many=True)
    if (home := os.path.dirname(ours.path)) in ahead:
        del ahead[ahead.index(home) :]
    searched = [
        f
        for t in trails[row.name].tiers
        for j in resolver._surveys[t]
        if j.done and not j.error
        for i in j.value.installs
        for f in i.folders
    ]
    for folder in dict.fromkeys([*ahead, *searched]):
        for file in parts(folder):
            # One on the loader's path outranks ours. Any other is reached only if ours lacks it.
            if twin := own.get(file.soname):
                strays += [file.path] * (folder in ahead and twin.identity != file.identity)
            else:
                strays += [file.path] * any(part in file.soname for part in _CUDNN_ESSENTIALS)
    if strays:
        yield (
            f"cuDNN is {_named(ours)}, but {strays[0]} belongs to another install: the first "
            f"convolution fails if the two are mixed. Remove the other install or take it off the "
            f"loader's path, and install this one again if files are missing"
        )


def _wrong_driver(_: Resolver, trails: dict[str, Trail]) -> Iterator[str]:
    trail = trails[catalog.LIBCUDA.name]
    if not (ours := trail.winner) or ours.source == "override":
        return
    fix = f"Take {os.path.dirname(ours.path)} off the loader's path"
    for copy, _objection in trail.copies:
        if copy.flaw or copy.file.identity == ours.file.identity:
            continue
        if "/wsl/" in copy.path and "/wsl/" not in ours.path:
            yield (
                f"the Linux driver {ours.path} is ahead of WSL's {copy.path}, so no device is "
                f"seen. Remove the Linux driver package: under WSL, the driver comes from Windows"
            )
            return
        newer = versions.parse(copy.origin.version) > versions.parse(ours.origin.version) > ()
        if newer and "compat" in ours.file.real + ours.path and "compat" not in copy.path:
            yield (
                f"the compat driver {_named(ours)} is ahead of the newer host driver "
                f"{_named(copy)}: CUDA calls fail with error 803. {fix}"
            )
            return
