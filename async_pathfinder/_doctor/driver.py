"""Checks the driver: does it start, is it the right one, and can it run what was chosen?"""

from __future__ import annotations

import os

from .. import _versions as versions
from .._choose.conflicts import old_driver, release
from .._errors import NotFoundError, PathfinderError
from .._load import gpu
from .findings import Findings, named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._choose import Trail
    from .._model import DriverInfo, Found, Report
    from .._session import Session


async def check(
    session: Session, report: Report, majors: dict[int, str], findings: Findings
) -> tuple[DriverInfo | None, str]:
    """Loads the driver and runs cuInit. Gives what it said, and that in one line.

    `majors` are those that are in use, each with a package that needs it, if there is one.
    """
    found = report.get("cuda")
    _check_nvml(found, report.get("nvml"), findings)
    told = {
        major for major, user in majors.items() if _tell(old_driver(found, major), user, findings)
    }
    try:
        info, kind = await (await gpu.start(session)).describe()
    except NotFoundError:
        return None, "none: libraries load and NVRTC compiles, but no kernel can run"
    except PathfinderError as error:
        findings.notes.append(" ".join(error.args))
        if not found or not found.version:
            return None, f"version unknown ({found.path})" if found else "none"
        known = range(11, versions.NEWEST_KNOWN_MAJOR + 1)
        major = max((m for m in known if versions.driver_can_run(found.version, m)), default=10)
        return None, f"{found.version}, for CUDA {major} ({found.path})"
    if info.problem:
        findings.add(kind != gpu.NO_DEVICE, info.problem)
    for major, user in majors.items():
        if major not in told and not _tell(gpu.too_old(info, major), user, findings):
            unfit = (d for d in info.devices if not versions.runs_on(major, d.compute_capability))
            findings.notes += [gpu.too_new_for(device, major) for device in unfit]
    nvrtc, supported = release(report.get("nvrtc")), versions.parse(info.cuda)
    if nvrtc[:1] == supported[:1] and nvrtc > supported:
        findings.notes.append(
            f"NVRTC {versions.dotted(nvrtc)} is newer than the driver, which is for CUDA "
            f"{info.cuda}: its PTX will be refused (error 222), and its cubins run. Compile for "
            f"the device's own sm_NN, or upgrade the driver"
        )
    devices = "".join(
        "; {} (sm_{}{})".format(device.name, *device.compute_capability) for device in info.devices
    )
    return (
        info,
        f"{info.version or 'version unknown'}, supports CUDA {info.cuda} ({info.path}){devices}",
    )


def _tell(conflict: str | None, user: str, findings: Findings) -> bool:
    if conflict:
        findings.conflicts.append(f"{user} will fail: {conflict}" if user else conflict)
    return bool(conflict)


def _check_nvml(cuda: Found | None, nvml: Found | None, findings: Findings) -> None:
    # A compat driver brings a newer libcuda and no NVML, by design.
    if not (cuda and nvml and cuda.version and nvml.version) or "compat" in cuda.path:
        return
    if versions.parse(cuda.version) != versions.parse(nvml.version):
        findings.conflicts.append(
            f"NVML {nvml.version} ({nvml.path}) and libcuda {cuda.version} ({cuda.path}) are from "
            f"different drivers, and only one can match the kernel's: expect \"Driver/library "
            f"version mismatch\" or error 803. Remove the other driver's files, and reboot"
        )


def check_copies(trail: Trail, findings: Findings) -> None:
    """`trail` has every copy of libcuda."""
    if not (ours := trail.winner) or ours.source == "override":
        return
    for copy, _ in trail.copies:
        if copy.flaw or copy.file.identity == ours.file.identity:
            continue
        if "/wsl/" in copy.path and "/wsl/" not in ours.path:
            findings.conflicts.append(
                f"the Linux driver {ours.path} is ahead of WSL's {copy.path}, so no device is "
                f"seen. Remove the Linux driver package: under WSL, the driver comes from Windows"
            )
            return
        newer = versions.parse(copy.origin.version) > versions.parse(ours.origin.version) > ()
        if newer and "compat" in ours.file.real + ours.path and "compat" not in copy.path:
            findings.conflicts.append(
                f"the compat driver {named(ours)} is ahead of the newer host driver "
                f"{named(copy)}: CUDA calls fail with error 803. Take "
                f"{os.path.dirname(ours.path)} off the loader's path"
            )
            return
