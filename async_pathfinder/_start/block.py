"""One `warm_start` block: what happens at its start and at its end."""

from __future__ import annotations

import os
import sys
from binascii import crc32
from time import monotonic

from .._disk import environment
from .._fetch import profiles, saving
from .._fetch.saving import Outcome
from .._flaws import Flaw
from .._formats import start_profiles
from .._jobs import Job
from .._run import run
from .._session import unsupported
from .._waiting import briefly, first_of
from . import learning
from .replay import Replay
from .watching import Watcher

MAX_NAME = 100
#: The block waits this long for the fetch to get under way, which otherwise competes for the GIL.
_HEAD_START = 0.02
#: And this long for a first profile to be saved, since some programs leave by os._exit.
_FIRST_SAVE = 0.25
#: On a slow disk, learning takes longer too. The exit waits for this share of the block's time.
_EXIT_SHARE = 0.05
_watchers: dict[bytes, Watcher] = {}


def _entries(profile: bytes) -> list[start_profiles.Entry]:
    try:
        return start_profiles.decode(profile)
    except Flaw:
        return []


class _Visit:
    """One pass through a block."""

    def __init__(self, key: bytes, store: str, env: environment.Environment) -> None:
        self._key, self._store, self._began = key, store, monotonic()
        self._replay = Replay(env.platform)
        self._watcher = _watchers.get(key) or _watchers.setdefault(key, Watcher())
        self._watcher.working_folders.add(env.working_folder)
        #: Whether there is a profile; None until the store has answered.
        self._is_known: bool | None = None
        self._outline = 0, 0, 0

    async def enter(self) -> None:
        await briefly(_HEAD_START, Job(self._read))
        self._watcher.start(self._replay)

    def _read(self) -> None:
        profile = profiles.read(self._store).get(self._key, b"")
        try:
            self._outline, sample = start_profiles.decode_sample(profile)
        except Flaw:
            sample = []
        self._is_known = bool(sample)
        if self._replay.is_needed(sample):
            self._replay.begin(_entries(profile))

    def leave(self, error: type[BaseException] | None) -> Job[Outcome] | None:
        self._replay.is_stopped = True
        if not self._watcher.stop(self._replay):
            return None

        def study() -> tuple[dict[bytes, bytes], Outcome]:
            (digest, resident), (known, least, most) = self._watcher.measure(), self._outline
            # The full comparison would cost a start from memory more than all the rest.
            if self._is_known and digest == known and least <= resident <= most:
                return {}, ("already knew this start", False)
            old = _entries(profiles.read(self._store).get(self._key, b""))
            return learning.study(self._key, self._watcher, digest, resident, old, error is None)

        patience = max(saving.PATIENCE, _EXIT_SHARE * (monotonic() - self._began))
        # A store that has not answered by now would only hold up the exit.
        job = saving.save(self._store, study, 0 if self._is_known is None else patience)
        return job if self._is_known is False and not error else None


class Block:
    """It may be entered again while it is open, as when it decorates a function."""

    def __init__(self, name: str | None) -> None:
        if name is not None and not (isinstance(name, str) and len(name) <= MAX_NAME):
            raise ValueError(
                f"name must be a string of at most {MAX_NAME} characters; got {name!r}"
            )
        interpreter = os.fsencode(f"{sys.implementation.cache_tag} {sys.prefix}")
        spelled = (name or "").strip().encode("utf-8", "surrogatepass")
        self._key = b"start %08x %08x " % (crc32(interpreter), crc32(spelled)) + spelled[:200]
        self._visits: list[_Visit] = []

    async def enter(self) -> None:
        if sys.platform != "linux" or unsupported():
            return
        env = environment.capture()
        if store := profiles.store_path(env):
            await (visit := _Visit(self._key, store, env)).enter()
            self._visits.append(visit)

    def leave(self, error: type[BaseException] | None) -> Job[Outcome] | None:
        """Starts learning. Gives its job, if the caller should wait a moment for that."""
        return self._visits.pop().leave(error) if self._visits else None

    async def wait(self, job: Job[Outcome]) -> None:
        await briefly(_FIRST_SAVE, first_of([job]))

    def __enter__(self) -> None:
        run(self.enter())

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if job := self.leave(error):
            run(self.wait(job))
