"""Fetches a package's Python code ahead of its import, where no profile tells what that reads."""

from __future__ import annotations

import os
import sys

from .._disk.packages import recorded
from .._formats.start_profiles import FILE, FOLDER, Entry, spread
from . import watching
from .replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk.packages import Dist
    from .._platforms import Platform

MAX_FILES = 5000


def _entries(dist: Dist) -> list[Entry]:
    """Shallow modules first, which are the likeliest to be imported."""
    sources = [
        path
        for path in recorded(dist.path)
        if path.endswith(".py")
        and path.partition("/")[0] not in sys.modules
        and not any(step in ("", "..", "test", "tests") for step in path.split("/"))
    ]
    sources.sort(key=lambda path: (path.count("/"), "__init__" not in path))
    paths = [f"{dist.site}/{path}" for path in sources[:MAX_FILES]]
    # Some installers compile nothing, and then only what has been imported has bytecode.
    is_compiled = any(os.path.exists(_bytecode(path)) for path in paths[:8])
    entries = {}
    for path in paths:
        folder, file = os.path.dirname(path), _bytecode(path) if is_compiled else path
        entries[folder] = Entry(FOLDER, dist.site, folder)
        entries[file] = Entry(FILE, dist.site, file)
    return [*entries.values()]


def _bytecode(source: str) -> str:
    folder, _, name = source.rpartition("/")
    return f"{folder}/__pycache__/{name.removesuffix('py')}{sys.implementation.cache_tag}.pyc"


def begin(platform: Platform, dists: list[Dist]) -> None:
    """The fetch goes on after this returns."""
    if sys.pycache_prefix or watching.is_replaying():
        return
    replay, entries = Replay(platform), [entry for dist in dists for entry in _entries(dist)]
    if replay.is_needed(spread([entry for entry in entries if entry.kind == FILE])):
        replay.begin(entries)
