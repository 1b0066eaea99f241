"""Asks the driver about itself and its devices. Only this runs cuInit, and only on request."""

from __future__ import annotations

import ctypes

from .. import _versions as versions
from .._catalog import LIBCUDA
from .._errors import DriverError
from .._jobs import Job, pool
from .._model import Device, DriverInfo, Loaded
from .._session import Session
from .._waiting import briefly
from .libraries import Loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import Cuda

#: The kinds of trouble. Only a machine without a device can be healthy.
NO_DEVICE, BROKEN = "no device", "broken"
#: cuInit wakes every GPU, which takes far longer than a search on a large machine.
_INIT_PATIENCE = 120.0
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NO_DEVICE_CODE = 100
_NO_DEVICE = (
    "no device: the driver is installed and sees no GPU. Check nvidia-smi and "
    "CUDA_VISIBLE_DEVICES, and that the container was given a GPU"
)
_MEANINGS = {
    3: "the driver could not start. One cause is a fork after cuInit",
    34: "this libcuda is a link stub. Take its folder off LD_LIBRARY_PATH",
    _NO_DEVICE_CODE: _NO_DEVICE,
    101: "a device is invalid. Check CUDA_VISIBLE_DEVICES, which may name one twice",
    304: "a call to the operating system failed. Check that the sandbox lets /dev/nvidia* be used",
    802: "the system is not ready. On NVSwitch machines, Fabric Manager is usually not running: "
    "systemctl start nvidia-fabricmanager",
    803: "this libcuda does not match the kernel's driver. Remove any cuda-compat folder from the "
    "loader's path, or reboot after a driver upgrade",
    804: "this cuda-compat driver does not support this GPU. Remove it from the loader's path",
    999: "the driver failed for no known reason. After a suspend or an upgrade, load the "
    "nvidia_uvm module again, or reboot",
}


class _CallError(Exception):
    def __init__(self, text: str, kind: str = BROKEN) -> None:
        super().__init__(text)
        self.kind = kind


def _call(cdll: ctypes.CDLL, function: str, *args: object) -> None:
    if not hasattr(cdll, function):
        raise _CallError(f"this libcuda has no {function}. Install the driver again")
    if code := getattr(cdll, function)(*args):
        meaning = _MEANINGS.get(code, "the driver failed. Check nvidia-smi")
        kind = NO_DEVICE if code == _NO_DEVICE_CODE else BROKEN
        raise _CallError(f"{meaning} ({function} gave error {code})", kind)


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


def _interrogate(cdll: ctypes.CDLL) -> tuple[int, tuple[Device, ...], _CallError | None]:
    """The CUDA version as a number, or 0; the devices; and what went wrong."""
    version = 0
    try:
        version = _number(cdll, "cuDriverGetVersion")
        _call(cdll, "cuInit", 0)
        devices = tuple(_device(cdll, n) for n in range(_number(cdll, "cuDeviceGetCount")))
    except _CallError as error:
        return version, (), error
    return version, devices, None if devices else _CallError(_NO_DEVICE, NO_DEVICE)


def too_new_for(device: Device, major: int) -> str:
    capability = device.compute_capability
    last = max((one for one in range(11, major) if versions.runs_on(one, capability)), default=10)
    return (
        f"CUDA {major} has no code for the {device.name} (sm_{capability[0]}{capability[1]}), so "
        f"no kernel runs on it. Install CUDA {last} and packages that are built for it"
    )


class Start:
    """cuInit on a worker, so that it overlaps whatever the caller does next."""

    def __init__(self, driver: Loaded) -> None:
        self._driver = driver
        self._job = pool.hurry(Job(_interrogate, driver.cdll))

    async def describe(self) -> tuple[DriverInfo, str | None]:
        """The driver as it is, and the kind of its trouble if it has any."""
        path, version = self._driver.path, self._driver.version
        if not (answer := await briefly(_INIT_PATIENCE, self._job)):
            raise DriverError(
                f"cuInit in {path} did not return in {_INIT_PATIENCE:g} s.", "Check nvidia-smi."
            )
        number, devices, error = answer
        if not number:
            raise DriverError(f"cannot use the driver {path}: {error}.")
        cuda = f"{number // 1000}.{number % 1000 // 10}"
        return DriverInfo(
            path, version, cuda, devices, str(error) if error else None
        ), error.kind if error else None

    async def judge(self, session: Session) -> DriverInfo:
        """The same, with a problem too if it cannot run the session's major."""
        info, _ = await self.describe()
        session.restart_clock()
        problems = filter(None, [too_old(info, await session.major()), info.problem])
        return DriverInfo(
            info.path, info.version, info.cuda, info.devices, "; also, ".join(problems) or None
        )


def too_old(info: DriverInfo, major: int | None) -> str | None:
    """Why the driver, or else every device, cannot run `major`."""
    if major and versions.parse(info.cuda)[0] < major:
        return versions.driver_too_old(f"{info.version or info.path}, for CUDA {info.cuda}", major)
    if (
        major
        and info.devices
        and not any(versions.runs_on(major, d.compute_capability) for d in info.devices)
    ):
        return too_new_for(info.devices[0], major)
    return None


async def start(session: Session) -> Start:
    ((_, driver),) = await Loading(session, [LIBCUDA], required=True).run()
    assert isinstance(driver, Loaded)
    return Start(driver)


async def driver_info(cuda: Cuda, timeout: float | None) -> DriverInfo:
    session = Session(cuda, timeout)
    return await (await start(session)).judge(session)


async def native_architecture(timeout: float | None) -> str:
    info = await driver_info(None, timeout)
    if not info.devices:
        raise DriverError(
            f"sm_arch='native' needs a GPU: {info.problem}.", "Or name an architecture."
        )
    return "{}{}".format(*info.devices[0].compute_capability)
