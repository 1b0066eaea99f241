"""The page fetches of one load, and what to do when they stop."""

from __future__ import annotations

from time import monotonic

from .._fetch import prefetch
from .._jobs import Silence, pool
from .._waiting import FOREVER, briefly, first_of, within
from .plan import PATIENCE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._disk import Facts
    from .._disk.probes import File
    from .._jobs import Job

#: The first file to be fetched measures its disk, and a smaller one may be too small for that.
_LARGE = 16 << 20
#: Guesses read enough to keep the cores busy. Beside them, the constructors of a library this
#: large take five times as long, all of which the event loop stands still.
_HEAVY = 256 << 20


class Fetches:
    def __init__(
        self, facts: Facts, store: str | None, held: list[File], timeout: float | None
    ) -> None:
        self._facts = facts
        self._store = store
        self._patience = FOREVER if timeout is None else max(timeout, PATIENCE)
        self._held = {file.identity for file in held}
        self._largest: dict[object, str] = {}
        self._started: dict[object, Job[prefetch.Fetched]] = {}
        self._jobs: dict[object, tuple[File, Job[prefetch.Fetched]]] = {}
        #: For each file whose file system stopped answering, the one that showed it.
        self.silent: dict[object, Silence] = {}

    def begin_largest(self, files: Iterable[File]) -> None:
        """Give a head start to a file that will most likely be loaded. Nothing waits for it yet."""
        new = (file for file in files if file.identity not in self._held and file.size > _LARGE)
        if largest := max(new, key=lambda file: file.size, default=None):
            self._start(largest)

    def add(self, files: Iterable[File]) -> None:
        # The largest takes longest to fetch and to open, so it starts first.
        for file in sorted(files, key=lambda file: -file.size):
            if job := self._started.get(file.identity) or self._start(file):
                self._jobs[file.identity] = file, job

    def _start(self, file: File) -> Job[prefetch.Fetched] | None:
        if self._facts.platform.windows or not file.linkage or file.identity in self._held:
            return None
        largest = self._largest.setdefault(_device(file), file.path)
        job = self._facts.afresh(prefetch.fetch, file.path, file.size, self._store, largest)
        return self._started.setdefault(file.identity, pool.hurry(job))

    def is_ready(self, file: File) -> bool:
        """Whether to open it now."""
        if file.size > _HEAVY and self.result(file).unlearned:
            return all(job.done for _, job in self._jobs.values())
        return file.identity not in self._jobs or self._jobs[file.identity][1].done

    def result(self, file: File) -> prefetch.Fetched:
        _, job = self._jobs.get(file.identity, (None, None))
        return job.value if job and job.done and not job.error else prefetch.Fetched()

    async def wait(self) -> None:
        """Until a fetch ends, or it is clear that none will."""
        jobs = [job for _, job in self._jobs.values() if not job.done]
        try:
            await within(monotonic() + self._patience, first_of(jobs))
        except Silence:
            pool.suspect_all()
            await self._give_up()

    async def finish(self) -> None:
        while not all(job.done for _, job in self._jobs.values()):
            await self.wait()

    async def _give_up(self) -> None:
        """Pages are only a hint. But where the file itself is silent, dlopen would hang."""
        dead: dict[object, Silence] = {}
        # One at a time, so that a dead mount costs one more thread and no more.
        for file in [file for file, job in self._jobs.values() if not job.done]:
            del self._jobs[file.identity]
            device = _device(file)
            if device not in dead:
                ping = self._facts.afresh(prefetch.ping, file.path, file.size)
                if await briefly(PATIENCE, ping):
                    self._jobs[file.identity] = file, ping
                else:
                    dead[device] = Silence(file.path)
            if device in dead:
                self.silent[file.identity] = dead[device]


def _device(file: File) -> object:
    return file.identity[0] if isinstance(file.identity, tuple) else None
