"""Where each kind of install keeps its files, and the walk that lists those folders."""

from __future__ import annotations

import os

from .. import _versions as versions
from .._catalog import COMPONENTS, CUDART
from .._flaws import UNREADABLE, is_kind
from .._jobs import each
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from .._catalog import Component
    from .._platforms import Platform
    from .._types import Source
    from . import Facts

    #: A file whose name fits: its row, path and source, and the toolkit or environment around it.
    Candidate = tuple[Component, str, Source, str | None]
    #: A folder to list, its node, and the wheel's home that it lies in as (rank, folder, pattern).
    _Step = tuple[str, "_Node", tuple[int, str, str]]
    #: Folder patterns by the kinds that they hold, most preferred first.
    Table = dict[str, str]

# In a pattern, "." is the install's own folder, {arch} and {multiarch} come from the platform,
# and "*" is a version number; the newest is tried first.
_HEADERS = "include include/cccl"
_TARGET_HEADERS = "targets/{arch}/include targets/{arch}/include/cccl"
_PREFIX_HEADERS = (
    "include/cuda include/cuda/cccl nvvm/include extras/CUPTI/include build/include "
    "include/{multiarch} include/libcudss/* include/nvshmem_* "
    "include/libcutensor/* include/libcusparseLt/* nvidia/mathdx/include "
    "nvidia/mathdx/*/include */include"
)
_LINUX_WHEEL = {
    "library static bitcode": "lib lib64 nvvm/lib64 nvvm/libdevice .",
    "header": f"{_HEADERS} nvvm/include",
    "binary": "bin",
}
_LINUX_PREFIX = {
    "library static bitcode": (
        "lib64 lib targets/{arch}/lib nvvm/lib64 extras/CUPTI/lib64 nvvm/libdevice build/lib "
        "lib/* lib/{multiarch} lib/{multiarch}/nvshmem/* lib/{multiarch}/libcutensor/* "
        "lib/{multiarch}/libcusparseLt/* lib/{multiarch}/libcudss/* "
        "lib/nvidia-cuda-toolkit/libdevice lib/cuda/nvvm/libdevice ."
    ),
    "header": f"{_HEADERS} {_TARGET_HEADERS} {_PREFIX_HEADERS} .",
    "binary": "bin lib/nvidia-cuda-toolkit/bin",
}
_WINDOWS_WHEEL = {
    "library": "bin/{arch} bin nvvm/bin/{arch} nvvm/bin .",
    "static bitcode": "lib/{arch} nvvm/libdevice",
    "header": f"{_HEADERS} nvvm/include",
    "binary": "bin bin/{arch}",
}
_WINDOWS_PREFIX = {
    "library": (
        "bin/{arch} bin bin/*/{arch} bin/* nvvm/bin/{arch} nvvm/bin extras/CUPTI/lib/{arch} "
        "extras/CUPTI/lib64 lib lib/* ."
    ),
    "static bitcode": "lib/{arch} lib nvvm/libdevice",
    "header": (
        f"{_HEADERS} include/targets/{{arch}}/cccl include/targets/{{arch}} include/* "
        f"{_PREFIX_HEADERS} ."
    ),
    "binary": "bin/{arch} bin compute-sanitizer",
}
_NSIGHT = (
    ". target-windows-x64 target/windows-desktop-win7-x64 target-windows-armv8 "
    "target/windows-desktop-win10-t23x-a64"
)
_SHARED_HOME = "nvidia/cu*"
#: Some builds of PyTorch bring their own CUDA, which another copy would displace.
_TORCH_HOME = "torch/lib"
_DEBIAN_TOOLKIT = ["lib", "nvidia-cuda-toolkit"]
_HOMES = dict.fromkeys(home for row in COMPONENTS.values() for home in row.package.homes)
#: Each layout's table on Linux and on Windows.
_TABLES: dict[str, tuple[Table, Table]] = {
    "site": ({"home": " ".join([_SHARED_HOME, *_HOMES, _TORCH_HOME])},) * 2,
    "wheel": (_LINUX_WHEEL, _WINDOWS_WHEEL),
    "prefix": (_LINUX_PREFIX, _WINDOWS_PREFIX),
    "conda": (
        _LINUX_PREFIX | {"header": f"{_TARGET_HEADERS} {_HEADERS} {_PREFIX_HEADERS}"},
        _WINDOWS_PREFIX,
    ),
    "flat": ({"library": "."},) * 2,
    "nsight": ({}, {"binary": _NSIGHT}),
}


class _Node:
    def __init__(self) -> None:
        self.pattern = ""
        self.rank_by_kind: dict[str, int] = {}
        self.named: dict[str, _Node] = {}
        self.numbered: dict[str, _Node] = {}


_trees: dict[object, _Node] = {}


def _tree(platform: Platform, layout: str, every_kind: bool) -> _Node:
    """The layout's patterns, merged so that each folder is visited once."""
    if (platform, layout, every_kind) in _trees:
        return _trees[platform, layout, every_kind]
    top = _Node()
    for kinds, patterns in _TABLES[layout][platform.windows].items():
        if not every_kind and "library" not in kinds and kinds != "home":
            continue
        spelled = (
            pattern.replace("{arch}", arch).replace("{multiarch}", platform.multiarch)
            for pattern in patterns.split()
            for arch in platform.arch_folders
        )
        for rank, pattern in enumerate(dict.fromkeys(spelled)):
            node = top
            for step in pattern.split("/") if pattern != "." else ():
                children = node.numbered if step[-1] == "*" else node.named
                name = step.rstrip("*")
                node = children.get(name) or children.setdefault(name, _Node())
            node.pattern = pattern
            node.rank_by_kind.update(dict.fromkeys(kinds.split(), rank))
    return _trees.setdefault((platform, layout, every_kind), top)


def child(folder: str, name: str) -> str:
    """os.path.join, at a fraction of its cost, for a name that may hold forward slashes."""
    return folder.rstrip(os.sep) + os.sep + name.replace("/", os.sep)


def numbered(names: Iterable[str], start: str) -> list[str]:
    """The names that are `start` and a version number, newest first."""
    low, high, cut = start + "0", start + ":", len(start)
    found = [(versions.parse(name[cut:]), name) for name in names if low <= name < high]
    return [name for version, name in sorted(found, reverse=True) if version] if found else []


class Contents:
    """The candidates of one install in order of preference, and the folders that were read."""

    #: Where it is a site-packages: that folder, and NVIDIA's wheels there by project.
    site = ""
    wheels: Mapping[str, Sequence[Any]] = {}
    #: Where it is this process: the libraries that no row knows, by SONAME.
    unlisted: Mapping[str, str] = {}

    def __init__(
        self,
        candidates: list[Candidate],
        folders: dict[str, probes.Listing] | None = None,
        source: Source = "system",
    ) -> None:
        self.candidates = candidates
        self.folders = folders or {}
        self.source = source


class _Walk:
    """Lists an install. No branch waits for another, since each folder may take a round trip."""

    def __init__(self, facts: Facts, layout: str, top: str, every_kind: bool) -> None:
        self._facts, self._every_kind = facts, every_kind
        #: A toolkit's lib64 and include are its `targets` again, unless they lack the runtime.
        self._spare: list[_Step] = []
        seen = self._walk((top, _tree(facts.platform, layout, every_kind), (0, "", "")))
        self.hits = _hits(seen)
        if self._spare and all(row is not CUDART for row, _ in self.hits):
            seen += self._walk(self._spare[0])
            self.hits = _hits(seen)
        self.folders = {step[0]: listing for step, listing in seen}

    def _walk(self, top: _Step) -> list[tuple[_Step, probes.Listing]]:
        """Shallow folders first."""
        return sorted(self._descend(top), key=lambda one: one[0][0].count(os.sep))

    def _descend(self, step: _Step) -> list[tuple[_Step, probes.Listing]]:
        folder, node, _ = step
        listing = self._facts.listing(folder)
        seen, below = [(step, listing)], self._below(step, listing)
        if "home" in node.rank_by_kind:
            wheel = _tree(self._facts.platform, "wheel", self._every_kind)
            inside = folder, wheel, (node.rank_by_kind["home"], folder, node.pattern)
            seen.append((inside, listing))
            below += self._below(inside, listing)
        for branch in each(self._descend, below) if below else ():
            seen += branch
        return seen

    def _below(self, step: _Step, listing: probes.Listing) -> list[_Step]:
        folder, node, home = step
        above, names = folder.rstrip(os.sep) + os.sep, listing.names
        if is_kind(listing.flaw, UNREADABLE):
            names = frozenset(node.named)  # A folder that cannot be listed may still be entered.
        elif (
            "targets" in node.named
            and {"targets", "lib64", "include"} <= names
            and "conda-meta" not in names
        ):
            names = names - {"targets"}
            self._spare.append((above + "targets", node.named["targets"], home))
        windows = self._facts.platform.windows
        spelling = {name.lower(): name for name in names} if windows and node.named else {}
        steps = []
        for name, branch in node.named.items():
            if name in names or (spelling and (name := spelling.get(name.lower(), ""))):
                steps.append((above + name, branch, home))
        for start, branch in node.numbered.items():
            steps += [(above + name, branch, home) for name in numbered(names, start)]
        return steps


def _hits(seen: list[tuple[_Step, probes.Listing]]) -> list[tuple[Component, str]]:
    """The files whose names fit the folder that they are in, most preferred first."""
    ranked = []
    places: dict[str, int] = {}
    for (folder, node, home), listing in seen:
        above, ranks = folder.rstrip(os.sep) + os.sep, node.rank_by_kind
        # Wheels carry private copies of each other's files, such as cuFFTMp's cufft.h.
        is_shared = home[2] in ("", _SHARED_HOME, _TORCH_HOME)
        place = places.setdefault(home[1], len(places))
        for row, name in listing.components:
            if row.kind in ranks and (is_shared or home[2] in row.package.homes):
                ranked.append(((home[0], place, ranks[row.kind]), row, above + name))
    ranked.sort(key=lambda hit: hit[0])
    return [(row, path) for _, row, path in ranked]


def contents(
    facts: Facts, every_kind: bool, layout: str, top: str, source: Source, prefix: str | None
) -> Contents:
    """What `top` holds, if it is laid out like `layout`. Without `every_kind`, only libraries."""
    walk = facts.derive(_Walk, layout, top, every_kind)
    return Contents([(row, path, source, prefix) for row, path in walk.hits], walk.folders, source)


def wheel_site(folder: str) -> tuple[str, int | None] | None:
    """For a wheel's folder: its site-packages, and the NN of any `cuNN` below."""
    steps = [*folder.split(os.sep), ""]
    for at in reversed(range(max(1, len(steps) - 7), len(steps) - 1)):
        if steps[at - 1] == "nvidia" and f"nvidia/{steps[at]}" in _HOMES:
            continue
        own_home = steps[at] in _HOMES or f"{steps[at]}/{steps[at + 1]}" in _HOMES
        if own_home or steps[at] == "nvidia":
            marked = numbered(steps[at + 1 : min(at + 3, len(steps) - 1)], "cu")
            if marked or own_home:
                major = versions.parse(marked[0][2:])[0] if marked else None
                return os.sep.join(steps[:at]) or os.sep, major
    return None


def prefix_around(folder: str) -> str:
    """The toolkit or environment that a folder of libraries or programs belongs to."""
    steps = folder.split(os.sep)
    if steps[-1].lower() in ("x64", "x86_64", "arm64"):
        steps.pop()
    if len(steps) > 3 and versions.parse(steps[-1]):
        # A folder per CUDA version: bin/12.8, lib/12 or lib/x86_64-linux-gnu/nvshmem/12.
        del steps[-2 if steps[-3].endswith("-linux-gnu") else -1 :]
    if steps[-1].endswith("-linux-gnu"):
        steps.pop()
    if steps[-1].lower() not in ("lib", "lib64", "bin"):
        return folder
    steps.pop()
    if steps[-2:-1] == ["targets"] or steps[-2:] in (["extras", "CUPTI"], _DEBIAN_TOOLKIT):
        del steps[-2:]
    elif steps[-1:] == ["nvvm"]:
        steps.pop()
    # /lib is /usr/lib on today's systems.
    return os.sep.join(steps) or "/usr"
