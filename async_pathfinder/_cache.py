"""The one result cache, for every task, thread and event loop.

A View is the machine as seen since one moment: its facts never change, so all of its answers
agree. Looking afresh means making another View. Resolving takes a View's lock, and never blocks.
"""

from __future__ import annotations

import _thread
import os
import sys

from . import _request as request
from ._choose.resolver import Resolver
from ._disk import environment, process
from ._disk.facts import Facts
from ._jobs import pool
from ._platforms import PLATFORMS, host_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class View:
    def __init__(self, facts: Facts | None = None) -> None:
        self.facts = facts or Facts(PLATFORMS[host_name()])
        self.lock = _thread.RLock()
        #: Finished results by their verb's arguments.
        self.answers: dict[object, Any] = {}
        #: Set when a probe went unanswered, which must not outlive the call that saw it.
        self.spoiled = False
        self.failures = pool.failures
        self.serial = 0
        self.wider: View | None = None
        self._resolver: Resolver | None = None

    def resolver(self) -> Resolver:
        if self._resolver is None:
            self.facts.ask(environment.capture)
            self.facts.ask(process.loaded_libraries)
            self._resolver = Resolver(self.facts, self.facts.get(environment.capture))
        return self._resolver


class Cache:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = _thread.RLock()
        self._view: View | None = None
        self._freshest: View | None = None
        #: How many Views have been made from nothing.
        self.serial = 0
        #: Changes with each `clear`.
        self.epoch = object()

    def _after_fork(self) -> None:
        # The child has none of the workers, but what they had finished still holds.
        view, serial = self._view, self.serial
        self._reset()
        if view:
            self.serial, view.lock, self._view = serial, _thread.RLock(), view
            self.renew(view)

    def clear(self) -> None:
        with self._lock:
            self._view = self._freshest = None
            self.epoch = object()
            environment.anchored.clear()

    def answer(self, key: object, timeout: float | None) -> Any:
        """A finished result, or None."""
        if timeout is not request.DEFAULT_TIMEOUT:
            request.deadline(timeout)  # Malformed is malformed, whatever is cached.
        view = self._view
        try:
            return view.answers.get(key) if view else None
        except TypeError:  # The verb will say which argument is malformed.
            return None

    def current(self) -> View:
        with self._lock:
            view = self._view = self._view or self.fresher_than(self.serial)
        # An earlier call may have left a probe on a dead mount, which may have been replaced since.
        stale = view.spoiled or view.failures != pool.failures
        return self.renew(view) if stale or any(map(view.facts.rests_on, pool.stuck())) else view

    def fresher_than(self, serial: int) -> View:
        """A View made after `self.serial` had that value. Callers that ask together share it."""
        with self._lock:
            if self._freshest is None or self._freshest.serial <= serial:
                self._freshest = View()
                self._freshest.serial = self.serial = self.serial + 1
            return self._freshest

    def renew(self, old: View) -> View:
        """Keep what `old` read from the disk; look again at the process and at silent roots."""
        with old.lock:
            view = View(old.facts.settled(without=process.loaded_libraries))
        view.serial = old.serial
        return self.replace(old, view)

    def widen(self, old: View) -> View:
        """The View that covers every kind, and gives the same answers as `old`."""
        with old.lock:
            if old.facts.every_kind:
                return old
            if old.wider is None:
                old.wider = View(old.facts.widened())
                old.wider.lock, old.wider.serial, old.wider.answers = (
                    old.lock,
                    old.serial,
                    old.answers,
                )
        with self._lock:
            self._view = old.wider if self._view is old else self._view
        return old.wider

    def replace(self, old: View, new: View) -> View:
        with self._lock:
            if self._view is old:
                self._view = new
            elif self._view and self._view.serial == new.serial:
                return self._view
        return new


cache = Cache()


def clear_cache() -> None:
    """Forget every answer. Libraries stay loaded."""
    cache.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=cache._after_fork)
