"""The environment variables that lead builds and programs to a toolkit."""

from __future__ import annotations

import os

from .._disk.environment import setting
from .._errors import ToolkitError
from . import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_HOMES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
_LISTS = ("PATH", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH")
#: Before a home's name: where the user's own value is kept, so that a later search sees it again.
_KEPT = "ASYNC_PATHFINDER_OWN_"
_XLA = "--xla_gpu_cuda_data_dir="


class Home:
    """`front` and `back` are the folders for the loader's path; `nvcc` is empty if it has none."""

    def __init__(
        self, path: str, nvcc: str, has_libdevice: bool, front: list[str], back: list[str]
    ) -> None:
        self.path = path
        self.nvcc = nvcc
        self.has_libdevice = has_libdevice
        self.front = front
        self.back = back
        self.is_tree = tree.is_ours(path)
        self.notes: list[str] = []


def _spelled(name: str) -> str:
    return name.upper() if os.name == "nt" else name


def _xla_flag(home: str) -> str:
    return _XLA + (f'"{home}"' if any(char.isspace() for char in home) else home)


def without_trees(variables: dict[str, str], others: Iterable[str] = ()) -> dict[str, str]:
    """`variables` as they were before any tree of ours was put into them.

    A search that saw the tree would find our own links, and make another tree of those.
    """
    homes = (setting(variables.get(_spelled(name))) for name in _HOMES)
    trees = {os.path.normpath(path) for path in (*homes, *others) if path and tree.is_ours(path)}
    inside, result = tuple(path + os.sep for path in trees), dict(variables)

    def is_ours(path: str) -> bool:
        return (os.path.normpath(setting(path)) + os.sep).startswith(inside)

    for name in map(_spelled, (*_HOMES, "CUDACXX")):
        kept = result.pop(_KEPT + name, None)
        if is_ours(result.get(name, "")):
            del result[name]
            result |= {name: kept} if kept else {}
    for name in _LISTS:
        if any(map(is_ours, entries := result.get(name, "").split(os.pathsep))):
            result[name] = os.pathsep.join(entry for entry in entries if not is_ours(entry))
    for flag in map(_xla_flag, trees):
        if flag in result.get("XLA_FLAGS", ""):
            result["XLA_FLAGS"] = result["XLA_FLAGS"].replace(flag, "").strip()
    return {name: value for name, value in result.items() if value or not variables.get(name)}


def ours(home: Home, own: dict[str, str]) -> dict[str, str]:
    """The variables to set on top of the user's `own`."""
    if os.pathsep in home.path:
        raise ToolkitError(
            f"{home.path} cannot go on a search path, since its name holds {os.pathsep!r}.",
            "Set ASYNC_PATHFINDER_CACHE_DIR to another folder.",
        )
    values = dict.fromkeys(map(_spelled, _HOMES), home.path)
    if home.is_tree:
        values |= {_KEPT + name: own[name] for name in values if own.get(name)}

    def extend(name: str, front: list[str], back: Iterable[str] = ()) -> None:
        theirs = own[name].split(os.pathsep) if own.get(name) else []
        entries = [*front, *(entry for entry in theirs if entry not in front)]
        values[name] = os.pathsep.join([*entries, *(one for one in back if one not in entries)])

    tools = os.path.join(home.path, "bin")
    if os.name == "nt":
        extend("PATH", list(dict.fromkeys([tools, *home.front])), home.back)
    else:
        extend("PATH", [tools], () if own.get("PATH") else os.defpath.split(os.pathsep))
        extend("LD_LIBRARY_PATH", home.front, home.back)
    extend("CMAKE_PREFIX_PATH", [home.path])
    if home.nvcc:
        values["CUDACXX"] = own.get("CUDACXX") or home.nvcc
    if home.has_libdevice:
        flags = own.get("XLA_FLAGS", "").strip()
        values["XLA_FLAGS"] = flags if _XLA in flags else f"{flags} {_xla_flag(home.path)}".strip()
    return values
