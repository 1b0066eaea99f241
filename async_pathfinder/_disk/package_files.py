"""Which binaries an installed package has: by its RECORD, or else by a walk of its folders."""

from __future__ import annotations

import os
import re

from .layouts import child
from .packages import record_entries, record_text, top_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Facts
    from .packages import Dist

#: The limits for a package that has no list of its files.
MAX_FOLDERS, MAX_DEPTH = 5000, 8
BINARY = re.compile(r"(?i)\.(so(\.\d+)*|dll|pyd)$")


def listed_binaries(metadata: str) -> list[str] | None:
    """The binaries in a RECORD. None if there is no list, as for an editable install."""
    text = record_text(metadata)
    lines = {
        text[text.rfind("\n", 0, hit.start()) + 1 : hit.end()]
        for ending in ("so", "dll", "pyd", "pth")
        for hit in re.finditer(rf"\.{ending}.*", text)
    }
    paths = sorted(record_entries(lines))
    binaries = [path for path in paths if BINARY.search(path)]
    return binaries if binaries or (text and not any(p.endswith(".pth") for p in paths)) else None


def binaries_below(facts: Facts, top: str) -> list[str]:
    found, level, budget = [], [top], MAX_FOLDERS
    for _ in range(MAX_DEPTH):
        level, budget = level[: max(budget, 0)], budget - len(level)
        paths = [
            (child(folder, name), name)
            for folder, listing in zip(level, facts.listings(level), strict=True)
            for name in sorted(listing.names)
        ]
        found += [path for path, name in paths if BINARY.search(name)]
        level = [path for path, name in paths if "." not in name and name != "__pycache__"]
    return found


def module_files(facts: Facts, sites: tuple[str, ...], module: str) -> tuple[str, list[str]]:
    """The first site that has `module`, and its binaries there."""
    *parents, last = module.split(".")
    namespace: tuple[str, list[str]] = "", []
    for site in sites:
        folder = child(site, "/".join(parents)) if parents else site
        names = facts.listing(folder).names
        files = [child(folder, name) for name in sorted(names) if name.startswith(f"{last}.")]
        files = [path for path in files if BINARY.search(path)]
        if last in names or f"{last}.py" in names or files:
            # auditwheel keeps the libraries that it bundles in a folder beside the package.
            tops = [child(folder, name) for name in (last, f"{last}.libs") if name in names]
            files += [path for top in tops for path in binaries_below(facts, top)]
            # As for imports, a folder that is no package does not hide a later one.
            if files or last not in names or "__init__.py" in facts.listing(tops[0]).names:
                return site, files
            namespace = namespace if namespace[0] else (site, files)
    return namespace


def dist_files(
    facts: Facts, sites: tuple[str, ...], dist: Dist, *, walk: bool = False
) -> list[str]:
    listed = facts.get(listed_binaries, dist.path)
    if listed or (listed is not None and not walk):
        return [os.path.normpath(child(dist.site, path)) for path in listed]
    modules = facts.text(child(dist.path, "top_level.txt"), 4096).split()
    modules += [dist.name.replace("-", "_"), *(facts.get(top_names, dist.path) if walk else ())]
    modules += [] if listed is not None else [dist.name.partition("-")[0]]
    # An editable install may be imported through a finder, from a folder that is not on sys.path.
    if source := re.search(
        r'"file://([^"]+)"', facts.text(child(dist.path, "direct_url.json"), 4096)
    ):
        from urllib.request import url2pathname

        top = url2pathname(source[1])
        sites += top, child(top, "src"), child(top, "python")
    names = (name for name in dict.fromkeys(modules) if name.isidentifier())
    return [path for name in names for path in module_files(facts, sites, name)[1]]
