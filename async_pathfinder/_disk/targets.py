"""From a distribution name, an import name or a path to the files that it stands for.

Targets are read, never imported or run.
"""

from __future__ import annotations

import os
import re
import sys

from .. import _filenames as filenames
from .._errors import UnknownNameError
from .._flaws import CUT_SHORT, is_kind
from .._jobs import each
from . import distributions, probes
from .binaries import MAX_CONSTANT_BYTES, Binary, known_row
from .layouts import child
from .order import SearchOrder
from .package_files import BINARY, binaries_below, dist_files, module_files
from .packages import normal_name, record_text, top_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from . import Facts
    from .packages import Dist

#: In a sweep of all packages, a binary with more constants is judged by what it links alone.
_SWEEP_BYTES = 8 << 20
_ABOUT_CUDA = re.compile(r"cuda|gpu|cu1\d")


class Target:
    """`dists` are a distribution and its plugins. `binaries` are all of theirs that are whole.

    Those include what they link from their own search paths, or from the files `lent`.
    """

    def __init__(
        self,
        facts: Facts,
        name: str,
        dists: list[Dist],
        paths: Iterable[str],
        lent: Iterable[str] = (),
        limit: int = MAX_CONSTANT_BYTES,
    ) -> None:
        self.name = name
        self.dists = dists
        read = each(lambda path: facts.derive(Binary, path, limit), dict.fromkeys(paths))
        self.binaries = [binary for binary in read if binary.file.linkage]
        self.damaged = [binary.file for binary in read if is_kind(binary.file.flaw, CUT_SHORT)]
        self._add_linked(facts, {os.path.basename(path): path for path in lent})
        self.requirements = [
            one for dist in dists for one in facts.get(distributions.requirements, dist.path)
        ]
        declared = [distributions.declared_major(facts, dist) for dist in dists]
        firm = {major for major, is_firm in declared if major and is_firm}
        #: The majors in its names and requirements, and whether they are more than extras.
        self.declared = firm or {major for major, _ in declared if major}
        self.is_firm = bool(firm)
        self.links_cuda = any(binary.linked or binary.held for binary in self.binaries)
        #: The requirements that tell what it needs.
        self.telling = self.requirements
        if self.links_cuda and dists:
            # Its binaries speak for it. Another feature's extra counts only if it is installed.
            present = facts.derive(distributions.installed, facts.get(SearchOrder).env.sites)
            self.telling = [
                one
                for one in self.requirements
                if not one.extra or _ABOUT_CUDA.search(one.extra) or one.is_in(present)
            ]
            self.declared = firm or self.declared & {one.major for one in self.telling}

    def _add_linked(self, facts: Facts, lent: dict[str, str]) -> None:
        known = {os.path.basename(binary.file.path) for binary in self.binaries}
        for binary in self.binaries:
            file = binary.file
            folders = [*file.search_path, *(file.folders if facts.platform.windows else ())]
            for name in (name for name in file.needed if name not in known):
                if name.startswith(filenames.GLIBC) or known_row(name, facts.platform.windows):
                    continue
                homes = (os.path.normpath(f) for f in folders if name in facts.listing(f).names)
                if path := next((child(home, name) for home in homes), lent.get(name)):
                    known.add(name)
                    linked = facts.derive(Binary, path, 0)
                    # NVIDIA's own wheels are served, and are no part of the package.
                    if linked.file.linkage and f"{os.sep}nvidia{os.sep}" not in path:
                        self.binaries.append(linked)


def _brought(facts: Facts, sites: tuple[str, ...], dists: list[Dist], *, fully: bool) -> list[Dist]:
    """`dists` and their installed plugins; with `fully`, also all that they must have."""
    installed = facts.derive(distributions.installed, sites)
    found = dict.fromkeys(dists)
    queue = list(dists)
    for dist in queue:
        names = [n for n in installed if n.startswith(f"{dist.name}-") and _ABOUT_CUDA.search(n)]
        for one in facts.get(distributions.requirements, dist.path):
            is_kin = _is_kin(one.name, dist)
            is_plugin = _ABOUT_CUDA.search(one.extra) and (is_kin or _ABOUT_CUDA.search(one.name))
            if is_plugin or (not one.extra and (is_kin or fully)):
                names.append(one.name)
        for other in (installed[name] for name in names if name in installed):
            if other not in found and not distributions.is_part_of_cuda(other):
                found[other] = None
                queue.append(other)
    return list(found)


def _is_kin(name: str, dist: Dist) -> bool:
    """As jaxlib is to jax, and jax-cuda12-pjrt to jax-cuda12-plugin."""
    return name.startswith(dist.name.partition("-")[0])


def _of_dists(
    facts: Facts, sites: tuple[str, ...], name: str, dists: list[Dist], *, walk: bool = False
) -> Target:
    groups = each(lambda dist: dist_files(facts, sites, dist, walk=walk), dists)
    return Target(facts, name, dists, (path for group in groups for path in group))


def _with_lenders(facts: Facts, sites: tuple[str, ...], target: Target) -> Target:
    """An extension of PyTorch links its libraries, and leaves it to `import torch` to load them."""
    known = {os.path.basename(binary.file.path) for binary in target.binaries}
    absent = {name for binary in target.binaries for name in binary.file.needed} - known
    windows = facts.platform.windows
    if not any("cuda" in name and not known_row(name, windows) for name in absent):
        return target
    installed = facts.derive(distributions.installed, sites)
    lenders = [
        installed[r.name] for r in target.requirements if not r.extra and r.name in installed
    ]
    lent = [path for dist in lenders for path in dist_files(facts, sites, dist)]
    return Target(facts, target.name, target.dists, (b.file.path for b in target.binaries), lent)


def _owners(facts: Facts, sites: tuple[str, ...], site: str, module: str) -> list[Dist]:
    dists = [d for d in facts.derive(distributions.installed, sites).values() if d.site == site]
    top = module.partition(".")[0]
    tops = each(lambda dist: facts.get(top_names, dist.path), dists)
    owners = [dist for dist, names in zip(dists, tops, strict=True) if top in names]
    if len(owners) > 1 and top != module:  # A namespace.
        start = "\n" + module.replace(".", "/")
        owners = [dist for dist in owners if start in "\n" + record_text(dist.path)]
    return owners


def _of_path(facts: Facts, path: str, name: str) -> Target:
    if not facts.listing(path).flaw:
        return Target(facts, name, [], binaries_below(facts, path))
    if flaw := facts.derive(Binary, path, MAX_CONSTANT_BYTES).file.flaw:
        raise UnknownNameError(
            f"cannot read the target {path}: it is {flaw}.",
            "Give the path of a shared library or a program, or the name of an installed package.",
        )
    return Target(facts, name, [], [path])


def read(facts: Facts, name: str, sites: tuple[str, ...], working_folder: str) -> Target:
    path = os.path.normpath(os.path.join(working_folder, os.path.expanduser(name)))
    if "/" in name or os.sep in name or BINARY.search(name) or name.lower().endswith(".exe"):
        return _of_path(facts, path, name)
    installed = facts.derive(distributions.installed, sites)
    # As it was typed for pip: jax[cuda12], torch==2.5.
    bare = re.split(r"[\[<>=!~ ]", name)[0]
    if dist := installed.get(normal_name(bare)):
        dists = [dist]
    else:
        is_module = all(step.isidentifier() for step in bare.split("."))
        site, paths = module_files(facts, sites, bare) if is_module else ("", [])
        if not site:
            if probes.check_file(path).flaw:
                raise _unknown(facts, name, sites)
            return _of_path(facts, path, name)
        if not (dists := _owners(facts, sites, site, bare)):
            return Target(facts, name, [], paths)
    target = _with_lenders(facts, sites, _of_dists(facts, sites, name, dists))
    if any(row.package.in_toolkit for binary in target.binaries for row in binary.linked):
        return target
    # It may use CUDA through plugins; through binaries that its RECORD does not list; or through
    # another package, as faster-whisper does through CTranslate2.
    for fully, walk in ((False, False), (False, True), (True, False)):
        brought = _brought(facts, sites, dists, fully=fully)
        target = _of_dists(facts, sites, name, brought, walk=walk)
        if target.links_cuda or target.declared:
            break
    return target


def everything(facts: Facts, sites: tuple[str, ...], working_folder: str) -> list[Target]:
    """Each installed package by itself, and each module on sys.path that none has put there."""
    dists = list(facts.derive(distributions.installed, sites).values())
    users = [dist for dist in dists if not distributions.is_part_of_cuda(dist)]
    found = each(
        lambda d: Target(facts, d.name, [d], dist_files(facts, sites, d), (), _SWEEP_BYTES), users
    )
    owned = {"nvidia", "__pycache__"}.union(*each(lambda d: facts.get(top_names, d.path), dists))
    owned.update(dist.name.replace("-", "_") for dist in dists)
    # These two may be anything, such as a home folder or /usr/bin.
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    skipped = {working_folder, os.path.dirname(script)} - {dist.site for dist in dists}
    for site in (site for site in sites if site not in skipped):
        names = (n for n in facts.listing(site).names if "." not in n or BINARY.search(n))
        for name in sorted({name.partition(".")[0] for name in names} - owned):
            # A folder with no code at its top is somebody's data.
            inside = facts.listing(child(site, name)).names if name.isidentifier() else ["data"]
            has_code = "__init__.py" in inside or "lib" in inside or any(map(BINARY.search, inside))
            if has_code or not inside:
                found.append(Target(facts, name, [], module_files(facts, (site,), name)[1]))
    return found


def _unknown(facts: Facts, name: str, sites: tuple[str, ...]) -> UnknownNameError:
    import difflib

    names, wanted = list(facts.derive(distributions.installed, sites)), normal_name(name[:100])
    near = [one for one in names if one.startswith(wanted)][:3]
    near = list(dict.fromkeys(near + difflib.get_close_matches(wanted, names, 3, 0.5)))
    return UnknownNameError(
        f"no package or module {name[:100]!r} is installed for this Python.",
        f"Looked in: {', '.join(sites[:8])}.",
        *([f"Nearest installed names: {', '.join(near)}."] if near else []),
        "Install it, or give the path of its binary.",
    )
