"""The one synchronous loader. It runs on its caller's thread, and never closes a handle."""

from __future__ import annotations

import _thread
import ctypes
import os
import sys

from .._choose.resolver import own_copies, soname
from .._disk import probes
from .._errors import LoadError
from .._jobs import pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plan import Step

if sys.platform == "linux":
    # As a foreign function, dlopen runs without the GIL, which ctypes.CDLL would hold throughout.
    _libc = ctypes.CDLL(None)
    _dlopen, _dlerror, _dlinfo = _libc.dlopen, _libc.dlerror, _libc.dlinfo
    _dlopen.argtypes, _dlopen.restype = (ctypes.c_char_p, ctypes.c_int), ctypes.c_void_p
    _dlerror.restype = ctypes.c_char_p
    _RTLD_DI_LINKMAP = 2

_lock = _thread.RLock()
#: What we have opened, by file identity, and the files by SONAME.
handles: dict[object, int] = {}
_files: dict[str, probes.File] = {}


def _open(path: str, *, shared: bool = False, deepbind: bool = False) -> int:
    if sys.platform == "linux":
        scope = os.RTLD_GLOBAL if shared else os.RTLD_LOCAL
        handle = _dlopen(os.fsencode(path), os.RTLD_NOW | scope | (os.RTLD_DEEPBIND * deepbind))
        if not handle:
            raise OSError(os.fsdecode(_dlerror()))
        return int(handle)
    from .._disk import windows

    return windows.load_library(probes.extended(path))


def load(step: Step, *, shared: bool) -> int:
    """Open `step`, whose dependencies are in the process. `shared` makes its symbols global."""
    file, row, name = step.file, step.owner, soname(step.file).lower()
    with _lock:
        if file.identity in handles and not shared:
            return handles[file.identity]
        if name in _files and _files[name].identity != file.identity:
            raise clash(step, _files[name])
        pool.pause_growth(True)
        try:
            for system_library in row.undeclared if sys.platform == "linux" else ():
                _open(system_library, shared=True)
            handles[file.identity] = _open(file.path, shared=shared, deepbind=row.deepbind)
        except OSError as error:
            raise LoadError(
                f"cannot load {row.name} from {file.path}: {error}",
                "Run `async-pathfinder doctor` to check for mixed installs.",
            ) from None
        finally:
            pool.pause_growth(False)
        _files[name] = file
        if step.copy:
            own_copies.setdefault(file.identity, step.copy)
        return handles[file.identity]


def clash(step: Step, held: probes.File) -> LoadError:
    return LoadError(
        f"cannot load {step.owner.name} from {step.file.path}: "
        f"another copy, {held.path}, is already loaded in this process.",
        "Load this one before anything else brings in that one, or remove one of them.",
    )


def base_address(handle: int) -> int:
    """Where address 0 of a loaded library lies in this process."""
    link_map = ctypes.POINTER(ctypes.c_size_t)()
    _dlinfo(ctypes.c_void_p(handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return int(link_map[0])


def _replace_lock() -> None:
    global _lock
    _lock = _thread.RLock()


if sys.platform != "win32":
    # A child forked in the middle of a dlopen would inherit a half-loaded library.
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_replace_lock,
    )
