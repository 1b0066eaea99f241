"""The Windows calls that finding and loading need."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import winreg  # noqa: E402

from .._filenames import WINDOWS_PREFIXES as _PREFIXES  # noqa: E402

_HANDLE, _DWORD = ctypes.c_void_p, ctypes.c_uint32
_THIS_PROCESS = _HANDLE(-1)
_SEARCH_DLL_LOAD_DIR, _SEARCH_DEFAULT_DIRS = 0x100, 0x1000
_LONGEST_PATH = 32768

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.LoadLibraryExW.argtypes = (ctypes.c_wchar_p, _HANDLE, _DWORD)
_kernel32.LoadLibraryExW.restype = _HANDLE


def load_library(path: str) -> int:
    """Raises OSError with Windows' own text."""
    handle = _kernel32.LoadLibraryExW(path, None, _SEARCH_DLL_LOAD_DIR | _SEARCH_DEFAULT_DIRS)
    if not handle:
        raise ctypes.WinError(ctypes.get_last_error())
    return int(handle)


def loaded_modules() -> tuple[str, ...]:
    """The paths of the DLLs in this process that could be NVIDIA's."""
    handles, wanted = (_HANDLE * 0)(), _DWORD(4096)
    while wanted.value > ctypes.sizeof(handles):
        handles = (_HANDLE * (wanted.value // ctypes.sizeof(_HANDLE)))()
        size = ctypes.sizeof(handles)
        if not _kernel32.K32EnumProcessModules(_THIS_PROCESS, handles, size, ctypes.byref(wanted)):
            raise ctypes.WinError(ctypes.get_last_error())
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    paths = [
        buffer.value.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")
        for handle in handles[: wanted.value // ctypes.sizeof(_HANDLE)]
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
