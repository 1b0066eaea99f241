"""The environment variables that lead builds and programs to a toolkit."""

from __future__ import annotations

import json
import os

from .._disk.environment import setting
from .._errors import ToolkitError
from . import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_HOMES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
#: What we have changed, as JSON, so that a later call can start from the user's own values.
_UNDO = "ASYNC_PATHFINDER_UNDO"
MAJOR = "ASYNC_PATHFINDER_CUDA"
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
        self.notes: list[str] = []


def _spelled(name: str) -> str:
    return name.upper() if os.name == "nt" else name


def _xla_flag(home: str) -> str:
    return _XLA + (f'"{home}"' if any(char.isspace() for char in home) else home)


def _separator(name: str) -> str:
    return " " if name == "XLA_FLAGS" else os.pathsep


def own(variables: dict[str, str]) -> dict[str, str]:
    """`variables` without what we have put into them. Later changes of the user's stay."""
    result = dict(variables)
    try:
        undo = json.loads(result.pop(_UNDO, "null")) or {"set": {}, "added": {}}
        for name, (theirs, value) in undo["set"].items():
            if result.get(name) == value:
                result[name] = str(theirs)
        for name, entries in undo["added"].items():
            gap = _separator(name)
            text = gap + result.get(name, "") + gap
            for entry in entries:
                text = text.replace(gap + entry + gap, gap, 1)
            result[name] = text[1:-1]
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ValueError(f"{_UNDO} is not as we have set it. Unset it") from None
    # A search that saw one of our trees would make another tree of its links.
    for name in map(_spelled, _HOMES):
        if (path := setting(result.get(name))) and tree.is_ours(path):
            result[name] = ""
    return {name: value for name, value in result.items() if value or variables.get(name) == ""}


def ours(home: Home, theirs: dict[str, str], major: int | None) -> dict[str, str]:
    """The variables to set on top of `theirs`. `major` is one that the caller has asked for."""
    if os.pathsep in home.path:
        raise ToolkitError(
            f"{home.path} cannot go on a search path, since its name holds {os.pathsep!r}.",
            "Set ASYNC_PATHFINDER_CACHE_DIR to another folder.",
        )
    values = dict.fromkeys(map(_spelled, _HOMES), home.path)
    if home.nvcc and not theirs.get("CUDACXX"):
        values["CUDACXX"] = home.nvcc
    if major:
        values[MAJOR] = str(major)
    changed = {name: [theirs.get(name, ""), value] for name, value in values.items()}
    added: dict[str, list[str]] = {}

    def extend(name: str, front: list[str], back: Iterable[str] = ()) -> None:
        entries = theirs[name].split(_separator(name)) if theirs.get(name) else []
        rest = [entry for entry in entries if entry not in front]
        whole = [*front, *rest, *(one for one in back if one not in entries)]
        values[name] = _separator(name).join(whole)
        added[name] = [entry for entry in whole if entry not in entries]

    tools = os.path.join(home.path, "bin")
    if os.name == "nt":
        extend("PATH", list(dict.fromkeys([tools, *home.front])), home.back)
    else:
        extend("PATH", [tools], () if theirs.get("PATH") else os.defpath.split(os.pathsep))
        extend("LD_LIBRARY_PATH", home.front, home.back)
    extend("CMAKE_PREFIX_PATH", [home.path])
    if home.has_libdevice and _XLA not in theirs.get("XLA_FLAGS", ""):
        extend("XLA_FLAGS", [], [_xla_flag(home.path)])
    return values | {_UNDO: json.dumps({"set": changed, "added": added})}
