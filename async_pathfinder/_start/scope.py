"""What a profile may hold: the Python environment and CUDA, and never the user's data."""

from __future__ import annotations

import os
import sys

from .._catalog import UNLISTED
from .._disk import probes
from .._disk.layouts import numbered
from .._disk.order import default_folders
from .._disk.packages import top_names
from .._formats.start_profiles import FOLDER, Entry
from .._jobs import each
from .watching import bytecode_folder, source_stem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Set
    from importlib.machinery import ModuleSpec

    from .._disk.environment import Environment

#: What counts below a root: any file; only code; or only what pip has installed there.
_ALL, _CODE, _INSTALLED, _CODE_OR_INSTALLED = range(4)


class Scope:
    def __init__(
        self,
        env: Environment,
        working_folders: set[str],
        imported: list[ModuleSpec],
        known: list[Entry],
    ) -> None:
        self._real: dict[str, str] = {}
        #: What an earlier start has recorded needs no second look.
        self._known = {entry.path: entry.root for entry in known}
        self._installed: dict[str, set[str]] = {}
        roots = dict.fromkeys(map(self._real_folder, _library_folders(env)), _CODE)
        script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
        own = set(map(self._real_folder, (*working_folders, os.path.dirname(script))))
        relative = [entry for entry in sys.path if isinstance(entry, str) and entry[:1] != "/"]
        paths = *env.sites, *(f"{top}/{entry}" for top in working_folders for entry in relative)
        sites = dict.fromkeys(map(self._real_folder, paths))
        standard = self._real_folder(os.path.dirname(os.__file__))
        usual = tuple(f"{folder}/" for folder in (*(sites.keys() - own), standard))
        # An editable install is imported from a folder that is not on sys.path.
        for folder in _top_packages(imported):
            above = self._real_folder(os.path.dirname(folder))
            if above not in own and not f"{above}/".startswith(usual):
                roots[self._real_folder(folder)] = _CODE
        for site in sites:
            mixed = _INSTALLED if site in own else _CODE_OR_INSTALLED
            roots[site] = _ALL if site.endswith(("/site-packages", "/dist-packages")) else mixed
        self._sites = {site: _names(site) for site in sites if site not in own}
        roots[standard] = _ALL
        roots.pop("/", None)
        # The innermost root comes first.
        self._roots = sorted(((f"{root}/", rule) for root, rule in roots.items()), reverse=True)

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder) if "\0" not in folder else ""
        return self._real[folder]

    def _is_installed(self, root: str, path: str, is_code: bool) -> bool:
        """`pip install --target` may share a folder with the user's own files."""
        top, is_folder, _ = path[len(root) :].partition("/")
        if root not in self._installed:
            folders = [name for name in _names(root) if name.endswith(".dist-info")]
            tops = {name.partition("-")[0] for name in folders}
            listed = each(top_names, [root + name for name in folders])
            self._installed[root] = tops.union(*listed) - {""}
        return bool(is_folder or is_code) and top.partition(".")[0] in self._installed[root]

    def _linked_root(self, path: str) -> str:
        """Spack, Nix and uv fill a site with links. For code that one leads to, its package."""
        steps = path.split("/")
        for site, names in self._sites.items():
            for at in (at for at, step in enumerate(steps[:-1]) if step in names):
                link = "/".join([site, *steps[at:]])
                if link != path and os.path.realpath(link) == path.rstrip("/"):
                    root = "/".join(steps[: at + 1]) + "/"
                    self._roots = sorted([*self._roots, (root, _CODE)], reverse=True)
                    return root
        return ""

    def entry(self, kind: int, path: str, *, is_code: bool) -> Entry | None:
        """None if `path` may not be recorded."""
        if path in self._known:
            return Entry(kind, self._known[path], path)
        folder, _, name = (path, "", "") if kind == FOLDER else path.rpartition("/")
        real = f"{self._real_folder(folder)}/{name}"
        root, rule = next((one for one in self._roots if real.startswith(one[0])), ("", _CODE))
        if name in (".", "..") or len(real) >= 4096 or "\0" in real:
            return None
        if (bytecode := bytecode_folder()) and (stem := source_stem(path)):
            root = self._real_folder(bytecode) + "/"
            counts = bool(self.entry(kind, f"{stem}.py", is_code=True))
        else:
            counts = bool(root) and (rule == _ALL or (is_code and rule != _INSTALLED))
            counts = counts or (rule != _CODE and self._is_installed(root, real, is_code))
            counts = counts or (is_code and bool(root := self._linked_root(real)))
        is_inside = root != "/" and real.startswith(root)
        return Entry(kind, root[:-1], real.rstrip("/")) if counts and is_inside else None


def _library_folders(env: Environment) -> list[str]:
    local = f"{env.system_root}/usr/local"
    variables = "CUDA_PATH", "CUDA_HOME", "NVHPC_ROOT", *UNLISTED.variables
    toolkits = [path for name in variables for path in env.folders(name)]
    toolkits += [f"{local}/{name}" for name in ("cuda", *numbered(_names(local), "cuda-"))]
    toolkits.append(f"{env.system_root}/opt/cuda")
    prefixes = [env.prefix, env.base_prefix, *env.folders("CONDA_PREFIX")]
    code = [*toolkits, *env.folders("LD_LIBRARY_PATH", many=True), *default_folders(env)]
    return code + [f"{prefix}/{name}" for prefix in prefixes for name in ("lib", "targets", "nvvm")]


def _top_packages(imported: list[ModuleSpec]) -> list[str]:
    packages = (spec for spec in imported if spec.has_location and spec.submodule_search_locations)
    return [os.path.dirname(one.origin) for one in packages if one.origin and "." not in one.name]


def _names(folder: str) -> Set[str]:
    return probes.list_folder(folder, windows=False).names
