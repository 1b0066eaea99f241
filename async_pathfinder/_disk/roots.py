"""The search order. A new kind of root is one function and one line of `SearchOrder`."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import CUDART, DRIVER
from . import probes, process
from .facts import Pending, each
from .layouts import Candidate, Contents, child, contents, numbered, prefix_around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator

    from .._catalog import Component
    from .environment import Environment
    from .facts import Facts

_ARCHIVES = (".zip", ".egg", ".whl", ".pex", ".pyz", ".exe", ".par")
_DRIVER_FOLDERS = ("/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib")


class Root:
    """One place to look. `survey(facts, path, *args)` gives the installs there, best first."""

    def __init__(self, survey: Callable[..., list[Contents]], path: str, *args: Hashable) -> None:
        self.path = path
        self._survey = survey
        self._args = args

    def installs(self, facts: Facts) -> list[Contents]:
        path = facts.get(probes.real_path, self.path) if "/.." in self.path else self.path
        return facts.derive(self._survey, path, *self._args)


class Tier:
    """The roots of one source. They are read into an index strictly in order, and only on need."""

    def __init__(self, title: str, roots: list[Root], *, named_by_user: bool = False) -> None:
        self.title = title
        self.roots = roots
        self.named_by_user = named_by_user
        #: Whether a search has come to this tier, and whether one is probing its roots ahead.
        self.reached = self.scouted = False
        self.surveyed = 0
        self.installs: list[Contents] = []
        self.folders: dict[str, probes.Listing] = {}
        self.notes: list[str] = []
        self._index: dict[Component, list[Candidate]] = {}

    def _advance(self, facts: Facts) -> bool:
        """Read on to the next root that holds anything. False at the end."""
        known = len(self.installs)
        try:
            while len(self.installs) == known and self.surveyed < len(self.roots):
                self._read_next(facts)
        except Pending as pending:
            pending.resume = self._advance, (facts,)
            raise
        return len(self.installs) > known

    def _read_next(self, facts: Facts) -> None:
        self.reached = True
        for install in self.roots[self.surveyed].installs(facts):
            self.folders |= install.folders
            self.installs += [install] if install.candidates else []
            for candidate in install.candidates:
                self._index.setdefault(candidate.component, []).append(candidate)
            self.notes += [
                f"{folder} is {listing.flaw}, so it was not searched"
                for folder, listing in install.folders.items()
                if listing.flaw and self._worth_a_note(folder, listing.flaw)
            ]
        self.surveyed += 1

    def _worth_a_note(self, folder: str, flaw: str) -> bool:
        is_root = folder == self.roots[self.surveyed].path
        if flaw == probes.ABSENT:
            return is_root and self.named_by_user
        if flaw == probes.NOT_A_FOLDER:
            return not any(ending in folder for ending in _ARCHIVES)
        return True

    def candidate(self, facts: Facts, component: Component, position: int) -> Candidate | None:
        while position >= len(self._index.get(component, ())):
            if not self._advance(facts):
                return None
        return self._index[component][position]

    def each_install(self, facts: Facts) -> Iterator[Contents]:
        position = 0
        while position < len(self.installs) or self._advance(facts):
            yield self.installs[position]
            position += 1


def _merged(parts: list[Contents]) -> Contents:
    candidates = [candidate for part in parts for candidate in part.candidates]
    return Contents(candidates, {k: v for part in parts for k, v in part.folders.items()})


def _read(facts: Facts, *places: tuple[str, str, str, str | None]) -> list[Contents]:
    """One install, made of (layout, folder, source, prefix) places."""
    if len(places) == 1:
        return [contents(facts, *places[0])]
    return [_merged(each(lambda place: contents(facts, *place), places))]


def _site(facts: Facts, path: str, flat: bool) -> list[Contents]:
    layouts = ["site", *["torch"] * facts.platform.windows, *["flat"] * flat]
    return _read(facts, *[(layout, path, "wheel", None) for layout in layouts])


def _folder(facts: Facts, path: str, source: str) -> list[Contents]:
    listing = facts.listing(path)
    libraries = [(row, name) for row, name in listing.components if row.kind == "library"]
    candidates = [Candidate(row, child(path, name), source) for row, name in libraries]
    return [Contents(candidates, {path: listing})]


def _conda(facts: Facts, path: str, needs_metadata: bool) -> list[Contents]:
    if needs_metadata and "conda-meta" not in facts.listing(path).names:
        return []
    top = child(path, "Library") if facts.platform.windows else path
    return _read(facts, ("conda", top, "conda", top))


def _conda_base(facts: Facts, path: str) -> list[Contents]:
    """A conda interpreter has its own `lib` on the loader's path, also inside a venv."""
    is_conda = "conda-meta" in facts.listing(path).names
    return _folder(facts, child(path, "lib"), "conda") if is_conda else []


def _toolkit(facts: Facts, path: str, source: str) -> list[Contents]:
    tops = [path]
    above, version = os.path.split(path)
    if os.path.basename(above) == "cuda" and versions.parse(version):
        # The HPC SDK keeps the larger libraries beside its toolkit, by CUDA version.
        sdk = os.path.dirname(above)
        tops += [f"{sdk}/math_libs/{version}"]
        tops += [f"{sdk}/comm_libs/{version}/{name}" for name in ("nccl", "nvshmem")]
    elif version == "cuda" and versions.parse(os.path.basename(above)):
        tops += [f"{above}/math_libs", f"{above}/comm_libs/nccl", f"{above}/comm_libs/nvshmem"]
    return _read(facts, *(("prefix", top, source, path) for top in tops))


def _toolkits(facts: Facts, paths: list[str], source: str) -> list[Contents]:
    return each(lambda path: _toolkit(facts, path, source)[0], dict.fromkeys(paths))


def _unless_seen(facts: Facts, paths: list[str], seen: list[str]) -> list[str]:
    """`paths` without those that are absent, or only another name for an earlier one."""
    identities = each(lambda path: facts.get(probes.folder_identity, path), [*seen, *paths])
    first: dict[object, str] = {}
    for path, identity in zip([*seen, *paths], identities, strict=True):
        first.setdefault(identity, path)
    return [path for identity, path in first.items() if identity and path not in seen]


def _well_known_toolkits(
    facts: Facts, path: str, start: str | None, *ahead: Root
) -> list[Contents]:
    """The toolkit at `path`, or those in it that are named `start` and a version."""
    paths = [path]
    if start:
        paths = [child(path, name) for name in numbered(facts.listing(path).names, start)]
    seen = [next(iter(one.folders)) for root in ahead for one in root.installs(facts)]
    return _toolkits(facts, _unless_seen(facts, paths, seen) if seen else paths, "well-known")


def _default_folders(facts: Facts, _: str, *paths: str) -> list[Contents]:
    return each(lambda path: _folder(facts, path, "system")[0], _unless_seen(facts, [*paths], []))


def _loader_cache(facts: Facts, path: str) -> list[Contents]:
    listing = facts.get(probes.read_loader_cache, path, facts.platform.machine)
    candidates = [Candidate(row, target, "ld.so.cache") for row, target in listing.components]
    return [Contents(candidates, {path: listing})]


def _around_runtimes(facts: Facts, _: str, *roots: Root) -> list[Contents]:
    runtimes = [
        candidate.path
        for root in roots
        for install in root.installs(facts)
        for candidate in install.candidates
        if candidate.component is CUDART
    ]
    # One name per folder will do.
    runtimes = list({os.path.dirname(path): path for path in reversed(runtimes)}.values())[::-1]
    files = zip(runtimes, each(facts.library, runtimes), strict=True)
    paths = [path for link, file in files if not file.flaw for path in (file.real, link)]
    return _toolkits(facts, [prefix_around(os.path.dirname(path)) for path in paths], "toolkit")


def _around_nvcc(facts: Facts, path: str) -> list[Contents]:
    windows = facts.platform.windows
    nvcc = facts.get(probes.check_program, child(path, "nvcc.exe" if windows else "nvcc"), windows)
    if nvcc.flaw:
        return []
    folders = os.path.dirname(nvcc.real), path
    return _toolkits(facts, [prefix_around(folder) for folder in folders], "nvcc")


def _nsight(facts: Facts, _: str, product: str) -> list[Contents]:
    folder = facts.get(process.nsight_folder, product)
    return _read(facts, ("nsight", os.path.normpath(folder), "registry", None)) if folder else []


def _override(facts: Facts, path: str, component: Component) -> list[Contents]:
    if facts.listing(path).flaw:
        return [Contents([Candidate(component, path, "override")])]
    (install,) = _read(facts, ("flat", path, "override", None), ("prefix", path, "override", None))
    return [Contents([one for one in install.candidates if one.component is component])]


def override_variable(component: Component) -> str:
    return f"CUDA_PATHFINDER_{component.name.upper()}_PATH_OVERRIDE"


class SearchOrder:
    """The tiers of one environment. `loaded` and `manifest` are made by the resolver."""

    def __init__(self, env: Environment, loaded: Tier, manifest: Tier | None) -> None:
        self._env = env
        self._loaded = loaded
        self._manifest = manifest
        self._by_variables: dict[tuple[str, ...], list[Tier]] = {}
        self.overrides: dict[Component, Tier] = {}
        loader = self._loader_folders()
        around = Root(_around_runtimes, "the toolkit around a runtime found there", *loader)
        self._ahead_of_variables = [Tier("wheels", self._wheels()), Tier("conda", self._conda())]
        self._after_variables = [
            self._variables("CUDA_PATH", "CUDA_HOME", *self._versioned_variables()),
            Tier("the loader's folders", [*loader, around]),
            Tier("well-known places", self._well_known(around)),
        ]
        self._for_driver = [loaded, Tier("the driver's folders", loader + self._driver_folders())]

    def add_override(self, component: Component) -> None:
        variable = override_variable(component)
        if path := self._env.path(variable):
            self.overrides[component] = Tier(variable, [Root(_override, path, component)])

    def tiers(self, component: Component) -> list[Tier]:
        """Where `component` is looked for, if it has no override."""
        if component.package.role == DRIVER:
            return self._for_driver
        if self._manifest:
            return [self._loaded, self._manifest]
        variables = component.package.variables
        if variables not in self._by_variables:
            tiers = [*self._ahead_of_variables, self._variables(*variables), *self._after_variables]
            self._by_variables[variables] = [self._loaded, *(tier for tier in tiers if tier.roots)]
        return self._by_variables[variables]

    def _wheels(self) -> list[Root]:
        env = self._env
        return [
            Root(_site, site, site == env.bundle or (env.platform.windows and not is_working))
            for site in dict.fromkeys(filter(None, (*env.sites, env.bundle)))
            for is_working in [site == env.working_folder]
        ]

    def _conda(self) -> list[Root]:
        prefixes = {self._env.prefix: True} | dict.fromkeys(
            self._env.folders("CONDA_PREFIX"), False
        )
        return [
            Root(_conda, path, needs_metadata) for path, needs_metadata in prefixes.items() if path
        ]

    def _variables(self, *names: str) -> Tier:
        named = [(name, path) for name in names for path in self._env.folders(name)]
        roots = [Root(_toolkit, path, name) for name, path in named]
        return Tier(" and ".join(name for name, _ in named), roots, named_by_user=True)

    def _versioned_variables(self) -> list[str]:
        names = [
            name.replace("_", ".") for name in self._env.variables if name[:11] == "CUDA_PATH_V"
        ]
        return [name.replace(".", "_") for name in numbered(names, "CUDA.PATH.V")]

    def _system(self, *paths: str) -> list[str]:
        return [self._env.system_root + path for path in paths]

    def _program_files(self, below: str) -> list[str]:
        folders = self._env.folders("PROGRAMW6432") or self._env.folders("PROGRAMFILES")
        return [child(folder, below) for folder in folders]

    def _loader_folders(self) -> list[Root]:
        env = self._env
        if env.platform.windows:
            system = [child(folder, "System32") for folder in env.folders("SYSTEMROOT")]
            path = env.folders("PATH", many=True, relative=False)
            return [Root(_folder, f, "system") for f in system] + [
                Root(_folder, folder, "PATH") for folder in path
            ]
        path = env.folders("LD_LIBRARY_PATH", many=True)
        multiarch = env.platform.multiarch
        libs = f"/lib/{multiarch}", "/lib64", "/lib"
        defaults = self._system(*(top + lib for lib in libs for top in ("/usr", "")))
        return [
            *(Root(_folder, folder, "LD_LIBRARY_PATH") for folder in path),
            *(Root(_loader_cache, cache) for cache in self._system("/etc/ld.so.cache")),
            Root(_default_folders, defaults[0], *defaults),
            *(Root(_conda_base, base) for base in {env.base_prefix} - {env.prefix, ""}),
        ]

    def _driver_folders(self) -> list[Root]:
        if self._env.platform.windows:
            folders = self._program_files("NVIDIA Corporation/NVSMI")
        else:
            folders = self._system(*_DRIVER_FOLDERS)
        return [Root(_folder, folder, "well-known") for folder in folders]

    def _well_known(self, around: Root) -> list[Root]:
        if self._env.platform.windows:
            products = ("NVIDIA GPU Computing Toolkit/CUDA", "NVIDIA/CUDNN")
            parents = [folder for product in products for folder in self._program_files(product)]
            roots = [Root(_well_known_toolkits, parent, "v") for parent in parents]
            roots += [
                Root(_nsight, f"the registry's Nsight {product}", product)
                for product in ("Systems", "Compute")
            ]
        else:
            default, local, opt, usr = self._system(
                "/usr/local/cuda", "/usr/local", "/opt/cuda", "/usr"
            )
            roots = [Root(_well_known_toolkits, default, None, around)]
            roots += [Root(_well_known_toolkits, local, "cuda-", around, roots[0])]
            roots += [Root(_toolkit, path, "well-known") for path in (opt, usr, local)]
        path = self._env.folders("PATH", many=True, relative=False)
        return roots + [Root(_around_nvcc, folder) for folder in path]
