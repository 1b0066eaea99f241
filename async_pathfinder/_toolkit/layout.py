"""Lays the chosen files out as a toolkit: which link leads where. It only reads."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .._catalog import CUDART, DRIVER, LIBCUDA
from .._choose import compiler
from .._disk import binding, probes
from .._disk.layouts import child, prefix_around, wheel_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._disk import Facts
    from .._disk.copies import Copy
    from .._disk.order import SearchOrder

DRIVER_STUB = "lib/stubs/libcuda.so"
# In a folder that is shared with the system or another release, only these names count. One that
# ends in * stands for all that start so.
_TOOLS = "nvcc* cudafe++* cicc* crt __nvcc* cu++filt*"
_KIN = {
    ("header", "cudart"): (
        "cuda* cuComplex.h cooperative_groups* crt nv nvfunctional mma.h builtin_types.h sm_* "
        "channel_descriptor.h common_functions.h device_* driver_* host_config.h host_defines.h "
        "library_types.h math_constants.h math_functions.h surface_* texture_* vector_*"
    ),
    ("header", "cccl"): "cub thrust cuda nv",
    ("header", "crt"): "crt",
    ("header", "cute"): "cute",
    ("header", "cupti"): "cupti* generated_* nvperf_*",
    ("library", "cudart"): "libculibos* libnvptxcompiler* libnvToolsExt* libcufilt*",
    ("library", "cupti"): "libnvperf_* libcheckpoint* libpcsamplingutil*",
    ("library", "nvshmem_host"): "libnvshmem* nvshmem_*",
    ("library", "nvimgcodec"): "extensions",
}
#: How the names start of all the libraries in NVIDIA's own installs.
_NVIDIAS = (
    *filenames.LINUX_PREFIXES,
    *("libnv", "libOpenCL", "libaccinj", "libcheckpoint", "libpcsamplingutil", "libmetis"),
)


def _is_shared(facts: Facts, prefix: str) -> bool:
    """Whether other software is installed there too."""
    if wheel_site(prefix + os.sep):
        return False
    if (
        prefix.endswith(("/usr", "/usr/local", "\\Library"))
        or "conda-meta" in facts.listing(prefix).names
    ):
        return True
    names = (name for lib in ("lib", "lib64") for name in facts.listing(child(prefix, lib)).names)
    return any(n.startswith("lib") and ".so" in n and not n.startswith(_NVIDIAS) for n in names)


def _sorted_names(facts: Facts, folder: str) -> list[str]:
    return sorted(facts.listing(folder).names - {"__pycache__", "__init__.py"})


class Layout:
    """`links` has the target for each path in the tree. The first to claim a path keeps it."""

    def __init__(
        self, facts: Facts, order: SearchOrder, copies: list[Copy], runtimes: list[Copy]
    ) -> None:
        """Where there is no driver, `runtimes` lend their toolkits' link stubs."""
        self._facts = facts
        self._order = order
        self._windows = facts.platform.windows
        self._shared = "bin" if self._windows else "lib"
        self._static = f"lib/{facts.platform.arch_folders[0]}" if self._windows else "lib"
        self.links: dict[str, str] = {}
        #: The folders of which everything is in the tree.
        self._emptied: set[str] = set()
        chosen = {copy.component: copy for copy in reversed(copies)}
        ours = [c for c in copies if c.component.package.role != DRIVER or c.source == "override"]
        # The compiler's pieces come first, so that nothing of another release takes their place.
        ours.sort(key=lambda copy: copy.component not in compiler.PIECES)
        for copy in ours:
            self._place(copy)
        libraries = [copy for copy in ours if copy.component.kind == "library"]
        for copy in libraries:
            self._add_kin(copy)
        self._add_headers([copy for copy in ours if copy.component.kind == "header"])
        if not self._windows:
            self._add_neighbours([copy.file for copy in libraries])
            self._finish_for_the_linker(chosen, runtimes)

    def _names(self, folder: str) -> list[str]:
        return self._facts.derive(_sorted_names, folder)

    def _add(self, path: str, target: str) -> None:
        self.links.setdefault(path, target)

    def _add_all(self, path: str, folder: str, patterns: str = "*") -> None:
        words = patterns.split()
        starts = tuple(word[:-1] for word in words if word.endswith("*"))
        for name in self._names(folder):
            if name.startswith(starts) or name in words:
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

    def _add_headers(self, copies: list[Copy]) -> None:
        """Each library's own headers first: a toolkit may hold those of another release of it."""
        runtime = next((copy.path for copy in copies if copy.component is compiler.HEADERS), "")
        for copy in sorted(copies, key=lambda copy: copy.path == runtime):
            row = copy.component
            if os.path.basename(copy.path) == "cccl":
                self._add("include/cccl", copy.path)
                continue
            own = (
                f"{row.name}* {row.name.lower()}* {row.linux.partition('/')[0].partition('.')[0]}*"
            )
            self._add_all("include", copy.path, _KIN.get(("header", row.name), own))
        for folder in dict.fromkeys(filter(None, [runtime, *(copy.path for copy in copies)])):
            is_other_release = folder != runtime and "cuda_runtime.h" in self._names(folder)
            prefix = folder.rpartition(f"{os.sep}include")[0] or folder
            if not (is_other_release or folder.endswith("cccl") or _is_shared(self._facts, prefix)):
                self._add_all("include", folder)

    def _add_neighbours(self, files: list[probes.File]) -> None:
        """Through a link, $ORIGIN is the tree. So it needs what only those folders have."""
        for file in files:
            for name in file.needed:
                folders = (
                    one for one in file.search_path if name in self._facts.listing(one).names
                )
                if f"lib/{name}" in self.links or not (folder := next(folders, None)):
                    continue
                elsewhere = binding.predict(self._facts, self._order, probes.File(""), name, ())
                if not elsewhere or elsewhere[1] == "RPATH":
                    files.append(self._facts.library(child(folder, name)))
                    self._add(f"lib/{name}", files[-1].path)

    def _add_kin(self, copy: Copy) -> None:
        """Its parts, plugins and archives; and in a wheel's folder, whatever else is there."""
        row, folder = copy.component, os.path.dirname(copy.path)
        stem = row.windows if self._windows else row.linux
        kin = _KIN.get(("library", row.name), "").replace("*", "").split()
        starts = f"{stem}_", f"{stem}-", *kin
        is_wheel = wheel_site(folder) and "include" not in self._names(folder)
        for name in () if folder in self._emptied else self._names(folder):
            is_other = not filenames.identify_library(name, self._windows) and (
                "." in name or name in kin
            )
            if is_other and (is_wheel or name.startswith(starts)) and not name.endswith(".exe"):
                self._add(f"{self._shared}/{name}", child(folder, name))
        self._emptied.update([folder] if is_wheel else [])
        if self._windows:
            imports = child(prefix_around(folder), self._static)
            self._add_all(self._static, imports, "*" if is_wheel else f"{stem}* cuda.lib")

    def _finish_for_the_linker(self, chosen: dict[Component, Copy], runtimes: list[Copy]) -> None:
        """Wheels have no libNAME.so, which is what -lNAME looks for."""
        for path, target in list(self.links.items()):
            if path.startswith("lib/") and ".so." in path:
                self._add(path.partition(".so.")[0] + ".so", target)
        self.links["lib64"] = "lib"
        runtime, driver = chosen.get(CUDART), chosen.get(LIBCUDA)
        # Not in `lib` itself, which is on the loader's path: every call to a stub fails.
        for one in filter(None, (runtime, *runtimes)):
            for folder in one.file.folders:
                self._add_all("lib/stubs", child(folder, "stubs"), "libcuda.so libnvidia-ml.so")
        if driver:
            self._add(DRIVER_STUB, driver.path)


def complete_toolkit(facts: Facts, copies: list[Copy]) -> str | None:
    """The one toolkit that holds all of `copies`, if it is laid out as builds expect."""
    chosen = {copy.component: copy for copy in copies}
    if not chosen.keys() >= {compiler.NVCC, compiler.HEADERS, CUDART}:
        return None
    top = prefix_around(os.path.dirname(chosen[compiler.NVCC].path))
    if wheel_site(top + os.sep) or _is_shared(facts, top):
        return None
    real = facts.get(probes.real_path, top) + os.sep
    needed = (
        c for c in copies if c.component.package.role != DRIVER and c.component.kind != "binary"
    )
    is_inside = (
        facts.get(probes.real_path, c.path).startswith(real) or c.path.startswith(top + os.sep)
        for c in needed
    )
    return top if "include" in facts.listing(top).names and all(is_inside) else None
