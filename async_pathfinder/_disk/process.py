"""The blocking reads that are about this process and its host, not about an install."""

from __future__ import annotations

import os
import sys

from .. import _filenames as filenames


def loaded_libraries() -> tuple[str, ...]:
    """The paths of the code in this process that could be a catalog library."""
    if sys.platform == "win32":
        from . import windows

        return windows.loaded_modules()
    return tuple(path for path in mapped_code() if _may_be_ours(path))


def _own_process(name: str) -> bytes:
    try:
        with open(f"/proc/self/{name}", "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, PermissionError):
        return b""


def mapped_code() -> tuple[str, ...]:
    rows = (line.split(None, 5) for line in _own_process("maps").split(b"\n") if b"xp " in line)
    paths = dict.fromkeys(os.fsdecode(row[5]) for row in rows if len(row) == 6)
    return tuple(path for path in paths if path[0] == "/")


def loader_path() -> tuple[str, ...]:
    """LD_LIBRARY_PATH as the process was started with, which is the one that the loader uses."""
    variables = b"\0" + _own_process("environ")
    value = variables.partition(b"\0LD_LIBRARY_PATH=")[2].partition(b"\0")[0]
    folders = os.fsdecode(value).replace(";", ":").split(":")
    return tuple(os.path.normpath(folder) for folder in folders if folder.startswith("/"))


def _may_be_ours(path: str) -> bool:
    # Only the SONAME can tell, but a file named like one is taken at its word and never opened.
    name = path.rpartition("/")[2]
    if (
        name.endswith((" (deleted)", ".abi3.so"))
        or name.startswith("python")
        or ".cpython-" in name
    ):
        return False
    stem, numbers = filenames.split_library(name, windows=False) or ("", ())
    return not numbers or stem.startswith(filenames.LINUX_PREFIXES)


def nsight_folder(product: str) -> str | None:
    """Where the registry says that Nsight `product` is installed."""
    if sys.platform == "win32":
        from . import windows

        return windows.nsight_folder(product)
    return None
