"""The kinds of search root. Each is a function from a path to the installs there, best first."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import CUDART
from .._flaws import ABSENT, NOT_A_FOLDER
from .._jobs import each
from . import packages, probes, process
from .layouts import Contents, child, contents, numbered, prefix_around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .._catalog import Component
    from .._types import Source
    from . import Facts
    from .layouts import Candidate

    #: A place to look: its function, its path, and that function's further arguments.
    Root = tuple[Any, ...]

_ARCHIVES = (".zip", ".egg", ".whl", ".pex", ".pyz", ".exe", ".par")


class Survey:
    """All that one root holds. Without `every_kind`, only the folders of libraries are read."""

    def __init__(
        self,
        facts: Facts,
        every_kind: bool,
        function: Callable[..., list[Contents]],
        path: str,
        *args: object,
    ) -> None:
        self.path = facts.get(probes.real_path, path) if "/.." in path else path
        self.installs = function(facts, every_kind, self.path, *args)
        self.index: dict[Component, list[Candidate]] = {}
        for install in self.installs:
            for candidate in install.candidates:
                self.index.setdefault(candidate[0], []).append(candidate)

    def notes(self, named_by_user: bool) -> list[str]:
        """The folders that could not be searched, where that is worth telling."""
        return [
            f"{folder} is {flaw}, so it was not searched"
            for install in self.installs
            for folder, listing in install.folders.items()
            if (flaw := listing.flaw)
            and (flaw.kind != ABSENT or (named_by_user and folder == self.path))
            and (flaw.kind != NOT_A_FOLDER or not any(ending in folder for ending in _ARCHIVES))
        ]


def _installs(facts: Facts, every_kind: bool, *roots: Root) -> list[Contents]:
    return [one for root in roots for one in facts.derive(Survey, every_kind, *root).installs]


def _read(
    facts: Facts, every_kind: bool, source: Source, prefix: str | None, *places: tuple[str, str]
) -> list[Contents]:
    """One install, made of (layout, folder) places."""
    parts = each(lambda place: contents(facts, every_kind, *place, source, prefix), places)
    if len(parts) == 1:
        return parts
    candidates = [candidate for part in parts for candidate in part.candidates]
    return [Contents(candidates, {k: v for part in parts for k, v in part.folders.items()}, source)]


def held_libraries(
    facts: Facts, paths: tuple[str, ...]
) -> list[tuple[Component | None, probes.File]]:
    """The libraries among the loaded files `paths`, each with the row that its SONAME has."""
    files = [file for file in each(facts.library, paths) if file.linkage]
    known = [filenames.identify_library(file.soname, facts.platform.windows) for file in files]
    return [(one[0] if one else None, file) for one, file in zip(known, files, strict=True)]


def loaded(facts: Facts, _: bool, __: str, paths: tuple[str, ...]) -> list[Contents]:
    held = facts.derive(held_libraries, paths)
    install = Contents([(row, f.path, "loaded", None) for row, f in held if row], {}, "loaded")
    install.unlisted = {file.soname: file.path for row, file in held if not row}
    return [install]


def site(facts: Facts, every_kind: bool, path: str, flat: bool) -> list[Contents]:
    layouts = ["site", "flat"] if flat else ["site"]
    (install,) = _read(facts, every_kind, "wheel", None, *[(layout, path) for layout in layouts])
    install.site, install.wheels = path, facts.derive(packages.wheels, path)
    return [install]


def folder(facts: Facts, _: bool, path: str, source: Source) -> list[Contents]:
    listing = facts.listing(path)
    libraries = [(row, name) for row, name in listing.components if row.kind == "library"]
    candidates: list[Candidate] = [(row, child(path, n), source, None) for row, n in libraries]
    return [Contents(candidates, {path: listing}, source)]


def conda(facts: Facts, every_kind: bool, path: str, needs_metadata: bool) -> list[Contents]:
    if needs_metadata and "conda-meta" not in facts.listing(path).names:
        return []
    top = child(path, "Library") if facts.platform.windows else path
    return _read(facts, every_kind, "conda", top, ("conda", top))


def conda_base(facts: Facts, every_kind: bool, path: str) -> list[Contents]:
    """A conda interpreter has its own `lib` on the loader's path, also inside a venv."""
    is_conda = "conda-meta" in facts.listing(path).names
    return folder(facts, every_kind, child(path, "lib"), "conda") if is_conda else []


def toolkit(facts: Facts, every_kind: bool, path: str, source: Source) -> list[Contents]:
    tops = [path]
    above, version = os.path.split(path)
    if os.path.basename(above) == "cuda" and versions.parse(version):
        # The HPC SDK keeps the larger libraries beside its toolkit, by CUDA version.
        sdk = os.path.dirname(above)
        tops += [f"{sdk}/math_libs/{version}"]
        tops += [f"{sdk}/comm_libs/{version}/{name}" for name in ("nccl", "nvshmem")]
    elif version == "cuda" and versions.parse(os.path.basename(above)):
        tops += [f"{above}/math_libs", f"{above}/comm_libs/nccl", f"{above}/comm_libs/nvshmem"]
    return _read(facts, every_kind, source, path, *(("prefix", top) for top in tops))


def hpc_sdk(facts: Facts, every_kind: bool, path: str, source: Source) -> list[Contents]:
    """The toolkits of one release of the HPC SDK, newest first."""
    parent = child(path, "cuda")
    paths = [child(parent, name) for name in numbered(facts.listing(parent).names, "")]
    return _toolkits(facts, every_kind, paths, source)


def _toolkits(facts: Facts, every_kind: bool, paths: list[str], source: Source) -> list[Contents]:
    return each(lambda path: toolkit(facts, every_kind, path, source)[0], dict.fromkeys(paths))


def _unless_seen(facts: Facts, paths: list[str], seen: list[str]) -> list[str]:
    """`paths` without those that are absent, or only another name for an earlier one."""
    identities = each(lambda path: facts.get(probes.folder_identity, path), [*seen, *paths])
    first: dict[object, str] = {}
    for path, identity in zip([*seen, *paths], identities, strict=True):
        first.setdefault(identity, path)
    return [path for identity, path in first.items() if identity and path not in seen]


def well_known_toolkits(
    facts: Facts, every_kind: bool, path: str, start: str | None, *ahead: Root
) -> list[Contents]:
    """The toolkit at `path`, or those in it that are named `start` and a version."""
    paths = [path]
    if start:
        paths = [child(path, name) for name in numbered(facts.listing(path).names, start)]
    if seen := [next(iter(one.folders)) for one in _installs(facts, every_kind, *ahead)]:
        paths = _unless_seen(facts, paths, seen)
    return _toolkits(facts, every_kind, paths, "well-known")


def default_folders(facts: Facts, every_kind: bool, *paths: str) -> list[Contents]:
    present = _unless_seen(facts, [*paths], [])
    return each(lambda path: folder(facts, every_kind, path, "system")[0], present)


def loader_cache(facts: Facts, _: bool, path: str) -> list[Contents]:
    listing = facts.get(probes.read_loader_cache, path, facts.platform.machine)
    candidates: list[Candidate] = [(*entry, "ld.so.cache", None) for entry in listing.components]
    return [Contents(candidates, {path: listing}, "ld.so.cache")]


def around_runtimes(facts: Facts, every_kind: bool, _: str, *roots: Root) -> list[Contents]:
    # One name per folder will do.
    runtimes: dict[str, str] = {}
    for root in roots:
        for candidate in facts.derive(Survey, every_kind, *root).index.get(CUDART, ()):
            runtimes.setdefault(os.path.dirname(candidate[1]), candidate[1])
    files = [file for file in each(facts.library, runtimes.values()) if not file.flaw]
    prefixes = [prefix_around(folder) for file in files for folder in reversed(file.folders)]
    return _toolkits(facts, every_kind, prefixes, "toolkit")


def around_nvcc(facts: Facts, every_kind: bool, path: str) -> list[Contents]:
    windows = facts.platform.windows
    nvcc = probes.check_program(child(path, "nvcc.exe" if windows else "nvcc"), windows)
    if nvcc.flaw:
        return []
    prefixes = [*map(prefix_around, reversed(nvcc.folders))]
    # The HPC SDK's nvcc only picks one of the toolkits beside its `compilers`.
    sdk, name = os.path.split(prefixes[-1])
    within_sdk = hpc_sdk(facts, every_kind, sdk, "nvcc") if name == "compilers" else []
    return within_sdk or _toolkits(facts, every_kind, prefixes, "nvcc")


def nsight(facts: Facts, every_kind: bool, _: str, product: str) -> list[Contents]:
    if not (path := process.nsight_folder(product)):
        return []
    return _read(facts, every_kind, "registry", None, ("nsight", os.path.normpath(path)))


def override(facts: Facts, _: bool, path: str, component: Component) -> list[Contents]:
    if facts.listing(path).flaw:
        return [Contents([(component, path, "override", None)])]
    (install,) = _read(facts, False, "override", None, ("flat", path), ("prefix", path))
    return [Contents([one for one in install.candidates if one[0] is component])]
