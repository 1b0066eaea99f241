"""Sees which files and folders Python code opens, through an audit hook.

A hook cannot be removed. So there is only ever one, and between blocks it does nothing.
"""

from __future__ import annotations

import os
import sys

from .. import _threads as threads
from .._formats.start_profiles import FILE, FOLDER, MAX_ENTRIES
from .._jobs import pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_EVENTS = ("open", "os.listdir", "os.scandir", "import", "ctypes.dlopen")
#: Empty while nobody watches.
_wanted: set[str] = set()
_watchers: list[Watcher] = []
_hooked: list[bool] = []


class Watcher:
    def __init__(self, before_dlopen: Callable[[str], None]) -> None:
        #: FILE or FOLDER by absolute path, in the order of first use.
        self.seen: dict[str, int] = {}
        self.before_dlopen = before_dlopen
        #: What the process held when the watch ended.
        self.modules: list[object] = []
        self.maps = b""

    def start(self) -> None:
        if not _hooked:
            _hooked.append(True)
            sys.addaudithook(_hook)
        _watchers.append(self)
        _wanted.update(_EVENTS)

    def stop(self) -> None:
        if self in _watchers:
            _watchers.remove(self)
        if not _watchers:
            _wanted.clear()
        self.modules = list(sys.modules.values())
        try:  # noqa: SIM105 - contextlib is slow to import
            self.maps = threads.own_file("maps")
        except OSError:  # Out of descriptors.
            pass


def _hook(event: str, args: tuple[Any, ...], wanted: set[str] = _wanted) -> None:
    if event in wanted:
        try:  # noqa: SIM105 - this must be quick
            _note(event, args)
        except (TypeError, IndexError):  # Anyone may raise these events, with any arguments.
            pass


def _note(event: str, args: tuple[Any, ...]) -> None:
    path = args[1] if event == "import" else args[0]
    if path is None or isinstance(path, int) or threads.get_ident() in pool.idents:
        return
    path = os.fsdecode(path)
    for watcher in _watchers[:]:
        if event in ("import", "ctypes.dlopen"):
            watcher.before_dlopen(path)
        elif event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
            continue
        # What lies outside the roots is dropped later, so there is room for more than the limit.
        elif path.startswith("/") and len(watcher.seen) < 5 * MAX_ENTRIES:
            watcher.seen.setdefault(path, FILE if event == "open" else FOLDER)


def _stop_all() -> None:
    _watchers.clear()
    _wanted.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_all)
