"""One call's loading: find, plan, and run the schedule."""

from __future__ import annotations

import ctypes
import time

from .._cache import cache
from .._choose.resolver import held_libraries, own_copies
from .._disk import probes, process
from .._disk.facts import each
from .._errors import PathfinderError
from .._jobs import pool
from .._model import Loaded, Progress
from .._search.session import timed_out
from .._waiting import wait_for
from . import profiles
from .fetches import Fetches
from .plan import Planner, Step
from .schedule import FileChangedError, Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .._catalog import Component
    from .._disk.copies import Copy
    from .._model import Missing
    from .._search.session import Session
    from .._waiting import Steps

    Outcomes = dict[Component, Loaded | PathfinderError]
    Plans = dict[Component, Step | PathfinderError]

#: How long a load waits for what it can do without: the profiles, and libraries opened later.
_PATIENCE = 0.5
_results: dict[object, Loaded] = {}


class Loading:
    """With `required`, the first library that is absent or fails ends the call with its error."""

    def __init__(
        self,
        session: Session,
        *,
        required: bool,
        shared: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        self._session = session
        self._required = required
        self._shared = shared
        self._progress = progress
        self._outcomes: Outcomes = {}
        self._store_path: str | None = None
        self.missing: list[Missing] = []
        #: Called for each library as soon as it is in the process.
        self.on_loaded: Callable[[Component, Loaded], None] = lambda row, loaded: None

    def run(self, rows: list[Component]) -> Steps[Outcomes]:
        """The outcome for each of `rows` that was found."""
        try:
            return (yield from self._attempt(rows))
        except FileChangedError:
            cache.clear()
            self._session.restart_clock()
            return (yield from self._attempt(rows))

    def _attempt(self, rows: list[Component]) -> Steps[Outcomes]:
        session = self._session
        planned, fetches = yield from session.run(lambda: self._prepare(rows))
        self._total, self._clock = len(planned), time.perf_counter()
        steps = {row: step for row, step in planned.items() if isinstance(step, Step)}
        schedule = Schedule(list(steps.values()), fetches, shared=self._shared)

        def settle_finished() -> None:
            for row in [row for row, step in steps.items() if schedule.is_finished(step)]:
                step = steps.pop(row)
                outcome = schedule.outcomes[step]
                self._settle(row, _loaded(step, outcome) if isinstance(outcome, int) else outcome)

        for row, error in planned.items():
            if isinstance(error, PathfinderError):
                self._settle(row, error)
        try:
            yield from schedule.run(settle_finished)
        finally:
            if self._store_path and schedule.lessons:
                profiles.learn(self._store_path, tuple(schedule.lessons))
            # A major that was asked for is now in the process, and binds later calls.
            view = cache.renew(session.view) if session.asked_for_major else None
        if view:
            session.restart_clock()
            yield from session.use(view)
        return {row: self._outcomes[row] for row in planned}

    def _settle(self, row: Component, outcome: Loaded | PathfinderError) -> None:
        is_news = row not in self._outcomes
        self._outcomes[row] = outcome
        error = None if isinstance(outcome, Loaded) else outcome
        if is_news and isinstance(outcome, Loaded):
            self.on_loaded(row, outcome)
        if is_news and self._progress:
            seconds = time.perf_counter() - self._clock
            self._progress(Progress(row.name, len(self._outcomes), self._total, seconds, error))
        self._clock = time.perf_counter()
        if error and self._required:
            raise error

    def _prepare(self, rows: list[Component]) -> Steps[tuple[Plans, Fetches]]:
        session = self._session
        path = profiles.store_path(session.resolver.env)
        reading = session.view.facts.ask(profiles.read, path) if path else None
        session.view.facts.ask(process.loader_path)
        held = yield from self._look_at_process()
        session.look_ahead(rows, everywhere=not self._required)
        trails, self.missing = yield from session.resolve(rows, required=self._required)
        copies = [trail.winner for trail in trails if trail.winner]
        store, self._store_path = profiles.Store({}), None
        if reading and (yield from wait_for(reading, time.monotonic() + _PATIENCE)):
            store, self._store_path = profiles.Store(reading.result()), path
        fetches = Fetches(session.resolver.env.platform, store, held, session.timeout)
        fetches.add(copy.file for copy in copies if copy.file.linkage)
        planner = Planner(session.resolver, session.wanted, held)
        return (yield from self._plan(planner, copies)), fetches

    def _look_at_process(self) -> Steps[list[probes.File]]:
        """What the process holds by now. If others have loaded more, the answers are renewed."""
        session = self._session
        facts = session.view.facts
        snapshot = facts.ask(process.loaded_libraries)
        if not session.view_is_new:
            snapshot = pool.submit(process.loaded_libraries)

        def look() -> tuple[list[probes.File], bool]:
            now, before = facts.value(snapshot), facts.get(process.loaded_libraries)
            new = held_libraries(facts, tuple(path for path in now if path not in before))
            changed = any(file.identity not in own_copies for _, file in new)
            return [file for file in each(facts.library, now) if file.linkage], changed

        held, changed = yield from session.one(look, "what this process has loaded")
        if changed:
            yield from session.use(cache.renew(session.view))
        return held

    def _plan(self, planner: Planner, copies: list[Copy]) -> Steps[Plans]:
        session = self._session
        by_row = {copy.component: copy for copy in copies}

        def plan(row: Component) -> Step:
            return planner.plan(by_row[row])

        # A slow low root may have used up the search's time; what was found still gets loaded.
        session.deadline = max(session.deadline, time.monotonic() + _PATIENCE)
        steps, silent = yield from session.gather(plan, by_row, time.monotonic() + _PATIENCE)
        planner.patient = False
        late, silent = yield from session.gather(plan, silent)
        errors = {row: timed_out(f"what {row.name} needs", why) for row, why in silent.items()}
        return {row: steps.get(row) or late.get(row) or errors[row] for row in by_row}


def _loaded(step: Step, handle: int) -> Loaded:
    """One result per library and file, however often it is asked for."""
    key, path = (step.owner, step.file.identity), step.file.path
    if key not in _results:
        source = step.copy.source if step.copy else "dependency"
        cdll = ctypes.CDLL(path, handle=handle)
        _results.setdefault(key, Loaded(step.owner.name, path, source, handle, cdll))
    return _results[key]
