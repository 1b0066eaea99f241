"""Checks the chosen libraries: are they whole, and do they get what they need?"""

from __future__ import annotations

import os

from .. import _catalog as catalog
from .. import _filenames as filenames
from .. import _versions as versions
from .._choose.remedies import reinstall, remedy
from .._disk import binaries, packages, probes
from .._disk.copies import parts_in
from .._disk.layouts import wheel_site
from .._file_rows import row_for
from .._flaws import CUT_SHORT, DAMAGED, is_kind
from .._waiting import together
from .findings import Findings, bound, displaced, named, worse_rival

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._choose import Trail
    from .._choose.resolver import Resolver
    from .._disk import Facts
    from .._disk.copies import Copy
    from .._disk.probes import File


async def check(resolver: Resolver, trails: list[Trail], findings: Findings) -> None:
    for trail in trails:
        for copy, _ in () if trail.winner or trail.is_gone else trail.copies:
            if is_kind(copy.flaw, CUT_SHORT, DAMAGED):
                findings.conflicts.append(
                    f"{copy.path} is {copy.flaw}, and there is no other copy. Install it again"
                )
    winners = [trail.winner for trail in trails if trail.winner]
    winners = [copy for copy in winners if copy.component.package.role != catalog.DRIVER]
    for ours in winners:
        await _check_needs(resolver, ours, findings)
        if ours.component is catalog.library("cudnn"):
            await _check_parts(resolver, ours, findings)
    for ours in () if resolver.env.platform.windows else winners:
        await _check_users(resolver, ours, winners, findings)


async def _file(resolver: Resolver, copy: Copy) -> File:
    return await resolver.facts.probe(probes.check_library, copy.path, resolver.env.platform)


async def _check_needs(resolver: Resolver, ours: Copy, findings: Findings) -> None:
    windows, file, absent = resolver.env.platform.windows, await _file(resolver, ours), []
    for name in file.needed:
        row = binaries.known_row(name, True) if windows else row_for(name)
        if not row or name.startswith(filenames.GLIBC) or row.package.role == catalog.DRIVER:
            continue
        if row.package is catalog.UNLISTED and await bound(resolver, file, name):
            continue
        trail = await resolver.resolve(row)
        if not trail.winner and not trail.is_gone:
            absent.append(trail)
    if absent:
        await resolver.ask_who_requires()
        names = ", ".join(trail.component.file for trail in absent)
        major = (await resolver.choice()).major
        verb = "is" if len(absent) == 1 else "are"
        # A wheel's further libraries, such as cuTENSOR's for clusters, need more than it brings.
        findings.add(
            not ours.component.is_secondary,
            f"{ours.path} cannot load: it needs {names}, which {verb} "
            f"not installed. {remedy(resolver, absent, major)}",
        )


async def _check_users(
    resolver: Resolver, ours: Copy, winners: list[Copy], findings: Findings
) -> None:
    """LD_LIBRARY_PATH outranks the RUNPATH of NVIDIA's libraries, whoever has loaded them."""
    name, users, rival = ours.file.soname, [], None
    for user in winners:
        if name in user.file.needed or ours.component.name in user.component.opens:
            outcome = await bound(resolver, user.file, name)
            is_on_path = outcome and outcome[1] == "LD_LIBRARY_PATH"
            if outcome and is_on_path and (worse := await worse_rival(resolver, ours, *outcome)):
                rival = worse
                users.append(user.component.name)
    if rival:
        # Once the right copy is in the process, it serves every later user.
        is_safe = findings.is_safe.get(ours.file.identity)
        findings.add(not is_safe, displaced(rival, ours, ", ".join(users), "load_all()"))


def _named_parts(facts: Facts, row: catalog.Component, files: tuple[File, ...]) -> set[str]:
    """The stems of the parts that a library and its parts say they will open."""
    windows = facts.platform.windows
    names = [n for f in files for n in (*f.needed, *binaries.held_names(f.path, facts.platform))]
    stems = {split[0] for name in names if (split := filenames.split_library(name, windows))}
    return {stem for stem in stems if stem.removeprefix("lib").startswith(row.parts)}


async def _check_parts(resolver: Resolver, ours: Copy, findings: Findings) -> None:
    """cuDNN's parts must all be there, and come from the install of its main library."""
    facts, row, windows = resolver.facts, ours.component, resolver.env.platform.windows
    main = await _file(resolver, ours)

    async def parts(folders: list[str]) -> dict[str, File]:
        groups = await together(facts.study(parts_in, one, row, main.soname) for one in folders)
        files = [file for group in groups[::-1] for file in group if not file.flaw]
        return {(filenames.split_library(f.soname, windows) or ("",))[0]: f for f in files}

    own = await parts(main.folders)
    jobs = [job for tier in resolver.tiers(row) for job in await resolver.surveys(tier)]
    installs = [install for survey in await together(jobs) for install in survey.installs]
    others = await parts([folder for one in installs for folder in one.folders])
    strays = [
        file.real
        for file in own.values()
        if _release(file) != _release(main) != () != _release(file)
    ]
    for file in () if windows else own.values():
        outcome = await bound(resolver, main, file.soname)
        if not outcome or outcome[1] != "LD_LIBRARY_PATH" or outcome[0].identity == file.identity:
            continue
        if not await _is_same_release(resolver, ours, os.path.dirname(outcome[0].path)):
            strays.append(outcome[0].path)
    # Releases differ in their parts. Only where its files do not tell do other installs.
    expected = await facts.study(_named_parts, row, (main, *own.values())) or others.keys()
    absent = sorted(expected - own.keys())
    mend = "install this one again"
    if wheel := await _wheel_of(resolver, ours):
        listed = await facts.probe(packages.recorded, wheel.path)
        stems = {
            (filenames.split_library(os.path.basename(p), windows) or ("",))[0] for p in listed
        }
        gone = [
            stem for stem in stems - own.keys() if stem.removeprefix("lib").startswith(row.parts)
        ]
        # The JIT wheel leaves out parts on purpose.
        absent = sorted({*gone, *(() if wheel.project.endswith("-jit") else absent)})
        mend = f"reinstall this one: {reinstall([wheel])}"
    strays += [others[stem].path for stem in absent if stem in others]
    if strays:
        findings.conflicts.append(
            f"cuDNN is {named(ours)}, but the first convolution would mix it with "
            f"{', '.join(dict.fromkeys(strays))} of another install, and fail. Remove the other "
            f"install or take it off the loader's path; if files are missing, {mend}"
        )
    if lost := [stem for stem in absent if stem not in others]:
        ending = main.soname[len(row.windows if windows else row.linux) :]
        findings.conflicts.append(
            f"cuDNN is {named(ours)}, and lacks {', '.join(stem + ending for stem in lost)}: it "
            f"aborts the process when it needs one. To mend that, {mend}"
        )


async def _is_same_release(resolver: Resolver, ours: Copy, folder: str) -> bool:
    other = await resolver.check(
        (ours.component, f"{folder}/{ours.file.soname}", "LD_LIBRARY_PATH", None)
    )
    these, those = (versions.parse(copy.origin.version)[:3] for copy in (ours, other))
    return not other.flaw and (
        these == those if these and those else other.file.size == ours.file.size
    )


def _release(file: File) -> versions.Version:
    numbers = versions.parse(file.real.rpartition(".so.")[2])
    return numbers if len(numbers) > 1 else ()


async def _wheel_of(resolver: Resolver, copy: Copy) -> packages.Dist | None:
    if not (place := wheel_site(os.path.dirname(copy.path))):
        return None
    installed = await resolver.facts.study(packages.wheels, place[0])
    dists = (dist for name in copy.component.package.wheels for dist in installed.get(name, ()))
    return next(
        (dist for dist in dists if f" {dist.name} " in (copy.origin.shipped_in or "")), None
    )
