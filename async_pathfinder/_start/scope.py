"""What a profile may hold: the Python environment and CUDA, and never the user's data."""

from __future__ import annotations

import os
import sys

from .._catalog import UNLISTED
from .._disk import probes
from .._disk.layouts import numbered
from .._formats.start_profiles import FOLDER, Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Set

    from .._disk.order import SearchOrder

#: What counts below a root: any file; only code; or only what pip has installed there.
_ALL, _CODE, _INSTALLED, _CODE_OR_INSTALLED = range(4)


class Scope:
    def __init__(self, order: SearchOrder, working_folders: set[str], known: list[Entry]) -> None:
        env = order.env
        self._real: dict[str, str] = {}
        #: What an earlier start has recorded needs no second look.
        self._known = {entry.path: entry.root for entry in known}
        self._installed: dict[str, set[str]] = {}
        local = f"{env.system_root}/usr/local"
        variables = "CUDA_PATH", "CUDA_HOME", "NVHPC_ROOT", *UNLISTED.variables
        toolkits = [path for name in variables for path in env.folders(name)]
        toolkits += [f"{local}/{name}" for name in ("cuda", *numbered(_names(local), "cuda-"))]
        toolkits.append(f"{env.system_root}/opt/cuda")
        prefixes = [env.prefix, env.base_prefix, *env.folders("CONDA_PREFIX")]
        code = [*toolkits, *env.folders("LD_LIBRARY_PATH", many=True), *order.default_folders]
        code += [f"{prefix}/{name}" for prefix in prefixes for name in ("lib", "targets", "nvvm")]
        roots = dict.fromkeys(map(self._real_folder, code), _CODE)
        script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
        own = set(map(self._real_folder, (*working_folders, os.path.dirname(script))))
        for site in map(self._real_folder, env.sites):
            mixed = _INSTALLED if site in own else _CODE_OR_INSTALLED
            roots[site] = _ALL if site.endswith("-packages") else mixed
        roots[self._real_folder(os.path.dirname(os.__file__))] = _ALL
        roots.pop("/", None)
        # The innermost root comes first.
        self._roots = sorted(((f"{root}/", rule) for root, rule in roots.items()), reverse=True)

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder) if "\0" not in folder else ""
        return self._real[folder]

    def _is_installed(self, root: str, path: str) -> bool:
        """`pip install --target` may share a folder with the user's own files."""
        top = path[len(root) :].partition("/")[0].partition(".")[0]
        if root not in self._installed:
            from .._disk.package_files import top_names

            folders = [name for name in _names(root) if name.endswith(".dist-info")]
            tops = {name.partition("-")[0] for name in folders}
            self._installed[root] = tops.union(*(top_names(root + name) for name in folders)) - {""}
        return top in self._installed[root]

    def entry(self, kind: int, path: str, *, is_code: bool) -> Entry | None:
        """None if `path` may not be recorded."""
        if path in self._known:
            return Entry(kind, self._known[path], path)
        folder, _, name = (path, "", "") if kind == FOLDER else path.rpartition("/")
        real = f"{self._real_folder(folder)}/{name}"
        root, rule = next((one for one in self._roots if real.startswith(one[0])), ("", _CODE))
        if not root or name in (".", "..") or len(real) >= 4096:
            return None
        counts = rule == _ALL or (is_code and rule != _INSTALLED)
        if counts or (rule != _CODE and self._is_installed(root, real)):
            return Entry(kind, root[:-1], real.rstrip("/"))
        return None


def _names(folder: str) -> Set[str]:
    return probes.list_folder(folder, windows=False).names
