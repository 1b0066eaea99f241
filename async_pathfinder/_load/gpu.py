"""Asks the driver about itself and its devices. Only this runs cuInit, and only on request."""

from __future__ import annotations

import ctypes
import time

from .. import _versions as versions
from .._catalog import LIBCUDA
from .._errors import DriverError
from .._jobs import pool
from .._model import Device, DriverInfo, Loaded
from .._search.session import Session
from .._waiting import wait_for
from .libraries import Loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._jobs import Job
    from .._request import Cuda
    from .._waiting import Steps

#: cuInit wakes every GPU, which takes far longer than a search on a large machine.
_INIT_PATIENCE = 120.0
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NO_DEVICE = (
    "no device: the driver is installed and sees no GPU. Check nvidia-smi and "
    "CUDA_VISIBLE_DEVICES, and that the container was given a GPU"
)
_MEANINGS = {
    3: "the driver could not start. One cause is a fork after cuInit",
    34: "this libcuda is a link stub. Take its folder off LD_LIBRARY_PATH",
    100: _NO_DEVICE,
    803: "this libcuda does not match the kernel's driver. Remove any cuda-compat folder from the "
    "loader's path, or reboot after a driver upgrade",
    804: "this cuda-compat driver does not support this GPU. Remove it from the loader's path",
}


class _CallError(Exception):
    pass


def _call(cdll: ctypes.CDLL, function: str, *args: object) -> None:
    if not hasattr(cdll, function):
        raise _CallError(f"this libcuda has no {function}. Install the driver again")
    if code := getattr(cdll, function)(*args):
        meaning = _MEANINGS.get(code, "the driver failed. Check nvidia-smi")
        raise _CallError(f"{meaning} ({function} gave error {code})")


def _number(cdll: ctypes.CDLL, function: str, *args: object) -> int:
    value = ctypes.c_int()
    _call(cdll, function, ctypes.byref(value), *args)
    return value.value


def _device(cdll: ctypes.CDLL, ordinal: int) -> Device:
    device, name = _number(cdll, "cuDeviceGet", ordinal), ctypes.create_string_buffer(256)
    _call(cdll, "cuDeviceGetName", name, len(name), device)
    major, minor = (
        _number(cdll, "cuDeviceGetAttribute", attribute, device)
        for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
    )
    return Device(name.value.decode("utf-8", "replace"), (major, minor))


def _interrogate(cdll: ctypes.CDLL) -> tuple[int, tuple[Device, ...], str | None]:
    """The CUDA version as a number, or 0; the devices; and what went wrong."""
    version = 0
    try:
        version = _number(cdll, "cuDriverGetVersion")
        _call(cdll, "cuInit", 0)
        devices = tuple(_device(cdll, n) for n in range(_number(cdll, "cuDeviceGetCount")))
    except _CallError as error:
        return version, (), str(error)
    return version, devices, None if devices else _NO_DEVICE


def start(driver: Loaded) -> Job:
    """Begin cuInit on a worker, so that it overlaps whatever the caller does next."""
    job = pool.submit(_interrogate, driver.cdll)
    pool.hurry([job])
    return job


def describe(session: Session, driver: Loaded, started: Job) -> Steps[DriverInfo]:
    if not (yield from wait_for(started, time.monotonic() + _INIT_PATIENCE)):
        raise DriverError(
            f"cuInit in {driver.path} did not return in {_INIT_PATIENCE:g} s.", "Check nvidia-smi."
        )
    number, devices, problem = started.result()
    if not number:
        raise DriverError(f"cannot use the driver {driver.path}: {problem}.")
    session.restart_clock()
    (trail,), _ = yield from session.resolve([LIBCUDA], required=True)
    version = trail.winner.origin.version if trail.winner else None
    cuda, major = f"{number // 1000}.{number % 1000 // 10}", (yield from session.major())
    if major and number // 1000 < major:
        too_old = versions.driver_too_old(f"{version or driver.path}, for CUDA {cuda}", major)
        problem = f"{too_old}; also, {problem}" if problem else too_old
    return DriverInfo(driver.path, version, cuda, devices, problem)


def driver_info(cuda: Cuda, timeout: float | None) -> Steps[DriverInfo]:
    session = Session(cuda, timeout)
    driver = (yield from Loading(session, required=True).run([LIBCUDA]))[LIBCUDA]
    assert isinstance(driver, Loaded)
    return (yield from describe(session, driver, start(driver)))


def native_architecture(timeout: float | None) -> Steps[str]:
    info = yield from driver_info(None, timeout)
    if not info.devices:
        raise DriverError(
            f"sm_arch='native' needs a GPU: {info.problem}.", "Or name an architecture."
        )
    return "{}{}".format(*info.devices[0].compute_capability)
