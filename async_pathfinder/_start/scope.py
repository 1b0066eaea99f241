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
    from .._disk.order import SearchOrder


class Scope:
    """Below a folder of installed packages, any file counts. Below other roots, only code does."""

    def __init__(self, order: SearchOrder) -> None:
        env = order.env
        self._real: dict[str, str] = {}
        script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
        own = {self._real_folder(one) for one in (env.working_folder, os.path.dirname(script))}
        toolkits = [
            *(
                path
                for name in ("CUDA_PATH", "CUDA_HOME", "NVHPC_ROOT")
                for path in env.folders(name)
            ),
            *(path for name in UNLISTED.variables for path in env.folders(name)),
            *(env.system_root + path for path in ("/usr/local/cuda", "/opt/cuda")),
            *(
                f"{local}/{name}"
                for local in [f"{env.system_root}/usr/local"]
                for name in numbered(_names(local), "cuda-")
            ),
        ]
        loader = [*env.folders("LD_LIBRARY_PATH", many=True), *order.default_folders]
        prefixes = [env.prefix, env.base_prefix, *env.folders("CONDA_PREFIX")]
        code = [
            *loader,
            *toolkits,
            *(f"{p}/{name}" for p in prefixes for name in ("lib", "targets", "nvvm")),
        ]
        #: For each root, whether any file below it counts.
        roots = dict.fromkeys(map(self._real_folder, code), False)
        roots |= {self._real_folder(f"{path}/include"): True for path in toolkits}
        for site in map(self._real_folder, env.sites):
            is_installed = site.endswith("-packages") or any(
                n.endswith(".dist-info") for n in _names(site)
            )
            if is_installed or site not in own:
                roots[site] = is_installed and site not in own
        roots[self._real_folder(os.path.dirname(os.__file__))] = True
        roots.pop("/", None)
        # The innermost root comes first.
        self._roots = sorted(
            ((f"{root}/", is_open) for root, is_open in roots.items()), reverse=True
        )

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder) if "\0" not in folder else ""
        return self._real[folder]

    def entry(self, kind: int, path: str, *, is_code: bool) -> Entry | None:
        """None if `path` may not be recorded."""
        folder, _, name = (path, "", "") if kind == FOLDER else path.rpartition("/")
        real = f"{self._real_folder(folder)}/{name}"
        for root, is_open in self._roots:
            if real.startswith(root) and name not in (".", "..") and len(real) < 4096:
                return Entry(kind, root[:-1], real.rstrip("/")) if is_open or is_code else None
        return None


def _names(folder: str) -> frozenset[str]:
    return frozenset(probes.list_folder(folder, windows=False).names)
