"""Pieces of one answer that do not work together, told from their versions alone."""

from __future__ import annotations

from .. import _versions as versions
from .._catalog import RUNTIME, library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._model import Found, Report


#: The first cuSPARSE of each CUDA 12 release.
_CUSPARSE_12 = {
    (12, 0, 2): (12, 1),
    (12, 1, 1): (12, 2),
    (12, 2): (12, 3),
    (12, 3): (12, 4),
    (12, 4): (12, 5),
    (12, 5, 2): (12, 6),
    (12, 5, 7): (12, 8),
    (12, 5, 9): (12, 9),
}


def _side(found: Found) -> str:
    return f"{found.name} {found.version or found.cuda} ({found.path})"


def release(found: Found | None) -> versions.Version:
    """(major, minor), or () where the minor is not known."""
    numbers = versions.parse(found.cuda if found else None)
    return numbers if len(numbers) == 2 else ()


def old_driver(driver: Found | None, major: int | None) -> str | None:
    if driver and major and not versions.driver_can_run(driver.version, major):
        return versions.driver_too_old(f"{driver.version}, {driver.path}", major)
    return None


def conflicts(report: Report) -> Iterator[str]:
    nvrtc, headers = report.get("nvrtc"), report.get("cudart", "header")
    ours, theirs = release(nvrtc), release(headers)
    if nvrtc and headers and ours and theirs and ours != theirs:
        yield (
            f"{_side(nvrtc)} does not match the CUDA {headers.cuda} headers ({headers.path}): "
            f"kernels may fail to compile. Install the headers of CUDA {nvrtc.cuda}: "
            f'pip install "{RUNTIME.wheel(ours[0])}=={nvrtc.cuda}.*"'
        )
    linker = report.get("nvJitLink")
    for user in (report.get("cusparse"), report.get("cudadevrt", "static")):
        has, needs = release(linker), release(user)
        if user and user.name == "cusparse" and has[:1] == (12,) and user.version:
            # Its own minor never runs ahead of the toolkit's. Its neighbours may be newer than it.
            own = versions.parse(user.version)
            shipped = max(
                (cuda for first, cuda in _CUSPARSE_12.items() if own >= first), default=()
            )
            needs = min(max(needs, own[:2]), shipped)
        if linker and user and has and has < needs:
            wheel = library("nvJitLink").package.wheel(needs[0])
            yield (
                f"{_side(linker)} is older than {_side(user)}, which needs CUDA "
                f"{versions.dotted(needs)}: expect an undefined symbol or a link error. "
                f'Upgrade it: pip install "{wheel}>={versions.dotted(needs)},<{needs[0] + 1}"'
            )
    for found in (one for one in report.found if one.source == "override"):
        major = versions.parse(found.cuda)[:1]
        if major and report.cuda and major[0] != report.cuda:
            yield (
                f"the override {_side(found)} is built for CUDA {major[0]}, and the rest for CUDA "
                f"{report.cuda}. Unset it, or set ASYNC_PATHFINDER_CUDA={major[0]}"
            )
