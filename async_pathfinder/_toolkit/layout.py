"""Lays the chosen files out as a toolkit: which link leads where. It only reads."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .._catalog import CUDART, DRIVER, LIBCUDA
from .._choose import compiler
from .._disk import probes
from .._disk.layouts import child, prefix_around, wheel_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._disk.copies import Copy
    from .._disk.facts import Facts

# In a folder that is shared with the system or another release, only these starts of names count.
_TOOLS = ("nvcc", "cudafe++", "cicc", "crt", "__nvcc", "cu++filt")
_RUNTIME_HEADERS = (
    *("cuda", "cuComplex", "cooperative_groups", "crt", "nv", "mma.h", "builtin_types", "sm_"),
    *("channel_descriptor", "common_functions", "device_", "driver_", "host_", "library_types"),
    *("math_constants", "math_functions", "surface_", "texture_", "vector_", "fatbinary"),
)
_KIN = {
    ("header", "cudart"): _RUNTIME_HEADERS,
    ("header", "cccl"): ("cub", "thrust", "cuda", "nv"),
    ("header", "cupti"): ("cupti", "generated_", "nvperf_"),
    ("library", "cudart"): ("libculibos", "libnvptxcompiler", "libnvToolsExt", "libcufilt"),
    ("library", "cupti"): ("libnvperf_", "libcheckpoint", "libpcsamplingutil"),
    ("library", "nvshmem_host"): ("libnvshmem", "nvshmem_"),
}


class Layout:
    """`links` has the target for each path in the tree. The first to claim a path keeps it."""

    def __init__(self, facts: Facts, copies: list[Copy]) -> None:
        self._facts = facts
        self._windows = facts.platform.windows
        self._shared = "bin" if self._windows else "lib"
        self._static = f"lib/{facts.platform.arch_folders[0]}" if self._windows else "lib"
        self.links: dict[str, str] = {}
        self._merged: set[str] = set()
        chosen = {copy.component: copy for copy in reversed(copies)}
        ours = [c for c in copies if c.component.package.role != DRIVER or c.source == "override"]
        # The compiler's pieces come first, so that nothing of another release takes their place.
        ours.sort(key=lambda copy: copy.component not in compiler.PIECES)
        for copy in ours:
            self._place(copy)
        runtime_headers = chosen[compiler.HEADERS].path if compiler.HEADERS in chosen else ""
        for copy in sorted(ours, key=lambda copy: copy.component is not compiler.HEADERS):
            if copy.component.kind == "header":
                self._add_headers(copy, runtime_headers)
            elif copy.component.kind == "library":
                self._add_kin(copy)
        if not self._windows:
            self._finish_for_the_linker(chosen)

    def _names(self, folder: str) -> list[str]:
        return sorted(self._facts.listing(folder).names - {"__pycache__", "__init__.py"})

    def _is_shared(self, folder: str) -> bool:
        prefix = prefix_around(folder.partition(f"{os.sep}include")[0])
        if wheel_site(folder) or f"{os.sep}targets{os.sep}" in folder:
            return False
        is_conda = "conda-meta" in self._facts.listing(prefix.removesuffix("\\Library")).names
        return is_conda or prefix.endswith(("/usr", "/usr/local", "/.local"))

    def _add(self, path: str, target: str) -> None:
        """Two folders that claim one path are merged."""
        if path not in self.links and path not in self._merged:
            self.links[path] = target
        elif self.links.get(path) != target and self._is_folder(target):
            if path in self.links:
                if not self._is_folder(self.links[path]):
                    return
                self._merged.add(path)
                self._add_all(path, self.links.pop(path))
            self._add_all(path, target)

    def _is_folder(self, path: str) -> bool:
        return not path.endswith(".h") and not self._facts.listing(path).flaw

    def _add_all(self, path: str, folder: str, starts: tuple[str, ...] = ("",)) -> None:
        for name in self._names(folder):
            if name.startswith(starts):
                self._add(f"{path}/{name}", child(folder, name))

    def _place(self, copy: Copy) -> None:
        row, (folder, name) = copy.component, os.path.split(copy.path)
        if row.kind == "library":
            for alias in (name, copy.file.soname):
                self._add(f"{self._shared}/{os.path.basename(alias)}", copy.path)
        elif row is compiler.NVVM:
            above = os.path.dirname(folder)
            is_whole = os.path.basename(above) == "nvvm"
            self._add(*(("nvvm", above) if is_whole else ("nvvm/libdevice", folder)))
        elif row.kind in ("static", "bitcode"):
            self._add(f"{self._static}/{name}", copy.path)
        elif row is compiler.NVCC:
            # nvcc reads the nvcc.profile beside the link, and takes the tree for its toolkit.
            with_profile = (f for f in copy.file.folders if "nvcc.profile" in self._names(f))
            folder = next(with_profile, folder)
            self._add_all("bin", folder, _TOOLS)
            self._add(f"bin/{name}", copy.path)
        elif row.kind == "binary":
            self._add(f"bin/{name}", copy.path)

    def _add_headers(self, copy: Copy, runtime_headers: str) -> None:
        row, folder = copy.component, copy.path
        if os.path.basename(folder) == "cccl":
            self._add("include/cccl", folder)
            return
        is_other_release = folder != runtime_headers and "cuda_runtime.h" in self._names(folder)
        if not is_other_release and not self._is_shared(folder):
            self._add_all("include", folder)
            return
        own = row.name, row.name.lower(), row.linux.partition("/")[0].partition(".")[0]
        self._add_all("include", folder, _KIN.get(("header", row.name), own))

    def _add_kin(self, copy: Copy) -> None:
        """Its parts, plugins and archives; and in a wheel's folder, whatever else is there."""
        row, folder = copy.component, os.path.dirname(copy.path)
        stem = row.windows if self._windows else row.linux
        starts = (f"{stem}_", f"{stem}-", *_KIN.get(("library", row.name), ()))
        is_wheel = wheel_site(folder) and "include" not in self._names(folder)
        for name in self._names(folder):
            is_other = not filenames.identify_library(name, self._windows) and "." in name
            if is_other and (is_wheel or name.startswith(starts)) and not name.endswith(".exe"):
                self._add(f"{self._shared}/{name}", child(folder, name))
        if self._windows:
            imports = child(prefix_around(folder), self._static)
            self._add_all(self._static, imports, ("",) if is_wheel else (stem, "cuda.lib"))

    def _finish_for_the_linker(self, chosen: dict[Component, Copy]) -> None:
        """Wheels have no libNAME.so, which is what -lNAME looks for."""
        for path, target in list(self.links.items()):
            if path.startswith("lib/") and ".so." in path:
                self._add(path.partition(".so.")[0] + ".so", target)
        self.links["lib64"] = "lib"
        runtime, driver = chosen.get(CUDART), chosen.get(LIBCUDA)
        # Not in `lib` itself, which is on the loader's path: every call to a stub fails.
        for folder in runtime.file.folders if runtime else ():
            self._add_all("lib/stubs", child(folder, "stubs"), ("libcuda.so", "libnvidia-ml.so"))
        if driver:
            self._add("lib/stubs/libcuda.so", driver.path)


def complete_toolkit(facts: Facts, copies: list[Copy]) -> str | None:
    """The one toolkit that holds all of `copies`, if it is laid out as builds expect."""
    chosen = {copy.component: copy for copy in copies}
    if not chosen.keys() >= {compiler.NVCC, compiler.HEADERS, CUDART}:
        return None
    top = prefix_around(os.path.dirname(chosen[compiler.NVCC].path))
    names = facts.listing(top).names
    if "conda-meta" in names or top.endswith(("/usr", "/usr/local", "Library")) or wheel_site(top):
        return None
    real = facts.get(probes.real_path, top) + os.sep
    needed = (
        c for c in copies if c.component.package.role != DRIVER and c.component.kind != "binary"
    )
    is_inside = (
        facts.get(probes.real_path, c.path).startswith(real) or c.path.startswith(top + os.sep)
        for c in needed
    )
    return top if "include" in names and all(is_inside) else None
