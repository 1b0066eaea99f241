"""The blocking reads that are about this process and its host, not about an install."""

from __future__ import annotations

import os
import sys

from .. import _filenames as filenames
from .._threads import own_file

#: How the kernel marks a mapped file that has been removed or replaced.
DELETED = " (deleted)"
#: LD_LIBRARY_PATH as it was when this package was imported.
_EARLY_LOADER_PATH = os.environ.get("LD_LIBRARY_PATH", "")


def mapped_code() -> tuple[str, ...]:
    """The paths of the code in this process."""
    if sys.platform == "win32":
        from . import windows

        return windows.loaded_modules()
    rows = (line.split(None, 5) for line in own_file("maps").split(b"\n") if b"xp " in line)
    paths = dict.fromkeys(row[5] for row in rows if len(row) == 6)
    return tuple(os.fsdecode(path) for path in paths if path.startswith(b"/"))


def possibly_ours(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `mapped_code` that could be a catalog library."""
    return paths if sys.platform == "win32" else tuple(filter(_may_be_ours, paths))


def loader_path() -> tuple[str, ...]:
    """LD_LIBRARY_PATH as the process was started with, which is the one that the loader uses."""
    block = own_file("environ")
    # setproctitle overwrites the block, and a process that has dropped its user cannot read it.
    is_whole = block.endswith(b"\0") and all(b"=" in one for one in block[:-1].split(b"\0"))
    started_with = (b"\0" + block).partition(b"\0LD_LIBRARY_PATH=")[2].partition(b"\0")[0]
    value = os.fsdecode(started_with) if is_whole else _EARLY_LOADER_PATH
    folders = value.replace(";", ":").split(":")
    return tuple(os.path.normpath(folder) for folder in folders if folder.startswith("/"))


def _may_be_ours(path: str) -> bool:
    # Only the SONAME can tell, but a file named like one is taken at its word and never opened.
    name = path.rpartition("/")[2]
    if name.endswith((DELETED, ".abi3.so")) or name.startswith("python") or ".cpython-" in name:
        return False
    stem, numbers = filenames.split_library(name, windows=False) or ("", ())
    return not numbers or stem.startswith(filenames.LINUX_PREFIXES)


def nsight_folder(product: str) -> str | None:
    """Where the registry says that Nsight `product` is installed."""
    if sys.platform == "win32":
        from . import windows

        return windows.nsight_folder(product)
    return None
