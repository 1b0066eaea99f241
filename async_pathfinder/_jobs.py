"""The threads that make every blocking call, for all tasks, threads and loops of the process.

Invariants:
- Workers are bare daemon threads of our own, so one that is stuck on a dead mount holds neither
  the host application's pool nor the interpreter's exit.
- The pool starts with one worker, the fastest width on a local disk. A supervisor widens it
  while jobs are slow to finish. Both leave when there is no work.
- Jobs that nobody waits for yet get half of the threads at most, so a dead low root cannot
  starve a healthy high one.
- Asking again for a stuck job costs one more thread, and after that one per change of the
  mount table: the old thread may stay stuck on a mount that has been replaced. The last
  quarter of the threads is never spent on that.
- Where no thread can be started, the caller runs the jobs that it waits for.
- `_lock` guards all state and is never held during a job. A forked child starts empty.
"""

from __future__ import annotations

import _thread
import atexit
import errno
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable
    from typing import Any

    Call = tuple[Callable[..., Any], tuple[Hashable, ...]]

MAX_THREADS = 64
_TICK = 0.0015
_PATIENCE = 2
_LINGER = 0.02
_SUSPICIOUS = 0.25
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Job:
    """One blocking call. Once `done`, it has a `value` or an `error`."""

    __slots__ = ("began", "call", "done", "error", "started", "tick", "urgent", "value", "watchers")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.started = self.urgent = self.done = False
        self.tick, self.began = 0, 0.0
        self.value: Any = None
        self.error: Exception | None = None
        self.watchers: set[Callable[[], None]] = set()

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def held_lock() -> _thread.LockType:
    """A one-shot signal: `acquire` waits for a `release` from any thread."""
    lock = _thread.allocate_lock()
    lock.acquire(False)
    return lock


def _mount_table() -> bytes:
    try:
        with open("/proc/self/mountinfo", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


class Pool:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = _thread.RLock()
        self._urgent: list[Job] = []
        self._ahead: list[Job] = []
        self._unstarted: dict[Call, Job] = {}
        #: The latest attempt at each call in progress, and the mount table if it is a retry.
        self._running: dict[Call, tuple[Job, bytes | None]] = {}
        self._parked: dict[Call, Job] = {}
        self._unannounced: list[Job] = []
        self._idle: list[_thread.LockType] = []
        self._supervisor: _thread.LockType | None = None
        self._threads = self._busy = self._ticks = self._leaving = self._paused = 0
        #: How many jobs in a row were slow. After a few, new ones get their threads at once.
        self._slow_streak = 0
        #: How many jobs have raised. Whoever keeps results watches this.
        self.failures = 0

    def submit(self, function: Callable[..., Any], *args: Hashable) -> Job:
        """A job that starts after this call. Equal calls that have not started share one."""
        call = function, args
        with self._lock:
            job = self._unstarted.get(call)
            if job is None or self._parked.pop(call, None) is not None:
                job = self._unstarted[call] = job or Job(call)
                (self._urgent if job.urgent else self._ahead).append(job)
                self._staff()
        return job

    def hurry(self, jobs: Iterable[Job]) -> None:
        """Put `jobs` ahead of the ones that nobody waits for."""
        with self._lock:
            for job in jobs:
                if not job.urgent and not job.started:
                    job.urgent = True
                    self._urgent.append(job)
            self._staff()
            if self._slow_streak >= _PATIENCE and self._urgent and not self._paused:
                for _ in range(self._backlog() - (self._threads - self._busy)):
                    self._start_worker()
            alone = not self._threads or sys.is_finalizing()
        while alone and self._urgent and self._run_next():
            pass

    def watch(self, jobs: Iterable[Job], wake: Callable[[], None]) -> bool:
        """Have a worker call `wake` when one of `jobs` is done. False if one is done already."""
        with self._lock:
            for job in jobs:
                if job.done:
                    return False
                job.watchers.add(wake)
        return True

    def unwatch(self, jobs: Iterable[Job], wake: Callable[[], None]) -> None:
        with self._lock:
            for job in jobs:
                job.watchers.discard(wake)

    def stuck(self) -> list[Job]:
        """The jobs that have been waiting for an answer for a suspiciously long time."""
        with self._lock:
            since = time.monotonic() - _SUSPICIOUS
            running = [job for job, _ in self._running.values() if job.began < since]
            return running + list(self._parked.values())

    def pause_growth(self, paused: bool) -> None:
        """Around a dlopen: starting a thread would wait for the loader's lock, holding the GIL."""
        with self._lock:
            if paused:
                self._widen()
            self._paused += 1 if paused else -1

    def dismiss(self) -> None:
        """Send idle threads home before a fork or the exit, with a short wait for busy ones."""
        deadline = time.monotonic() + 0.05
        with self._lock:
            self._leaving += 1
            while self._idle:
                self._idle.pop().release()
            if self._supervisor and self._supervisor.locked():
                self._supervisor.release()
        while (self._threads or self._supervisor) and time.monotonic() < deadline:
            time.sleep(0.0001)
        with self._lock:
            self._leaving -= 1

    def _backlog(self) -> int:
        """How many queued jobs may start now."""
        if self._urgent:
            return min(len(self._urgent), MAX_THREADS - self._busy)
        return max(0, min(len(self._ahead), MAX_THREADS // 2 - self._busy))

    def _start(self, body: Callable[..., None], *args: object) -> bool:
        try:
            return not sys.is_finalizing() and bool(_thread.start_new_thread(body, args))
        except RuntimeError:
            return False

    def _add_worker(self) -> None:
        if self._idle:
            self._idle.pop().release()
        else:
            self._start_worker()

    def _start_worker(self) -> None:
        if self._threads < MAX_THREADS and self._start(self._work):
            self._threads += 1

    def _staff(self) -> None:
        if self._supervisor and self._threads and not self._idle:
            return
        if self._backlog() and (self._idle or not self._threads):
            self._add_worker()
        needed = self._backlog() or (self._unannounced and not self._paused)
        if self._threads and not self._supervisor and needed:
            alarm = held_lock()
            self._supervisor = alarm if self._start(self._supervise, alarm) else None

    def _widen(self) -> None:
        young = sum(self._ticks - job.tick < _PATIENCE for job, _ in self._running.values())
        if 2 * young <= self._busy:
            for _ in range(min(self._backlog(), 7 * self._busy)):
                self._add_worker()

    def _supervise(self, alarm: _thread.LockType) -> None:
        last_needed = time.monotonic()
        while True:
            alarm.acquire(timeout=_TICK)
            with self._lock:
                # Age is counted in ticks, which stand still while another thread keeps the GIL.
                self._ticks += 1
                if not self._paused:
                    self._widen()
                overdue = any(self._ticks - job.tick > _PATIENCE for job in self._unannounced)
                if self._unannounced or (self._threads and self._backlog()):
                    last_needed = time.monotonic()
                elif self._leaving or time.monotonic() - last_needed > _LINGER:
                    self._supervisor = None
                    return
            if overdue:
                self._announce()

    def _work(self) -> None:
        call_back = held_lock()
        while True:
            if self._run_next():
                continue
            self._announce()
            with self._lock:
                if self._backlog():
                    continue
                if self._leaving:
                    self._threads -= 1
                    return
                self._idle.append(call_back)
            if not call_back.acquire(timeout=_LINGER):
                with self._lock:
                    if not call_back.acquire(False):
                        self._idle.remove(call_back)
                        self._threads -= 1
                        return

    def _run_next(self) -> bool:
        with self._lock:
            while True:
                queue = self._urgent or self._ahead
                limit = MAX_THREADS if queue is self._urgent else MAX_THREADS // 2
                if not queue or self._busy >= limit:
                    return False
                # A job that was hurried stands in both queues.
                if not (job := queue.pop(0)).started:
                    break
            self._busy += 1
            job.started = True
            retry = job.call in self._running
            if not retry:
                self._begin(job, None)
        if retry and not self._begin_retry(job):
            return True
        try:
            self._call(job)
        except BaseException:  # Ctrl-C, where the caller runs its own jobs.
            job.error = InterruptedError(errno.EINTR, "interrupted")
            raise
        finally:
            self._finish(job)
        return True

    def _finish(self, job: Job) -> None:
        with self._lock:
            job.done = True
            self._busy -= 1
            self.failures += job.error is not None
            self._slow_streak = self._slow_streak + 1 if self._ticks - job.tick >= _PATIENCE else 0
            if self._running.get(job.call, (None,))[0] is job:
                del self._running[job.call]
                if parked := self._parked.pop(job.call, None):
                    self._urgent.append(parked)
            # Waking the caller once per batch spares both threads a fight for the GIL.
            if job.watchers:
                self._unannounced.append(job)
            if self._urgent or self._ahead:
                self._staff()
            at_once = not self._supervisor or not self._threads
        if at_once:
            self._announce()

    def _begin(self, job: Job, mounts: bytes | None) -> None:
        self._running[job.call] = job, mounts
        job.tick, job.began = self._ticks, time.monotonic()
        del self._unstarted[job.call]

    def _begin_retry(self, job: Job) -> bool:
        mounts = _mount_table()
        with self._lock:
            earlier = self._running.get(job.call)
            if not earlier or (earlier[1] != mounts and self._busy <= MAX_THREADS * 3 // 4):
                self._parked.pop(job.call, None)
                self._begin(job, mounts)
                return True
            job.started = False
            self._parked[job.call] = job
            self._busy -= 1
            return False

    @staticmethod
    def _call(job: Job) -> None:
        function, args = job.call
        for _ in range(250):
            try:
                job.value, job.error = function(*args), None
                return
            except Exception as error:
                job.error = error
                if not isinstance(error, OSError) or error.errno not in _SHORTAGES:
                    return
            # Our other workers hold the missing descriptors, and only for a moment.
            time.sleep(0.002)

    def _announce(self) -> None:
        with self._lock:
            watchers = {wake for job in self._unannounced for wake in job.watchers}
            self._unannounced.clear()
        for wake in watchers:
            wake()


pool = Pool()
atexit.register(pool.dismiss)
if sys.platform != "win32":
    os.register_at_fork(before=pool.dismiss, after_in_child=pool._reset)
