"""Looks for a file that a survey has not indexed: a library's part, or one that no row knows."""

from __future__ import annotations

from .._flaws import Flaw
from . import probes
from .layouts import child, numbered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from . import Facts
    from .layouts import Candidate
    from .roots import Survey

_INNER_FOLDERS = {"lib", "lib64", "bin", "include"}
_DEPTH = 4


def nvidia_folders(facts: Facts, site: str) -> dict[str, probes.Listing]:
    """The folders of all wheels in `site` that install below `nvidia`, known to us or not."""
    if "nvidia" not in facts.listing(site).names:
        return {}
    top, inner = child(site, "nvidia"), _INNER_FOLDERS.union(facts.platform.arch_folders)
    level = [child(top, name) for name in sorted(facts.listing(top).names) if "." not in name]
    folders: dict[str, probes.Listing] = {}
    for _ in range(_DEPTH):
        listed = dict(zip(level, facts.listings(level), strict=True))
        folders |= listed
        level = [
            child(folder, name)
            for folder, listing in listed.items()
            for name in (*sorted(inner & listing.names), *numbered(listing.names, "cu"))
        ]
    return folders


def in_loader_cache(facts: Facts, cache: str, name: str) -> list[str]:
    paths = facts.get(probes.cached_paths, cache, facts.platform.machine, ("",))
    return [] if isinstance(paths, Flaw) else paths.get(name, [])


def candidates(facts: Facts, survey: Survey, row: Component) -> list[Candidate]:
    found = list(survey.index.get(row, ()))
    wanted = row.file.partition("/")[0].lower()
    for install in survey.installs:
        folders = install.folders
        if install.site:
            folders = folders | facts.derive(nvidia_folders, install.site)
        paths = [path for name, path in install.unlisted.items() if name.lower() == wanted]
        for folder, listing in folders.items():
            if install.source == "ld.so.cache":
                paths += in_loader_cache(facts, folder, row.file)
            paths += [child(folder, name) for name in listing.names if name.lower() == wanted]
        found += [(row, path, install.source, None) for path in paths]
    return found
