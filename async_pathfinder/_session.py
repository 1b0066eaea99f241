"""One call's search: its View of the machine, its Resolver and its clock."""

from __future__ import annotations

from . import _request as request
from ._cache import cache, tick
from ._choose import messages
from ._choose.resolver import Resolver
from ._disk import process
from ._disk.order import SearchOrder
from ._errors import ManifestError, NotFoundError, SearchTimeoutError, UnknownNameError
from ._jobs import Silence, pool
from ._model import Missing
from ._platforms import PLATFORMS, host_name
from ._waiting import briefly, gather, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterable

    from ._cache import View
    from ._catalog import Component
    from ._choose import Trail
    from ._jobs import T
    from ._types import Cuda

#: Enough for a healthy network disk, and no great loss where a root is dead.
_HEAD_START = 0.05


def unsupported() -> str | None:
    """Why there can be no CUDA in this interpreter, if so."""
    name = host_name()
    return None if name in PLATFORMS else f"CUDA does not run on {name}"


def require_support() -> None:
    if reason := unsupported():
        raise NotFoundError(f"{reason}; it needs 64-bit Python on Linux or Windows.")


class Session:
    view: View
    resolver: Resolver

    def __init__(self, cuda: Cuda, timeout: float | None, rows: Iterable[Component] = ()) -> None:
        self._every_kind = any(row.kind != "library" for row in rows)
        self.timeout = timeout
        self.deadline = request.deadline(timeout)
        self.argument = request.constraint(cuda)
        self.began = tick()

    def restart_clock(self) -> None:
        self.deadline = request.deadline(self.timeout)

    async def run(self, search: Callable[[], Awaitable[T]], *, afresh: bool = True) -> T:
        """Run `search` on the cache. Before it may fail for want of a file, it looks `afresh`."""
        require_support()
        try:
            await self.use(cache.current())
            return await search()
        except (NotFoundError, ManifestError, UnknownNameError, ValueError):
            if self.view.born > self.began or not afresh:
                raise
        stale = self.view
        await self.use(cache.born_after(self.began))
        result = await search()
        cache.replace(stale, self.view)
        return result

    async def use(self, view: View) -> None:
        self.view = view
        await self.one(view.prepare(), "the environment")
        order, held = await view.facts.probe(SearchOrder), process.possibly_ours(await view.process)
        self.resolver = Resolver(view.facts, order, held, self.argument, self._every_kind)

    async def gather(self, works: Iterable[Awaitable[T]]) -> list[T | Silence]:
        """Each one's result, or the Silence of the place that it was waiting for."""
        results = await within(self.deadline, gather(works))
        if any(isinstance(result, Silence) for result in results):
            pool.suspect_all()
        return results

    async def one(self, work: Awaitable[T], what: str) -> T:
        (result,) = await self.gather([work])
        if isinstance(result, Silence):
            raise self.timed_out(what, result)
        return result

    async def major(self) -> int | None:
        """The chosen CUDA major; None if there is none, or it is not settled in time."""
        (choice,) = await self.gather([self.resolver.choice()])
        return None if isinstance(choice, Silence) else choice.major

    async def look_everywhere(self, rows: list[Component]) -> None:
        """Probe all tiers now. Otherwise each is probed when the search comes to it."""
        await self.resolver.reach(tier for row in rows for tier in self.resolver.tiers(row))
        # Nearly all rows would wait for the major. Settled first, it spares each of them a wait.
        await briefly(_HEAD_START, self._head_start(rows))

    async def _head_start(self, rows: list[Component]) -> None:
        await self.resolver.check_wheels(rows)
        await self.resolver.choice()

    async def resolve(
        self, rows: list[Component], architecture: str | None = None, *, required: bool = False
    ) -> tuple[list[Trail], list[Missing]]:
        """The finished trails, and what is missing. A miss raises if `required` or overridden."""
        resolver = self.resolver
        results = await self.gather(resolver.resolve(row, architecture) for row in rows)
        trails = [result for result in results if not isinstance(result, Silence)]
        messages.log(resolver, trails)
        missing = []
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, Silence):
                if required:
                    raise self.timed_out(f"the {row.kind} {row.label}", result)
                missing.append(Missing(row.name, row.kind, self.lateness(result), True))
            elif not result.winner:
                overridden = row.base in resolver.order.overrides
                if required or overridden:
                    major = await self.major() if row.package.has_major and not overridden else None
                    if result.wheels and result.copies:
                        await self.gather([resolver.ask_who_requires()])
                    from ._choose.refusal import not_found

                    raise not_found(resolver, result, major)
                missing.append(
                    Missing(row.name, row.kind, messages.reason(resolver, result), False)
                )
        return trails, missing

    def _describe(self, silence: Silence) -> str:
        how = f"within the timeout of {self.timeout or 0:.3g} s"
        return (
            f"{silence.place} did not answer {f'({silence.failure})' if silence.failure else how}"
        )

    def lateness(self, silence: Silence) -> str:
        return f"timed out: {self._describe(silence)}"

    def timed_out(self, what: str, silence: Silence) -> SearchTimeoutError:
        return SearchTimeoutError(
            f"cannot settle {what}: {self._describe(silence)}.",
            "Restore that file system, take it off the search path, or pass a longer timeout=.",
        )
