"""`load_all()` without names: whatever is there, less what could harm the process."""

from __future__ import annotations

from .. import _filenames as filenames
from .._disk import packages
from .._waiting import briefly, together
from .libraries import Loading
from .plan import PATIENCE, Step, in_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk.copies import Copy


class Everything(Loading):
    async def choose(self) -> list[Copy]:
        return self.without_unnamed(await super().choose())

    async def approve(self, steps: list[Step]) -> list[Step]:
        """Leave out what would take a SONAME from a package that needs another file."""
        if self.session.resolver.wanted:
            return steps
        planned = in_order(steps)
        claims = await together(briefly(PATIENCE, self._claim(step)) for step in planned)
        reasons = {step: claim for step, claim in zip(planned, claims, strict=True) if claim}
        for step in planned if reasons else ():
            step.opens = [later for later in step.opens if later not in reasons]
            if need := next((need for need in step.needs if need in reasons), None):
                reasons.setdefault(step, f"it needs {need.file.soname}")
        self.notes += [
            f"{step.owner.name} was left out: {reasons[step]}. To load it, pass cuda= or name it"
            for step in steps
            if step in reasons
        ]
        return [step for step in steps if step not in reasons]

    async def _claim(self, step: Step) -> str | None:
        resolver, ours, name = self.session.resolver, step.copy, step.file.soname
        if (
            not ours
            or ours.source in ("loaded", "override")
            or not ours.component.package.has_major
        ):
            return None
        # A package that bundles a library was built with that one, and the system's may be older.
        if ours.source not in ("wheel", "manifest"):
            bundlers = await resolver.facts.study(packages.bundlers, resolver.env.sites)
            if bundler := bundlers.get(name.lower()):
                return f"{bundler} brings its own {name}"
        known = filenames.identify_library(name, resolver.env.platform.windows)
        if known and len(filenames.majors_of(*known, resolver.env.platform.windows)) == 1:
            return None
        for rival, objection in (await resolver.every_copy(ours.component)).copies:
            if objection and not rival.flaw and rival.file.soname == name:
                for major, users in (await resolver.users_by_major()).items():
                    if major in rival.origin.majors and major not in ours.origin.majors:
                        return f"{users[0]} needs the {name} of CUDA {major}, {rival.path}"
        return None
