"""Works out which files loading a library takes, so that the system's loader never has to guess."""

from __future__ import annotations

import os
from time import monotonic

from .. import _catalog as catalog
from .. import _filenames as filenames
from .._disk import copies, probes, process
from .._disk.layouts import child
from .._errors import LoadError, PathfinderError
from .._flaws import CUT_SHORT, is_kind
from .._jobs import Silence
from .._versions import ANY_MAJOR
from .._waiting import briefly, together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Sequence

    from .._catalog import Component
    from .._disk.copies import Copy
    from .._disk.probes import File, Listing
    from .._jobs import Job
    from .._session import Session

#: How long a load waits for what it can do without: the profiles, and libraries opened later.
PATIENCE = 0.5


class Step:
    """One file to open: a library's `copy`, or one of the parts of the library `owner`."""

    def __init__(self, owner: Component, file: File, copy: Copy | None) -> None:
        self.owner = owner
        self.file = file
        self.copy = copy
        #: Loaded first: what it cannot load without, and what it will open later if it is there.
        self.needs: list[Step] = []
        self.opens: list[Step] = []
        #: Loaded after it, since they may need it.
        self.parts: list[Step] = []
        self.error: PathfinderError | None = None
        #: What to do if dlopen fails, where the plan can already tell.
        self.advice = ""

    def refusal(self, why: str, *advice: str) -> LoadError:
        return LoadError(f"cannot load {self.owner.name} from {self.file.path}: {why}", *advice)

    def clash(self, held: str) -> LoadError:
        """The error for when the process holds the file `held` under the same name."""
        if held.removesuffix(process.DELETED) in (self.file.path, self.file.real):
            return self.refusal(
                "it was reinstalled while this process had it loaded.", "Restart the process."
            )
        return self.refusal(
            f"another copy, {held}, is already loaded in this process.",
            "Load this one before anything else brings in that one, or remove one of them.",
        )


class Planner:
    """`mapped` is all code in the process; `held` are the files of it that could be NVIDIA's."""

    def __init__(
        self,
        session: Session,
        mapped: tuple[str, ...],
        held: list[File],
        lean: Container[Component] = (),
    ) -> None:
        self._session = session
        #: The libraries whose parts are left to them, where they are sure to reach those.
        self._lean = lean
        self._resolver = session.resolver
        self._facts = session.resolver.facts
        self._windows = self._facts.platform.windows
        self._mapped = mapped
        self._held = {file.soname.lower(): file for file in held}
        self._held_files = {file.identity for file in held}
        self._steps: dict[object, Step] = {}
        self._unfilled: list[Step] = []

    async def plan(self, wanted: list[Copy]) -> list[Step]:
        """A step for each of `wanted`. Libraries may need each other, so it goes by rounds."""
        steps = []
        found = await self._session.gather(map(self._step_of, wanted))
        for copy, step in zip(wanted, found, strict=True):
            if isinstance(step, Silence):
                error = self._session.timed_out(f"the library {copy.component.name}", step)
                step = Step(copy.component, copy.file, copy)
                step.error = error
            steps.append(step)
        while batch := self._unfilled:
            self._unfilled = []
            # A slow low root may have used up the search's time; what was found still gets loaded.
            self._session.deadline = max(self._session.deadline, monotonic() + PATIENCE)
            silences = await self._session.gather(map(self._fill, batch))
            for step, silence in zip(batch, silences, strict=True):
                if silence:
                    step.error = self._session.timed_out(f"what {step.owner.name} needs", silence)
        return steps

    def _library(self, path: str) -> Job[File]:
        return self._facts.probe(probes.check_library, path, self._facts.platform)

    def _listing(self, folder: str) -> Job[Listing]:
        return self._facts.probe(probes.list_folder, folder, self._windows)

    async def _step_of(self, copy: Copy) -> Step:
        # A manifest's copy has only been held against its fingerprint so far.
        file = copy.file if copy.file.linkage else await self._library(copy.path)
        return self._step(copy.component, file, copy)

    def _step(self, owner: Component, file: File, copy: Copy | None) -> Step:
        key = file.identity or file.path
        if key not in self._steps:
            self._unfilled.append(self._steps.setdefault(key, Step(owner, file, copy)))
        return self._steps[key]

    async def _fill(self, step: Step) -> None:
        try:
            if step.file.flaw:
                raise _damaged(step, step.file)
            if step.file.identity not in self._held_files:
                self._refuse_second_copy(step)
                await self._add_needs(step)
            if step.copy:
                if step.owner.parts:
                    await self._add_parts(step)
                for name in step.owner.opens + step.owner.may_open:
                    if later := await briefly(PATIENCE, self._opened_later(step, name)):
                        step.opens.append(later)
        except LoadError as error:
            step.error = error

    def _refuse_second_copy(self, step: Step) -> None:
        file = step.file
        rivals = [self._held.get(file.soname.lower())]
        if step.copy and step.copy.source == "override":
            rivals += [held for name, held in self._held.items() if self._row(name) is step.owner]
        if rival := next(filter(None, rivals), None):
            raise step.clash(rival.path)
        for path in (file.path + process.DELETED, file.real + process.DELETED):
            if path in self._mapped:
                raise step.clash(path)

    def _row(self, name: str) -> Component | None:
        known = filenames.identify_library(name, self._windows)
        return known[0] if known else None

    async def _add_needs(self, step: Step) -> None:
        """A name that gets no step is left to the system's loader."""
        for name in step.file.needed:
            if name.startswith(filenames.GLIBC):
                continue
            row = self._row(name)
            need = await (self._library_for(step, row, name) if row else self._sibling(step, name))
            if need:
                step.needs.append(need)
        # The loader looks there for what is not in the process, and hangs on a dead folder.
        if folders := await self._facts.probe(process.loader_path):
            mapped = [os.path.basename(path) for path in self._mapped]
            absent = (n for n in step.file.needed if not any(m.startswith(n) for m in mapped))
            if not all(map(self._row, absent)):
                await together(map(self._listing, folders))

    async def _sibling(self, user: Step, name: str) -> Step | None:
        if name.lower() in self._held:
            return None
        if not (path := await self._beside(user.file, name)):
            return await self._in_a_wheel(name) if name.startswith(filenames.NVIDIA) else None
        file = await self._library(path)
        if filenames.is_part(user.owner, name, self._windows):
            return self._step(user.owner, file, None)
        if is_kind(file.flaw, CUT_SHORT):
            raise _damaged(user, file)
        is_own = user.copy and user.copy.source == "wheel" and name.startswith(filenames.NVIDIA)
        return self._step(user.owner, file, None) if is_own and not file.flaw else None

    async def _in_a_wheel(self, name: str) -> Step | None:
        """A library that no row knows, where the system's loader would not look."""
        from .._file_rows import row_for

        row = row_for(name)
        trail = await briefly(PATIENCE, self._resolver.resolve(row)) if row else None
        copy = trail.winner if trail else None
        return await self._step_of(copy) if copy and copy.source == "wheel" else None

    async def _winner(self, row: Component) -> Copy | None:
        """The answer's copy of a dependency. An override that leads nowhere raises."""
        trail = await self._resolver.resolve(row)
        if row in self._resolver.order.overrides and not trail.winner:
            from .._choose.refusal import not_found

            raise not_found(self._resolver, trail, None)
        return trail.winner

    async def _answers_to(self, copy: Copy, name: str) -> bool:
        return (await self._library(copy.path)).answers_to(name)

    async def _library_for(self, user: Step, row: Component, name: str) -> Step | None:
        if (winner := await self._winner(row)) and await self._answers_to(winner, name):
            return await self._step_of(winner)
        # The answer has none with that SONAME, as for an override built for another major.
        others = (await self._resolver.every_copy(row)).copies
        if path := await self._beside(user.file, name):
            others.insert(0, (await self._resolver.check((row, path, "dependency", None)), None))
        own_majors = user.copy.origin.majors if user.copy else ()
        fitting = [other for other in others if await self._answers_to(other[0], name)]
        for copy, objection in fitting:
            same_major = len(own_majors) == 1 and own_majors[0] in copy.origin.majors
            if not copy.flaw and (same_major or not objection):
                return await self._step_of(copy)
        advice = await self._remedy(name, own_majors)
        if fitting:
            # Left to itself, the loader would bind that copy, or crash on it.
            copy, objection = fitting[0]
            raise user.refusal(
                f"it needs {name}, and {copy.path} is {copy.flaw or objection}.", advice
            )
        user.advice = user.advice or f"It needs {name}, which was not found. {advice}"
        return None

    async def _remedy(self, name: str, majors: Sequence[int]) -> str:
        from .._choose.remedies import remedy
        from .._file_rows import row_for

        row = row_for(name)
        major = majors[0] if len(majors) == 1 else (await self._resolver.choice()).major
        return remedy(self._resolver, [await self._resolver.resolve(row)], major) if row else ""

    async def _opened_later(self, step: Step, name: str) -> Step | None:
        row, majors = catalog.library(name), step.copy.origin.majors if step.copy else ANY_MAJOR
        copy = await self._winner(row)
        if copy and copy.source != "override" and not _overlap(copy.origin.majors, majors):
            # It was asked for by a file name of another major than the answer's.
            others = [other for other, _ in (await self._resolver.every_copy(row)).copies]
            copy = next(
                (c for c in others if not c.flaw and _overlap(c.origin.majors, majors)), None
            )
        if not copy or (name in step.owner.may_open and await self._reaches(step.file, copy.path)):
            return None
        return await self._step_of(copy)

    async def _add_parts(self, step: Step) -> None:
        """Once they are in the process, anyone can open them by bare name."""
        files = await self._parts_in(step, step.file.folders)
        files = files or await briefly(PATIENCE, self._parts_elsewhere(step)) or []
        if files and step.owner in self._lean and await self._reaches(step.file, files[0].path):
            return
        for part in {part.soname: part for part in reversed(files)}.values():
            if is_kind(part.flaw, CUT_SHORT):
                raise _damaged(step, part)
            if not part.flaw and part.soname.lower() not in self._held:
                step.parts.append(self._step(step.owner, part, None))

    async def _parts_in(self, step: Step, folders: list[str]) -> list[File]:
        for folder in folders:
            job = self._facts.study(copies.parts_in, folder, step.owner, step.file.soname)
            if files := await job:
                return files
        return []

    async def _parts_elsewhere(self, step: Step) -> list[File]:
        """Freezing tools copy a library without its parts. Those of the same build come first."""
        trail = await self._resolver.every_copy(step.owner)
        twins = [c.file for c, why in trail.copies if not why and c.file.soname == step.file.soname]
        twins.sort(key=lambda twin: twin.size != step.file.size)
        return await self._parts_in(step, [folder for twin in twins for folder in twin.folders])

    async def _beside(self, file: File, name: str) -> str | None:
        for folder in file.folders:
            names = (await self._listing(folder)).names
            if self._windows:
                name = next((one for one in names if one.lower() == name.lower()), name)
            if name in names:
                return child(folder, name)
        return None

    async def _reaches(self, user: File, path: str) -> bool:
        """Whether `user`, asking by bare name, is sure to get the file `path`."""
        home, name = os.path.split(path)
        # After a link, ".." leads elsewhere than it seems to, so such an entry is not relied on.
        if home not in (os.path.normpath(one) for one in user.search_path if ".." not in one):
            return False
        ahead = [one for one in await self._facts.probe(process.loader_path) if one != home]
        return not any(name in one.names for one in await together(map(self._listing, ahead)))


def _overlap(these: range, those: range) -> bool:
    return these.start < those.stop and those.start < these.stop


def _damaged(step: Step, file: File) -> LoadError:
    return LoadError(
        f"cannot load {step.owner.name}: {file.path} is {file.flaw}.", "Install it again."
    )


def in_order(steps: list[Step]) -> list[Step]:
    """`steps` and all that they take, dependencies first."""
    seen: set[Step] = set()
    ordered: list[Step] = []

    def visit(step: Step) -> None:
        if step not in seen:
            seen.add(step)
            for earlier in () if step.error else step.needs + step.opens:
                visit(earlier)
            ordered.append(step)
            for part in () if step.error else step.parts:
                visit(part)

    for step in steps:
        visit(step)
    return ordered
