"""Everything about this process that steers a search, captured as one value."""

from __future__ import annotations

import os
import site
import sys

from .._platforms import PLATFORMS, Platform, host_name
from .._record import Record

#: Where the system's fixed places (/usr/local/cuda, /etc/ld.so.cache, ...) hang.
SYSTEM_ROOT = ""

#: What each relative path meant when it was first read, so that a later chdir changes nothing.
anchored: dict[str, str] = {}


def setting(value: str | None) -> str:
    """A variable's value without the blanks, line ends and quotes that env files leave on it."""
    value = (value or "").strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1].strip()
    return value


class Environment(Record):
    platform: Platform
    variables: dict[str, str]
    #: Absolute folders that may hold wheels, in order.
    sites: tuple[str, ...] = ()
    prefix: str = ""
    base_prefix: str = ""
    #: The folder of a frozen application.
    bundle: str = ""
    working_folder: str = ""
    home: str = ""
    system_root: str = ""

    def absolute(self, path: str) -> str:
        if path[:2] in ("~", "~/", "~\\") and self.home:
            path = self.home + path[1:]
        if not os.path.isabs(path):
            path = anchored.setdefault(path, os.path.join(self.working_folder, path))
        # Only the disk can tell where ".." leads after a link.
        return (
            path if f"{os.sep}.." in path and not self.platform.windows else os.path.normpath(path)
        )

    def path(self, variable: str) -> str:
        """The absolute path in `variable`; empty if it is unset."""
        value = setting(self.variables.get(variable))
        return self.absolute(value) if value else ""

    def cache_folder(self) -> str:
        """Ours; empty where the user has no home."""
        base = self.variables.get("LOCALAPPDATA" if self.platform.windows else "XDG_CACHE_HOME", "")
        base = base if os.path.isabs(base) else self.home and os.path.join(self.home, ".cache")
        return self.path("ASYNC_PATHFINDER_CACHE_DIR") or (
            base and os.path.join(base, "async-pathfinder")
        )

    def folders(self, variable: str, *, many: bool = False, relative: bool = True) -> list[str]:
        """The search roots in `variable`. The working folder counts only by its absolute path."""
        value = self.variables.get(variable, "")
        if many and self.platform.windows:
            entries = value.split(";")
        elif many:
            entries = setting(value).replace(";", ":").split(":")
        else:
            # People append to CUDA_HOME as to a path list. A folder's name may hold a colon too.
            separator = ";" if self.platform.windows else ":"
            entries = setting(value).split(separator)
            if not all(os.path.isabs(one) or one[:1] in "~" for one in map(setting, entries)):
                entries = [value]
        folders = (
            self.absolute(entry)
            for entry in map(setting, entries)
            if os.path.isabs(entry)
            or (entry and relative and self.absolute(entry) != self.absolute("."))
        )
        return list(dict.fromkeys(folders))


def capture(variables: dict[str, str] | None = None) -> Environment:
    entries = [*sys.path, *site.getsitepackages()]
    if site.ENABLE_USER_SITE:
        # A virtual environment outranks the user's folder, which outranks the system's.
        in_venv = sys.prefix != sys.base_prefix
        entries.insert(len(sys.path) + in_venv, site.getusersitepackages())
    paths = (os.fspath(entry) for entry in entries if isinstance(entry, str | os.PathLike))
    sites = (os.path.normpath(path) for path in paths if os.path.isabs(path) and "\0" not in path)
    try:
        working_folder = os.getcwd()
    except OSError:  # It was deleted.
        working_folder = os.devnull
    variables = os.environ.copy() if variables is None else variables
    frozen = getattr(sys, "frozen", False)
    # No wheel lives in the standard library's own folders.
    standard = "" if frozen else os.path.dirname(getattr(os, "__file__", ""))
    skipped = {standard, os.path.join(standard, "lib-dynload")}
    return Environment(
        PLATFORMS[host_name()],
        variables,
        tuple(folder for folder in dict.fromkeys(sites) if folder not in skipped),
        sys.prefix,
        sys.base_prefix,
        getattr(sys, "_MEIPASS", os.path.dirname(sys.executable) if frozen else ""),
        working_folder,
        variables.get("HOME") or variables.get("USERPROFILE", ""),
        SYSTEM_ROOT,
    )
