"""Which copy wins, and why. It does no I/O and keeps no module state.

`Surveyor` is one call's access to the roots: which apply to a row, and the jobs that read them.
"""

from __future__ import annotations

from .. import _request as request
from .._catalog import DRIVER
from .._disk import copies, roots
from .._disk.order import Tier
from .._jobs import pool
from .._waiting import Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from .._catalog import Component
    from .._disk import Facts, packages
    from .._disk.copies import Copy
    from .._disk.layouts import Candidate
    from .._disk.order import SearchOrder
    from .._flaws import Flaw
    from .._jobs import Job
    from .._request import Constraint


class Trail:
    """The search for one component: each copy that it met, with the objection to it if any."""

    #: After a miss: the wheels of its package that are installed, of any major.
    wheels: Sequence[packages.Dist] = ()
    #: The one of them that is for this answer, and whether it has lost the file.
    own_wheel: packages.Dist | None = None
    is_gone = False

    def __init__(self, component: Component, tiers: list[Tier], architecture: str | None) -> None:
        self.component = component
        self.tiers = tiers
        self.architecture = architecture
        self.copies: list[tuple[Copy, Flaw | None]] = []
        self.winner: Copy | None = None
        self.last_root: roots.Survey | None = None


class Surveyor:
    def __init__(
        self,
        facts: Facts,
        order: SearchOrder,
        held: tuple[str, ...],
        argument: Constraint | None,
        every_kind: bool,
    ) -> None:
        """`held` are the files in this process that could be NVIDIA's."""
        self.facts = facts
        self.order = order
        self.env = order.env
        self.held = held
        self.wanted = argument or request.constraint(order.cuda_setting, "ASYNC_PATHFINDER_CUDA")
        self.loaded = Tier("this process", [(roots.loaded, "", held)] if held else [])
        #: The folders where the package that is being served looks by itself.
        self.ahead: list[Tier] = []
        self.every_kind = every_kind
        #: For each wheel, the packages that require it and their pins; see `ask_who_requires`.
        self.required_by: dict[str, list[tuple[str, str]]] = {}
        self.started: dict[Tier, list[Job[roots.Survey]]] = {}
        #: The rows that have been resolved.
        self.trails: dict[Component, Trail] = {}

    def tiers(self, row: Component) -> list[Tier]:
        if row.base in self.order.overrides:
            return [self.order.overrides[row.base]]
        if not (row.windows if self.env.platform.windows else row.linux):
            return []
        if self.ahead and row.package.role != DRIVER:
            return [self.loaded, *self.ahead, *self.order.tiers(row)]
        return [self.loaded, *self.order.tiers(row)]

    async def reach(self, tiers: Iterable[Tier]) -> None:
        """Have all roots of `tiers` probed, from now on and at the same time."""
        new: dict[Job[roots.Survey], list[Job[roots.Survey]]] = {}
        for tier in tiers:
            if tier not in self.started:
                jobs = [self.facts.study(roots.Survey, self.every_kind, *r) for r in tier.roots]
                self.started[tier] = jobs
                if jobs := [job for job in jobs if not job.done]:
                    new |= {jobs[0]: jobs} if tier.is_one_root else {job: [job] for job in jobs}
        if new:
            await Survey([*new.values()])

    async def surveys(self, tier: Tier) -> list[Job[roots.Survey]]:
        if tier not in self.started:
            await self.reach([tier])
        return self.started[tier]

    def check(self, candidate: Candidate) -> Job[Copy]:
        if candidate[2] == "manifest":
            from .._disk import pins

            return self.facts.study(pins.check, candidate[0], candidate[1], candidate[3])
        return self.facts.study(copies.check, *candidate)

    async def check_wheels(self, rows: list[Component]) -> None:
        """Begin to check the wheels' copies of `rows`, which nearly always win."""
        for job in self.started.get(self.order.wheels, ()):
            index = (await job).index
            for row in rows:
                if row in index:
                    pool.hurry(self.check(index[row][0]))

    def admits(self, copy: Copy) -> bool:
        """Whether the caller's `cuda=` allows it."""
        if not self.wanted:
            return True
        in_range = any(major in copy.origin.majors for major in self.wanted.majors)
        return in_range and self.wanted.admits(copy.origin.cuda)

    async def users_by_major(self) -> dict[int, list[str]]:
        """This reads every package's metadata, so it is for when two majors compete."""
        from .._disk import distributions

        return await self.facts.study(distributions.users_by_major, self.env.sites)

    async def ask_who_requires(self) -> None:
        """Before advice to install or replace a wheel, which must not break another package."""
        from .._disk import distributions

        self.required_by = await self.facts.study(distributions.required_by, self.env.sites)
