"""One `warm_start` block: what happens at its start and at its end."""

from __future__ import annotations

import os
import sys
from binascii import crc32

from .._disk import environment
from .._fetch import profiles
from .._flaws import Flaw
from .._formats import start_profiles
from .._jobs import Job
from .._run import run
from .._session import unsupported
from .._waiting import briefly, first_of
from .replay import Replay
from .watching import Watcher

MAX_NAME = 100
#: The block waits this long for the fetch to get under way, which otherwise competes for the GIL.
_HEAD_START = 0.02
#: And this long for a first profile to be saved, since some programs leave by os._exit.
_FIRST_SAVE = 0.25
#: The profiles that this process has learned. A second block finds everything imported.
_studied: set[bytes] = set()


class Block:
    def __init__(self, name: str | None) -> None:
        if name is not None and not (isinstance(name, str) and len(name) <= MAX_NAME):
            raise ValueError(
                f"name must be a string of at most {MAX_NAME} characters; got {name!r}"
            )
        interpreter = os.fsencode(f"{sys.implementation.cache_tag} {sys.prefix}")
        spelled = (name or "").strip().encode("utf-8", "surrogatepass")
        self._key = b"start %08x %08x " % (crc32(interpreter), crc32(spelled)) + spelled[:200]
        self._store: str | None = None

    async def enter(self) -> None:
        if sys.platform != "linux" or unsupported():
            return
        env = environment.capture()
        if not (store := profiles.store_path(env)):
            return
        self._replay, self._process = Replay(env.platform), os.getpid()
        self._old: list[start_profiles.Entry] | None = None
        await briefly(_HEAD_START, Job(self._begin, store))
        self._watcher = Watcher(self._replay.before_dlopen)
        self._store = store
        self._watcher.start()

    def _begin(self, store: str) -> None:
        try:
            self._old = start_profiles.decode(profiles.read(store).get(self._key, b""))
        except Flaw:
            self._old = []
        self._replay.begin(self._old)

    def leave(self, error: type[BaseException] | None) -> Job[profiles.Outcome] | None:
        """Starts learning. Gives its job, if the caller should wait a moment for that."""
        store, self._store = self._store, None
        if not store or self._process != os.getpid():
            return None
        self._watcher.stop()
        self._replay.is_stopped = True
        # A store that has not answered by now would only hold up the exit.
        if (old := self._old) is None or self._key in _studied:
            return None
        is_whole = error is None or issubclass(error, SystemExit)
        _studied.update([self._key] if is_whole else [])

        def study() -> tuple[dict[bytes, bytes], profiles.Outcome]:
            from . import learning

            return learning.study(self._key, self._watcher, old, is_whole)

        saving = profiles.save(store, study)
        return saving if not old and is_whole else None

    async def wait(self, saving: Job[profiles.Outcome]) -> None:
        await briefly(_FIRST_SAVE, first_of([saving]))

    def __enter__(self) -> None:
        run(self.enter())

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if saving := self.leave(error):
            run(self.wait(saving))
