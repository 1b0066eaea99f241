"""The Windows calls that finding and loading need."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import winreg  # noqa: E402

from .._errors import PathfinderError  # noqa: E402
from .._filenames import WINDOWS_PREFIXES as _PREFIXES  # noqa: E402

_HANDLE, _DWORD = ctypes.c_void_p, ctypes.c_uint32
_THIS_PROCESS = _HANDLE(-1)
_SEARCH_DLL_LOAD_DIR, _SEARCH_DEFAULT_DIRS = 0x100, 0x1000
_LONGEST_PATH = 32768
_PIN, _FROM_ADDRESS = 1, 4
#: Listing the modules fails now and then while another thread loads one.
_LISTING_TRIES = 20

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.LoadLibraryExW.argtypes = (ctypes.c_wchar_p, _HANDLE, _DWORD)
_kernel32.LoadLibraryExW.restype = _HANDLE


def load_library(path: str) -> int:
    """Raises OSError with Windows' own text."""
    handle = _kernel32.LoadLibraryExW(path, None, _SEARCH_DLL_LOAD_DIR | _SEARCH_DEFAULT_DIRS)
    if not handle:
        raise ctypes.WinError(ctypes.get_last_error())
    # Pinned, it stays even if a caller frees the handle.
    _kernel32.GetModuleHandleExW(_PIN | _FROM_ADDRESS, _HANDLE(handle), ctypes.byref(_HANDLE()))
    return int(handle)


def _module_handles() -> list[int]:
    wanted = _DWORD(4096)
    for _ in range(_LISTING_TRIES):
        handles = (_HANDLE * (wanted.value // ctypes.sizeof(_HANDLE) + 16))()
        size = ctypes.sizeof(handles)
        listed = _kernel32.K32EnumProcessModules(_THIS_PROCESS, handles, size, ctypes.byref(wanted))
        if listed and wanted.value <= size:
            return list(handles[: wanted.value // ctypes.sizeof(_HANDLE)])
    raise PathfinderError(
        f"cannot list the DLLs in this process: {ctypes.WinError(ctypes.get_last_error())}.",
        "Try again when no other thread is loading DLLs.",
    )


def loaded_modules() -> tuple[str, ...]:
    """The paths of the DLLs in this process that could be NVIDIA's."""
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    paths = [
        buffer.value.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")
        for handle in _module_handles()
        if _kernel32.GetModuleFileNameW(_HANDLE(handle), buffer, _LONGEST_PATH)
    ]
    return tuple(p for p in paths if p.rpartition("\\")[2].lower().startswith(_PREFIXES))


def nsight_folder(product: str) -> str | None:
    name = rf"SOFTWARE\NVIDIA Corporation\Installed Products\Nsight\{product}"
    access = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name, 0, access) as key:
            current = str(winreg.QueryValueEx(key, "CurrentVersion")[0])
            with winreg.OpenKey(key, current, 0, access) as version:
                return str(winreg.QueryValueEx(version, "")[0])
    except OSError:
        return None
