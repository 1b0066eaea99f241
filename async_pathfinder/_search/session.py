"""One call's search: it feeds the resolver until it has answers or the time is up."""

from __future__ import annotations

import time

from .. import _request as request
from .._cache import cache
from .._choose import messages
from .._disk.facts import Pending, blocker
from .._errors import ManifestError, NotFoundError, SearchTimeoutError
from .._jobs import pool
from .._model import Missing
from .._platforms import PLATFORMS, host_name
from .._waiting import FOREVER, Spawn, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    from .._cache import View
    from .._catalog import Component
    from .._choose.resolver import Resolver, Trail
    from .._disk.facts import Facts
    from .._disk.roots import Root, Tier
    from .._jobs import Job
    from .._request import Constraint, Cuda
    from .._waiting import Steps, T

    Item = TypeVar("Item")


_MANY, _HEAD_START = 20, 0.02


def unsupported() -> str | None:
    """Why there can be no CUDA in this interpreter, if so."""
    name = host_name()
    return None if name in PLATFORMS else f"CUDA does not run on {name}"


def require_support() -> None:
    if reason := unsupported():
        raise NotFoundError(f"{reason}; it needs 64-bit Python on Linux or Windows.")


class Session:
    resolver: Resolver
    wanted: Constraint | None

    def __init__(self, cuda: Cuda, timeout: float | None, rows: Iterable[Component] = ()) -> None:
        self._every_kind = any(row.kind != "library" for row in rows)
        self.timeout = timeout
        self.deadline = request.deadline(timeout)
        self._argument = request.constraint(cuda)
        self.asked_for_major = cuda is not None
        self._tiers: list[Tier] = []
        self._scouted: list[Tier] = []
        self._begun: list[Root] = []

    @property
    def view_is_new(self) -> bool:
        """Whether all of the view's facts were read after this call began."""
        return self.view.serial > self._began

    def restart_clock(self) -> None:
        self.deadline = request.deadline(self.timeout)

    def run(self, search: Callable[[], Steps[T]], *, afresh: bool = True) -> Steps[T]:
        """Run `search` on the cache. Before it may fail for want of a file, it looks `afresh`."""
        require_support()
        began = self._began = cache.serial
        view = cache.current()
        try:
            try:
                yield from self.use(view)
                return (yield from search())
            except (NotFoundError, ManifestError, ValueError):
                if view.serial > began or not afresh:
                    raise
            stale, fresh = self.view, cache.fresher_than(began)
            yield from self.use(fresh)
            result = yield from search()
            cache.replace(stale, self.view)
            return result
        finally:
            for tier in self._scouted:
                tier.scouted = False

    def use(self, view: View) -> Steps[None]:
        view = self.view = cache.widen(view) if self._every_kind else view
        self._tiers, self._begun = [], []
        self.resolver = yield from self.one(view.resolver, "the environment")
        self.wanted = self.resolver.constraint(self._argument)

    def look_ahead(self, components: Iterable[Component], *, everywhere: bool) -> None:
        """Probe the roots of a tier together: of every tier now, or of each when it is reached."""
        with self.view.lock:
            orders = {id(order): order for order in map(self.resolver.tiers, components)}
            tiers = [tier for order in orders.values() for tier in order]
            self._tiers = list(dict.fromkeys(self._tiers + tiers))
            for tier in self._tiers if everywhere else ():
                tier.reached = True

    def _scouts(self) -> list[Spawn]:
        """A task for each root that its first probe did not settle; most roots hold nothing."""
        facts = self.view.facts
        scouts = [Spawn(_scout(self.view, root)) for root in self._begun if _awaited(facts, root)]
        self._begun = []
        for tier in self._tiers:
            if tier.reached and not tier.scouted:
                tier.scouted = True
                self._scouted.append(tier)
                self._begun += [
                    root for root in tier.roots[tier.surveyed :] if _awaited(facts, root)
                ]
        return scouts

    def gather(
        self, question: Callable[[Item], T], items: Iterable[Item], sooner: float = FOREVER
    ) -> Steps[tuple[dict[Item, T], dict[Item, str]]]:
        """The answer for each item, and for each of the rest the place that did not answer."""
        deadline = min(self.deadline, sooner)
        answers: dict[Item, T] = {}
        groups: list[tuple[Pending, list[Item]]] = [(Pending([]), list(items))]
        while True:
            # Read first, so that what arrives by the deadline is still used.
            expired = time.monotonic() >= deadline
            with self.view.lock:
                groups = self._advance(question, groups, answers)
                scouts = self._scouts() if groups else []
            blockers = [(blocker(pending.jobs), waiting) for pending, waiting in groups]
            yield from scouts
            if not all(job for job, _ in blockers):
                continue
            stuck = [(job, waiting) for job, waiting in blockers if job]
            awaited = {job for job, _ in stuck if not (job.done and job.error)}
            if expired or not awaited:
                self.view.spoiled |= bool(stuck) and deadline == self.deadline
                return answers, {
                    item: self._silence(job) for job, waiting in stuck for item in waiting
                }
            pool.hurry([job for pending, _ in groups for job in pending.jobs])
            yield Wait(awaited, deadline)

    def _advance(
        self,
        question: Callable[[Item], T],
        groups: list[tuple[Pending, list[Item]]],
        answers: dict[Item, T],
    ) -> list[tuple[Pending, list[Item]]]:
        """Ask again where facts have come in. Items that wait for the same work form a group."""
        regrouped: dict[object, tuple[Pending, list[Item]]] = {}

        def hold(pending: Pending, items: list[Item]) -> None:
            pending.__traceback__ = None
            regrouped.setdefault(pending.resume or pending, (pending, []))[1].extend(items)

        for pending, items in groups:
            if blocker(pending.jobs):
                hold(pending, items)
                continue
            try:
                if pending.resume:
                    pending.resume[0](*pending.resume[1])
            except Pending as still:
                hold(still, items)
                continue
            for item in items:
                try:
                    answers[item] = question(item)
                except Pending as next_need:
                    hold(next_need, [item])
        return list(regrouped.values())

    def one(self, question: Callable[[], T], what: str) -> Steps[T]:
        answers, silent = yield from self.gather(lambda _: question(), [what])
        if silent:
            raise timed_out(what, silent[what])
        return answers[what]

    def major(self) -> Steps[int | None]:
        """The chosen CUDA major; None if there is none, or it is not settled in time."""
        choices, _ = yield from self.gather(self.resolver.choice, [self.wanted])
        return choices[self.wanted].major if choices else None

    def resolve(
        self, rows: list[Component], architecture: str | None = None, *, required: bool = False
    ) -> Steps[tuple[list[Trail], list[Missing]]]:
        """The finished trails, and what is missing. A miss raises if `required` or overridden."""
        resolver, wanted = self.resolver, self.wanted
        self.look_ahead(rows, everywhere=False)
        if len(rows) > _MANY:
            # At first they all wait for the same roots, so one of them does that for the rest.
            yield from self.gather(
                resolver.first_candidate, rows[:1], time.monotonic() + _HEAD_START
            )
        answers, silent = yield from self.gather(
            lambda row: resolver.resolve(row, wanted, architecture), rows
        )
        trails = [answers[row] for row in rows if row in answers]
        messages.log(resolver, trails)
        missing = []
        for row in rows:
            if row in silent:
                if required:
                    raise timed_out(f"the {row.kind} {row.name}", silent[row])
                missing.append(Missing(row.name, row.kind, f"timed out: {silent[row]}", True))
            elif not answers[row].winner:
                if required or row in resolver.order.overrides:
                    by_major = row.package.has_major and row not in resolver.order.overrides
                    major = (yield from self.major()) if by_major else None
                    raise messages.not_found(resolver, answers[row], major)
                missing.append(Missing(row.name, row.kind, messages.reason(resolver, answers[row])))
        return trails, missing

    def _silence(self, job: Job) -> str:
        place = job.call[1][0] if job.call[1] else "this process"
        if job.done and isinstance(job.error, OSError):
            return f"{place} did not answer ({job.error.strerror})"
        return f"{place} did not answer within the timeout of {self.timeout or 0:.3g} s"


def timed_out(what: str, silence: str) -> SearchTimeoutError:
    return SearchTimeoutError(
        f"cannot settle {what}: {silence}.",
        "Restore that file system, take it off the search path, or pass a longer timeout=.",
    )


def _awaited(facts: Facts, root: Root) -> Job | None:
    """Survey `root` as far as the facts go. Errors are left to the search that needs it."""
    try:
        root.installs(facts)
    except Pending as pending:
        job = blocker(pending.jobs) or pending.jobs[0]
        return None if job.done and job.error else job
    except ManifestError:
        pass
    return None


def _scout(view: View, root: Root) -> Steps[None]:
    while True:
        with view.lock:
            job = _awaited(view.facts, root)
        if job is None:
            return
        yield Wait([job], FOREVER)
