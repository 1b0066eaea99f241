"""Checks NVIDIA's wheels against their own lists of files."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .._choose.remedies import quoted, reinstall
from .._disk import packages, probes
from .._flaws import ABSENT, is_kind
from .._waiting import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from .._catalog import Component
    from .._choose.resolver import Resolver
    from .findings import Findings


async def check(resolver: Resolver, rows: Container[Component], findings: Findings) -> None:
    """For the wheels that hold one of the libraries `rows`."""
    facts, windows = resolver.facts, resolver.env.platform.windows
    for survey in await together(await resolver.surveys(resolver.order.wheels)):
        dists = [dist for same in survey.installs[0].wheels.values() for dist in same]
        dists.sort(key=lambda dist: dist.name)
        records = await together(facts.probe(packages.recorded, dist.path) for dist in dists)
        owners: dict[str, dict[packages.Dist, str]] = {}
        for dist, record in zip(dists, records, strict=True):
            for path, (digest, _) in record.items():
                known = filenames.identify_library(os.path.basename(path), windows)
                if known and known[0] in rows and not path.startswith(".."):
                    owners.setdefault(path, {})[dist] = digest
        files = await together(facts.probe(probes.check_file, f"{survey.path}/{p}") for p in owners)
        told: set[packages.Dist] = set()
        for file, digests in zip(files, owners.values(), strict=True):
            sharers, is_same = (
                list(digests),
                len({*digests.values()}) == 1 and all(digests.values()),
            )
            if told.issuperset(sharers):
                continue
            if len({dist.name for dist in sharers}) > 1 and not is_same:
                findings.conflicts.append(await _overwritten(resolver, file.path, sharers))
            elif is_kind(file.flaw, ABSENT):
                findings.conflicts.append(
                    f"the {sharers[0].name} wheel is listed as installed, and {file.path} is gone. "
                    f"Reinstall it by force: {reinstall(sharers[:1])}"
                )
            else:
                continue
            told.update(sharers)


async def _overwritten(resolver: Resolver, path: str, dists: list[packages.Dist]) -> str:
    major = (await resolver.choice()).major
    await resolver.ask_who_requires()
    keep, *drop = sorted(dists, key=lambda d: (d.name not in resolver.required_by, d.cuda != major))
    return (
        f"the wheels {' and '.join(dist.name for dist in dists)} both install {path}, so one has "
        f"overwritten the other, and its users get another CUDA's file. Keep one: pip uninstall -y "
        f"{' '.join(quoted(dist.name) for dist in drop)} && {reinstall([keep])}"
    )
