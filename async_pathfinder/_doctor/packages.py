"""Checks one package that uses CUDA: is it served, and would the loader bind the right files?"""

from __future__ import annotations

import os

from .._catalog import CUDART
from .._serve.needs import HELD, LINKED, OPTIONAL, REQUIRED, Need, User
from .findings import Findings, bound, displaced, named, worse_rival

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk.copies import Copy
    from .._serve.outcome import Service


#: Among smaller binaries, the largest need not be the main one.
_LARGE = 1 << 20


def summary(service: Service) -> str:
    dists = service.demand.target.dists
    title = f"{dists[0].name} {dists[0].version}" if dists else service.name
    found = [trail.winner.component.name for trail in service.trails.values() if trail.winner]
    major = f"CUDA {service.major}" if service.major and not service.demand.is_open else "any CUDA"
    return f"{title}: {major}; it gets {', '.join(found) or 'nothing'}"


async def check(service: Service, findings: Findings) -> None:
    if service.wanting:
        await service.resolver.ask_who_requires()
    _check_lacks(service, findings)
    if service.is_served and not service.resolver.env.platform.windows:
        await _check_bindings(service, findings)
        await _check_unnamed(service, findings)


def _sizes(service: Service, need: Need) -> tuple[int, int]:
    """Of the largest binary that links it, and of the package's largest."""
    linking = (user.file.size for user in need.users if need.rows[0] in user.linked)
    every = (binary.file.size for binary in service.demand.target.binaries)
    return max(linking, default=0), max(every, default=0)


def _is_main(service: Service, need: Need) -> bool:
    """Whether one of the package's largest binaries links it. A small one is an optional part."""
    size, largest = _sizes(service, need)
    return 2 * size > largest


def _is_core(service: Service, need: Need) -> bool:
    """Whether the package's very largest binary links it, so that nothing works without it."""
    size, largest = _sizes(service, need)
    return size == largest > _LARGE


def _is_mismatch(service: Service, need: Need) -> bool:
    """Whether another major or ABI is installed in the place of something that it will use."""
    if not (other := service.other_copy([need])):
        return False
    row = need.rows[0]
    if need.evidence == HELD:
        return bool(row.file and row.parts) or _has_parts(need)
    # A system's toolkit of another major was not installed for this package.
    return _is_main(service, need) or (
        row.package.in_toolkit and other.source in ("wheel", "conda")
    )


def _has_parts(need: Need) -> bool:
    """A package that bundles cuDNN's front library aborts without the parts."""
    return bool(need.rows[0].parts) and any(user.names_parts for user in need.users)


def _check_lacks(service: Service, findings: Findings) -> None:
    target, lacking = service.demand.target, service.wanting
    if not lacking:
        return
    required = {p for one in target.requirements if not one.extra for p in one.packages}
    if service.is_served:
        vital = [
            need
            for need in lacking
            if (need.evidence in (LINKED, REQUIRED) and need.rows[0].package in required)
            or _is_mismatch(service, need)
            or _is_core(service, need)
        ]
        state = "will fail" if vital else "cannot use an optional part"
    else:
        # With nothing installed in its place, it may well be meant to run on the CPU.
        is_pinned = target.is_firm or any(need.users and need.rows[0].file for need in lacking)
        is_mismatch = is_pinned and service.other_copy(lacking)
        is_meant = any(_is_main(service, n) or n.rows[0].package in required for n in lacking)
        vital, state = lacking if is_mismatch or is_meant else [], "cannot use CUDA"
    offered = {package for one in target.requirements for package in one.packages}
    told = vital or [
        need
        for need in lacking
        if need.evidence != HELD
        or _has_parts(need)
        or not service.is_served
        or need.rows[0].package in offered
    ]
    # Many packages offer CUDA as an extra that few of their users want.
    if told and (vital or service.demand.users or target.is_firm or service.other_copy(told)):
        name = target.dists[0].name if target.dists else service.name
        findings.add(vital, "{} {}: {}. {}".format(name, state, *service.complaint(told)))


def _inherited(service: Service, user: User) -> tuple[str, ...]:
    """The DT_RPATH of the package's binaries that load `user`, directly or not."""
    files = [user.file]
    for file in files:
        others = (binary.file for binary in service.demand.target.binaries)
        files += [other for other in others if file.soname in other.needed and other not in files]
    loaders = (file for file in files[1:] if file.linkage and not file.linkage.is_runpath)
    return tuple(folder for file in loaders for folder in file.search_path)


async def _check_bindings(service: Service, findings: Findings) -> None:
    resolver, verb = service.resolver, f"load_for({service.name!r})"
    unreached: list[Copy] = []
    for need, trail in service.trails.items():
        if not (ours := trail.winner) or need.is_driver:
            continue
        identity = ours.file.identity
        if need.evidence not in (LINKED, HELD):
            findings.is_safe[identity] = False
            continue
        name = ours.file.soname
        users = [u for u in need.users if name in u.file.needed] or need.users[:1]
        outcomes = [await bound(resolver, u.file, name, _inherited(service, u)) for u in users]
        # The first binary to ask decides for the process, and the package may see to that.
        rivals = [await worse_rival(resolver, ours, *one) for one in outcomes if one]
        is_safe = need.evidence == LINKED and bool(rivals) and not any(rivals)
        findings.is_safe[identity] = is_safe and findings.is_safe.get(identity, True)
        if not rivals:
            unreached += [ours] if need.evidence == LINKED or any(map(_seeks_wheels, users)) else []
        elif all(rivals) and (rival := rivals[0]):
            user = f"{service.name}'s {os.path.basename(users[0].file.path)}"
            if rival.source == "LD_LIBRARY_PATH":
                findings.add(need.evidence == LINKED, displaced(rival, ours, user, verb))
            elif need.evidence == LINKED:
                findings.notes.append(
                    f"{user} binds {named(rival)} in place of {named(ours)}, unless {verb} is "
                    f"called first"
                )
    _note_unreached(service, unreached, findings)


def _seeks_wheels(user: User) -> bool:
    """Then it opens libraries by bare name. Another binary may be handed them by Python code."""
    return any("/nvidia/" in folder for folder in user.file.search_path)


async def _check_unnamed(service: Service, findings: Findings) -> None:
    """TensorFlow puts its libraries' names together at run time, so only its extra tells them."""
    runtime = next((n for n in service.trails if n.rows[0].base is CUDART), None)
    seekers = [user for user in service.demand.users if _seeks_wheels(user)]
    if not (seekers and runtime and runtime.evidence == OPTIONAL):
        return
    if lacking := [need for need in service.lacking if need not in service.wanting]:
        findings.notes.append(
            "{} may not use the GPU: {}. {}".format(service.name, *service.complaint(lacking))
        )
    if ours := service.trails[runtime].winner:
        outcomes = [await bound(service.resolver, user.file, ours.file.soname) for user in seekers]
        _note_unreached(service, [] if any(outcomes) else [ours], findings)


def _note_unreached(service: Service, unreached: list[Copy], findings: Findings) -> None:
    if names := ", ".join(copy.file.soname for copy in unreached):
        findings.notes.append(
            f"{service.name} has no path to {names}. Unless it loads them itself, call "
            f"load_for({service.name!r}) first, or start it with `async-pathfinder run`"
        )
