"""The search order. A new kind of root is one function in `roots`, and one line here."""

from __future__ import annotations

from .._catalog import COMPONENTS, DRIVER, UNLISTED
from . import environment, roots
from .layouts import child, numbered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .roots import Root

#: WSL, Kubernetes, NixOS, Colab and Apptainer.
_DRIVER_FOLDERS = (
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
    "/usr/lib64-nvidia",
    "/.singularity.d/libs",
)
_VARIABLES = {UNLISTED.variables, *(row.package.variables for row in COMPONENTS.values())}


def default_folders(env: environment.Environment) -> list[str]:
    """Where the loader looks last."""
    libs = f"/lib/{env.platform.multiarch}", "/lib64", "/lib"
    return [env.system_root + top + lib for lib in libs for top in ("/usr", "")]


class Tier:
    """The roots of one source, which are probed together."""

    def __init__(
        self,
        title: str,
        roots: list[Root],
        *,
        named_by_user: bool = False,
        is_one_root: bool = False,
    ) -> None:
        self.title = title
        self.roots = roots
        self.named_by_user = named_by_user
        #: Most of its places are absent, which costs less to learn than a task. So they share one.
        self.is_one_root = is_one_root


class SearchOrder:
    """The tiers of this process's environment, as it is now. It never changes once it is made."""

    def __init__(self, variables: dict[str, str] | None = None) -> None:
        env = self.env = environment.capture(variables)
        self.cuda_setting = environment.setting(env.variables.get("ASYNC_PATHFINDER_CUDA")) or None
        self.manifest_path = env.path("ASYNC_PATHFINDER_MANIFEST")
        self.manifest: Tier | None = None
        if self.manifest_path:
            from . import pins

            self.manifest = Tier("the manifest", [(pins.survey, self.manifest_path)])
        self.overrides = self._overrides()
        self.wheels = Tier("wheels", self._wheels())
        self.default_folders = default_folders(env)
        (self.loader_cache,) = self._system("/etc/ld.so.cache")
        self.loader = self._loader_folders()
        around = (roots.around_runtimes, "the toolkit around a runtime found there", *self.loader)
        self.conda = Tier("conda", self._conda())
        first = [self.wheels, self.conda]
        last = [
            self._variables("CUDA_PATH", "CUDA_HOME", *self._versioned_variables(), "NVHPC_ROOT"),
            Tier("the loader's folders", [*self.loader, around]),
            Tier("well-known places", self._well_known(around), is_one_root=True),
            Tier("the toolkit of an nvcc on PATH", self._compilers(), is_one_root=True),
        ]
        self._for_driver = [
            Tier("the loader's folders", self.loader),
            Tier("the driver's folders", self._driver_folders(), is_one_root=True),
        ]
        usual = [tier for tier in (*first, *last) if tier.roots]
        self._by_variables = dict.fromkeys(_VARIABLES, usual)
        for names in _VARIABLES:
            if not env.variables.keys().isdisjoint(names):
                tiers = *first, self._variables(*names), *last
                self._by_variables[names] = [tier for tier in tiers if tier.roots]
        self._by_variables[UNLISTED.variables] = (
            self._by_variables[UNLISTED.variables] + self._for_driver[1:]
        )

    def tiers(self, component: Component) -> list[Tier]:
        """Where `component` is looked for, after its override and the process itself."""
        if component.package.role == DRIVER:
            return self._for_driver
        return [self.manifest] if self.manifest else self._by_variables[component.package.variables]

    def _overrides(self) -> dict[Component, Tier]:
        if not any(name.startswith("CUDA_PATHFINDER_") for name in self.env.variables):
            return {}
        return {
            row: Tier(variable, [(roots.override, path, row)])
            for row in COMPONENTS.values()
            for variable in [f"CUDA_PATHFINDER_{row.name.upper()}_PATH_OVERRIDE"]
            if row.kind == "library" and (path := self.env.path(variable))
        }

    def _wheels(self) -> list[Root]:
        env = self.env
        return [
            (roots.site, site, site == env.bundle or (env.platform.windows and not is_working))
            for site in dict.fromkeys(filter(None, (*env.sites, env.bundle)))
            for is_working in [site == env.working_folder]
        ]

    def _conda(self) -> list[Root]:
        prefixes = {self.env.prefix: True} | dict.fromkeys(self.env.folders("CONDA_PREFIX"), False)
        return [(roots.conda, *prefix) for prefix in prefixes.items() if prefix[0]]

    def _variables(self, *names: str) -> Tier:
        named = [
            (name, path)
            for name in names
            if name in self.env.variables
            for path in self.env.folders(name)
        ]
        title = " and ".join(dict.fromkeys(name for name, _ in named))
        places: list[Root] = [
            (roots.hpc_sdk if name == "NVHPC_ROOT" else roots.toolkit, path, name)
            for name, path in named
        ]
        return Tier(title, places, named_by_user=True)

    def _versioned_variables(self) -> list[str]:
        names = [
            name.replace("_", ".") for name in self.env.variables if name[:11] == "CUDA_PATH_V"
        ]
        return [name.replace(".", "_") for name in numbered(names, "CUDA.PATH.V")]

    def _system(self, *paths: str) -> list[str]:
        return [self.env.system_root + path for path in paths]

    def _program_files(self, below: str) -> list[str]:
        folders = self.env.folders("PROGRAMW6432") or self.env.folders("PROGRAMFILES")
        return [child(folder, below) for folder in folders]

    def _loader_folders(self) -> list[Root]:
        env = self.env
        if env.platform.windows:
            system = [child(folder, "System32") for folder in env.folders("SYSTEMROOT")]
            path = env.folders("PATH", many=True, relative=False)
            return [
                *((roots.folder, folder, "system") for folder in system),
                *((roots.folder, folder, "PATH") for folder in path),
            ]
        path = env.folders("LD_LIBRARY_PATH", many=True)
        return [
            *((roots.folder, folder, "LD_LIBRARY_PATH") for folder in path),
            (roots.loader_cache, self.loader_cache),
            (roots.default_folders, *self.default_folders),
            *((roots.conda_base, base) for base in {env.base_prefix} - {env.prefix, ""}),
        ]

    def _driver_folders(self) -> list[Root]:
        if self.env.platform.windows:
            folders = self._program_files("NVIDIA Corporation/NVSMI")
        else:
            folders = self._system(*_DRIVER_FOLDERS)
        return [(roots.folder, folder, "well-known") for folder in folders]

    def _well_known(self, around: Root) -> list[Root]:
        places: list[Root]
        if self.env.platform.windows:
            products = ("NVIDIA GPU Computing Toolkit/CUDA", "NVIDIA/CUDNN")
            parents = [folder for product in products for folder in self._program_files(product)]
            places = [(roots.well_known_toolkits, parent, "v") for parent in parents]
            places += [
                (roots.nsight, f"the registry's Nsight {product}", product)
                for product in ("Systems", "Compute")
            ]
        else:
            default, local, opt, usr = self._system(
                "/usr/local/cuda", "/usr/local", "/opt/cuda", "/usr"
            )
            places = [(roots.well_known_toolkits, default, None, around)]
            places += [(roots.well_known_toolkits, local, "cuda-", around, places[0])]
            places += [(roots.toolkit, path, "well-known") for path in (opt, usr, local)]
        return places

    def _compilers(self) -> list[Root]:
        path = self.env.folders("PATH", many=True, relative=False)
        return [(roots.around_nvcc, folder) for folder in path]
