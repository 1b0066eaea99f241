"""The one synchronous loader. It runs on its caller's thread, and what it opens stays open."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from time import perf_counter

from .. import _threads as threads
from .._disk import probes
from .._disk.copies import own_copies
from .._jobs import pool
from .._model import Loaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plan import Step

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_lock = threads.RLock()
#: What we have opened, by file identity, and the files by SONAME.
opened: dict[object, Loaded] = {}
files: dict[str, probes.File] = {}


def _open(path: str, *, shared: bool = False, deepbind: bool = False) -> int:
    if sys.platform == "win32":
        from .._disk import windows

        return windows.load_library(probes.extended(path))
    # NODELETE keeps the library even if a caller closes the handle.
    mode = os.RTLD_NOW | os.RTLD_NODELETE | (os.RTLD_GLOBAL if shared else os.RTLD_LOCAL)
    if deepbind:
        mode |= os.RTLD_DEEPBIND
    if pool.exiting:
        # Holding the GIL, as this does, keeps the exit from running destructors meanwhile.
        return ctypes.CDLL(path, mode)._handle
    # As a foreign function, dlopen runs without the GIL, so workers and other threads go on.
    assert _libc
    dlopen, dlerror = _libc.dlopen, _libc.dlerror
    dlopen.restype, dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    if not (handle := dlopen(os.fsencode(path), mode)):
        raise OSError(os.fsdecode(dlerror()))
    return int(handle)


def load(step: Step, *, shared: bool) -> Loaded:
    """Open `step`, whose dependencies are in the process. `shared` makes its symbols global."""
    file, row, name = step.file, step.owner, step.file.soname.lower()

    def open_it() -> int:
        return _open(file.path, shared=shared, deepbind=row.deepbind)

    with _lock:
        if file.identity in opened and not shared:
            return opened[file.identity]
        if name in files and files[name].identity != file.identity:
            raise step.clash(files[name].path)
        began = perf_counter()
        try:
            for system_library in row.undeclared if sys.platform == "linux" else ():
                _open(system_library, shared=True)
            is_unsafe = row.crashes_in_greenlet and _is_in_greenlet()
            handle = threads.call(open_it) if is_unsafe else open_it()
        except OSError as error:
            raise step.refusal(str(error), step.advice or _advice()) from None
        seconds, cdll = perf_counter() - began, ctypes.CDLL(file.path, handle=handle)
        loaded = Loaded(file.soname, file.path, "dependency", handle, cdll, None, None, seconds)
        if step.copy:
            found = own_copies.setdefault(file.identity, step.copy).found()
            details = found.version, found.cuda, seconds
            loaded = Loaded(row.name, file.path, found.source, handle, cdll, *details)
        files[name] = file
        return opened.setdefault(file.identity, loaded)


def _is_in_greenlet() -> bool:
    return "greenlet" in sys.modules and sys.modules["greenlet"].getcurrent().parent is not None


def _advice() -> str:
    if limit := threads.limit_on(b"address space"):
        return (
            f"The address space is limited to {limit >> 20:,} MiB (ulimit -v). If the file could "
            f"not be mapped, raise that; otherwise run `async-pathfinder doctor`."
        )
    return "Run `async-pathfinder doctor` to check for mixed installs."


def _link_map(handle: int) -> list[int]:
    """A handle is glibc's and musl's `struct link_map`: base address, name, dynamic, next."""
    return list((ctypes.c_size_t * 4).from_address(handle))


def base_address(handle: int) -> int:
    """Where address 0 of a loaded library lies in this process."""
    return _link_map(handle)[0]


def newest() -> int | None:
    """The handle of the last library to enter the process, if it is the one that we opened last."""
    handle = [*opened.values()][-1].handle if opened and _libc else None
    return handle if handle and not _link_map(handle)[3] else None


def only_ours_since(handle: int) -> bool:
    """Whether we opened all that came after `handle`. That spares reading the process's maps."""
    ours = {loaded.handle for loaded in [*opened.values()]}
    while handle in ours:
        handle = _link_map(handle)[3]
    return not handle


def _wait_for_dlopen() -> None:
    """A library's constructors on a daemon thread crash if the exit's destructors overtake them."""
    pool.exiting = True
    with _lock:
        pass


def _replace_lock() -> None:
    global _lock
    _lock = threads.RLock()


atexit.register(_wait_for_dlopen)
if sys.platform != "win32":
    # A child forked in the middle of a dlopen would inherit a half-loaded library.
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_replace_lock,
    )
