"""Predicts which file glibc's loader would bind for a bare name, by the order in ld.so(8)."""

from __future__ import annotations

import os

from .._filenames import LINUX_NVIDIA
from .._flaws import ABSENT, NOT_A_FOLDER, UNFIT, UNREADABLE, is_kind
from . import probes, process
from .layouts import child
from .unlisted import in_loader_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._types import Source
    from . import Facts
    from .order import SearchOrder


def predict(
    facts: Facts, order: SearchOrder, user: probes.File, name: str, inherited: tuple[str, ...]
) -> tuple[probes.File, Source] | None:
    """`inherited` is the DT_RPATH of the binaries that load `user`."""
    for path, source in _tries(facts, order, user, name, inherited):
        if "/.." in path:
            path = child(facts.get(probes.real_path, os.path.dirname(path)), name)
        file = facts.library(path)
        # The loader goes past a file for another processor, and stops at any other bad one.
        if not is_kind(file.flaw, ABSENT, NOT_A_FOLDER, UNREADABLE, UNFIT):
            return file, source
    return None


def _tries(
    facts: Facts, order: SearchOrder, user: probes.File, name: str, inherited: tuple[str, ...]
) -> Iterator[tuple[str, Source]]:
    env, is_runpath = order.env, bool(user.linkage and user.linkage.is_runpath)
    if not is_runpath:
        # A conda interpreter has its `lib` as DT_RPATH.
        is_conda = "conda-meta" in facts.listing(env.base_prefix).names
        python = [child(env.base_prefix, "lib")] if is_conda else []
        yield from ((child(f, name), "RPATH") for f in (*user.search_path, *inherited, *python))
    for folder in env.folders("LD_LIBRARY_PATH", many=True):
        yield child(folder, name), "LD_LIBRARY_PATH"
    if is_runpath:
        yield from ((child(folder, name), "RPATH") for folder in user.search_path)
    for path in in_loader_cache(facts, order.loader_cache, name):
        yield path, "ld.so.cache"
    yield from ((child(folder, name), "system") for folder in order.default_folders)
    if not name.startswith(LINUX_NVIDIA):
        # Nix and Guix build the C library's own folder into the loader.
        libc = (path for path in facts.get(process.mapped_code) if "/libc." in path)
        yield from ((child(os.path.dirname(path), name), "system") for path in libc)
