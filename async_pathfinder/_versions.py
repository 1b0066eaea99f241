"""Version numbers, sets of CUDA majors, and what a driver can run."""

from __future__ import annotations

Version = tuple[int, ...]

NEWEST_KNOWN_MAJOR = 13
#: The majors of a copy that gives no hint. A set of majors is always a range.
ANY_MAJOR = range(9, 100)
#: The first driver branch of each CUDA major.
_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}
#: The oldest compute capability of each.
_FIRST_DEVICE = {11: (3, 5), 12: (5, 0), 13: (7, 5)}


def parse(text: str | None) -> Version:
    """The leading numbers of a dotted version: "0.8.1.post1" gives (0, 8, 1)."""
    numbers: Version = ()
    for part in text[:100].split(".") if text else ():
        if not part.isdecimal():
            break
        numbers += (int(part),)
    return numbers


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def only(major: int) -> range:
    return range(major, major + 1)


def narrow(majors: range, hint: range) -> range:
    """What is left of `majors` under a weaker hint. A hint that contradicts them is ignored."""
    if majors is ANY_MAJOR or hint is ANY_MAJOR or majors == hint:
        return hint if majors is ANY_MAJOR else majors
    return range(max(majors.start, hint.start), min(majors.stop, hint.stop)) or majors


def likeliest(majors: range) -> int:
    """The newest of `majors`, short of one that may not exist yet."""
    return max(majors.start, min(majors[-1], NEWEST_KNOWN_MAJOR))


def first_driver(major: int) -> int:
    """The oldest driver branch that can run `major`: a lower bound for majors not listed."""
    return max((first for known, first in _FIRST_DRIVER.items() if known <= major), default=0)


def runs_on(major: int, capability: Version) -> bool:
    return all(capability >= first for known, first in _FIRST_DEVICE.items() if known <= major)


def driver_can_run(driver_version: str | None, major: int) -> bool:
    branch = parse(driver_version)
    return not branch or branch[0] >= first_driver(major)


def driver_too_old(driver: str, major: int) -> str:
    return (
        f"the driver ({driver}) is too old for CUDA {major}, which needs {first_driver(major)} or "
        f"newer: CUDA calls fail with error 35. Upgrade the driver, or install an older CUDA and "
        f"choose it with ASYNC_PATHFINDER_CUDA"
    )
