"""One call's loading: find, plan, then open each library as soon as its pages are in."""

from __future__ import annotations

from time import perf_counter

from .._cache import cache
from .._choose import messages
from .._disk import process, roots
from .._disk.copies import own_copies
from .._errors import LoadError, PathfinderError
from .._fetch import profiles
from .._jobs import Job, pool
from .._model import Loaded, Progress
from .._waiting import Host, Turn, briefly
from . import loader
from .fetches import Fetches
from .plan import PATIENCE, Planner, Step, in_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Container

    from .._catalog import Component
    from .._disk.copies import Copy
    from .._disk.probes import File
    from .._fetch.saving import Lesson
    from .._model import Missing
    from .._session import Session

    Outcome = Loaded | PathfinderError


class _FileChangedError(LoadError):
    """A file is no longer the one that the search checked."""


class Loading:
    """With `required`, the first library that is absent or fails ends the call with its error."""

    def __init__(
        self,
        session: Session,
        rows: list[Component],
        *,
        required: bool,
        shared: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        self.session = session
        self.rows = rows
        self._required = required
        self._shared = shared
        self._progress = progress
        self._reported: set[str] = set()
        self._store: str | None = None
        self.missing: list[Missing] = []
        self.notes: list[str] = []
        #: The libraries whose parts may be left to them.
        self.lean: set[Component] = set()
        #: Files that somebody else is about to load, whose pages are fetched along.
        self.upcoming: list[File] = []
        #: Whether this may load another major than the cache's, which then binds later calls.
        self.steers = bool(session.argument) or any(row.file for row in rows)
        #: Called for each library as soon as it is in the process.
        self.on_loaded: Callable[[Component, Loaded], None] = lambda row, loaded: None

    async def choose(self) -> list[Copy]:
        """What to load. It also fills `missing`."""
        if not self._required:
            await self.session.look_everywhere(self.rows)
        trails, self.missing = await self.session.resolve(self.rows, required=self._required)
        return [trail.winner for trail in trails if trail.winner]

    def without_unnamed(self, copies: list[Copy], named: Container[Component] = ()) -> list[Copy]:
        """Some libraries are only loaded for a caller that names them."""
        left = [c for c in copies if c.component.only_by_name and c.component not in named]
        self.notes = [
            f"{row.name} was left out: {row.only_by_name}. Name it to load it"
            for row in (copy.component for copy in left)
        ]
        return [copy for copy in copies if copy not in left]

    async def approve(self, steps: list[Step]) -> list[Step]:
        """A last word on the plan."""
        return steps

    async def run(self) -> list[tuple[Component, Outcome]]:
        """The outcome for each library that was found."""
        try:
            return await self._attempt()
        except _FileChangedError:
            cache.clear()
            self.session.restart_clock()
            return await self._attempt()

    async def _attempt(self) -> list[tuple[Component, Outcome]]:
        session = self.session
        wanted, fetches = await session.run(self._prepare)
        lessons: list[Lesson] = []
        try:
            outcomes = await self._open_all(wanted, fetches, lessons)
        finally:
            if self._store and lessons:
                from .._fetch.saving import learn_libraries

                learn_libraries(self._store, lessons)
            if self.steers:
                session.view = cache.renew(session.view)
        return [(step.owner, outcomes[step]) for step in wanted]

    async def _prepare(self) -> tuple[list[Step], Fetches]:
        session, facts = self.session, self.session.view.facts
        path = profiles.store_path(session.resolver.env)
        reading = pool.hurry(facts.probe(profiles.read, path)) if path else None
        pool.hurry(facts.probe(process.loader_path))
        mapped, held = await session.one(self._look_at_process(), "what this process has loaded")
        copies = await self.choose()
        is_read = reading and await briefly(PATIENCE, reading) is not None
        self._store = path if is_read else None
        fetches = Fetches(facts, self._store, held, session.timeout)
        # Planning takes a dozen round trips. Only a wheel's copy is nearly sure to survive it.
        fetches.begin_largest(copy.file for copy in copies if copy.source == "wheel")
        steps = await self.approve(await Planner(session, mapped, held, self.lean).plan(copies))
        return list(dict.fromkeys(steps)), fetches

    async def _look_at_process(self) -> tuple[tuple[str, ...], list[File]]:
        """What the process holds by now. If others have loaded more, the answers are renewed."""
        session, view = self.session, self.session.view
        newest, mapped, held = view.answers.get("process", (None, (), []))
        if not (newest and loader.only_ours_since(newest)):
            newest, before = loader.newest(), await view.process
            is_fresh = view.born > session.began and not newest
            mapped = before if is_fresh else await Job(process.mapped_code)
            paths = process.possibly_ours(mapped)
            files = await view.facts.study(roots.held_libraries, paths) if paths else []
            if any(
                row and f.path not in before and f.identity not in own_copies for row, f in files
            ):
                await session.use(cache.renew(view))
            held = [file for _, file in files]
            session.view.answers["process"] = newest, mapped, held
        return mapped, [*held, *loader.files.values()]

    async def _open_all(
        self, wanted: list[Step], fetches: Fetches, lessons: list[Lesson]
    ) -> dict[Step, Outcome]:
        todo, unreported = in_order(wanted), list(wanted)
        outcomes: dict[Step, Outcome] = {}
        fetches.add([*(step.file for step in todo if not step.error), *self.upcoming])
        clock = perf_counter()
        while todo:
            if (step := _first_ready(todo, fetches)) is None:
                await fetches.wait()
                continue
            todo.remove(step)
            try:
                loaded = outcomes[step] = self._open(step, fetches, outcomes)
                messages.debug(f"loaded {loaded.path} in {loaded.seconds:.3f} s")
                if unlearned := fetches.result(step.file).unlearned:
                    lessons.append((*unlearned, loader.base_address(loaded.handle)))
            except _FileChangedError:
                raise
            except PathfinderError as error:
                outcomes[step] = error
                messages.debug(error)
            for over in [one for one in unreported if _is_over(one, outcomes)]:
                unreported.remove(over)
                await self._report(over, outcomes[over], len(wanted), perf_counter() - clock)
                clock = perf_counter()
            await Turn()
        # An import holds the GIL while it loads, so no worker could go on fetching for it.
        await fetches.finish()
        return outcomes

    def _open(self, step: Step, fetches: Fetches, outcomes: dict[Step, Outcome]) -> Loaded:
        name, file = step.owner.name, step.file
        if step.error:
            raise step.error
        if silence := fetches.silent.get(file.identity):
            raise self.session.timed_out(f"the library {name}", silence)
        for need in step.needs:
            if isinstance(cause := outcomes.get(need), PathfinderError):
                raise type(cause)(*step.refusal(f"it needs {need.file.path}.").args, *cause.args)
        if fetches.result(file).changed:
            raise _FileChangedError(f"{file.path} changed while it was being loaded.", "Try again.")
        return loader.load(step, shared=self._shared)

    async def _report(self, step: Step, outcome: Outcome, total: int, seconds: float) -> None:
        error = None if isinstance(outcome, Loaded) else outcome
        # A second attempt meets the same libraries again.
        if step.file.soname not in self._reported:
            self._reported.add(step.file.soname)
            if isinstance(outcome, Loaded):
                self.on_loaded(step.owner, outcome)
            if self._progress:
                news = Progress(step.owner.name, len(self._reported), total, seconds, error)
                if hasattr(reply := self._progress(news), "__await__"):
                    awaitable: Awaitable[object] = reply
                    await Host(awaitable)
        if error and self._required:
            raise error


def _first_ready(todo: list[Step], fetches: Fetches) -> Step | None:
    ahead: set[Step] = set()
    for step in todo:
        if fetches.is_ready(step.file) and ahead.isdisjoint(step.needs + step.opens):
            return step
        ahead.add(step)
    return None


def _is_over(step: Step, outcomes: dict[Step, Outcome]) -> bool:
    """Whether `step` has failed, or is loaded with its parts."""
    outcome = outcomes.get(step)
    return isinstance(outcome, PathfinderError) or bool(
        outcome and all(part in outcomes for part in step.parts)
    )
