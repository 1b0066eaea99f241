"""Works out which files loading a library takes, so that the system's loader never has to guess."""

from __future__ import annotations

import os

from .. import _catalog as catalog
from .. import _filenames as filenames
from .._choose import messages
from .._choose.resolver import parts_in, soname
from .._disk import process
from .._disk.facts import Pending, each
from .._disk.layouts import Candidate, child
from .._errors import LoadError
from .loader import clash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._choose.resolver import Resolver
    from .._disk.copies import Copy
    from .._disk.probes import File
    from .._request import Constraint


_GLIBC = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libutil.so", "ld-linux")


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
        self.error: LoadError | None = None


class Planner:
    """Any method may raise Pending. `held` are the files in the process, as far as they matter."""

    def __init__(self, resolver: Resolver, wanted: Constraint | None, held: list[File]) -> None:
        self._resolver = resolver
        self._facts = resolver.facts
        self._windows = resolver.env.platform.windows
        self._wanted = wanted
        self._held = {soname(file).lower(): file for file in held}
        self._held_files = {file.identity for file in held}
        self._steps: dict[object, Step] = {}
        self._filled: set[Step] = set()
        #: Whether to wait for the libraries that are only opened later, or go without them.
        self.patient = True

    def _is_held(self, step: Step) -> bool:
        return step.file.identity in self._held_files

    def plan(self, copy: Copy) -> Step:
        return self._step(copy.component, self._facts.library(copy.path), copy)

    def _step(self, owner: Component, file: File, copy: Copy | None) -> Step:
        key = file.identity or file.path
        step = self._steps.get(key) or self._steps.setdefault(key, Step(owner, file, copy))
        # Marked first, because libraries may need each other.
        if step not in self._filled:
            self._filled.add(step)
            try:
                each(lambda fill: fill(step), (self._check, self._add_needs, self._add_later))
            except LoadError as error:
                step.error = error
            except BaseException:
                self._filled.remove(step)
                raise
        return step

    def _check(self, step: Step) -> None:
        if step.file.flaw:
            raise self._damaged(step, step.file)
        rivals = [self._held.get(soname(step.file).lower())]
        if step.owner in self._resolver.order.overrides and step.copy:
            rivals += [file for name, file in self._held.items() if self._row(name) is step.owner]
        if not self._is_held(step) and (rival := next(filter(None, rivals), None)):
            raise clash(step, rival)

    def _row(self, name: str) -> Component | None:
        known = filenames.identify_library(name, self._windows)
        return known[0] if known else None

    def _add_needs(self, step: Step) -> None:
        if step.file.linkage and not self._is_held(step):
            names = [name for name in step.file.linkage.needed if not name.startswith(_GLIBC)]
            needs = each(lambda name: self._needed(step, name), names)
            step.needs = [need for need in needs if need]
            self._require_loader_path(step.file.linkage.needed)

    def _require_loader_path(self, needed: tuple[str, ...]) -> None:
        """The loader looks there for what is not in the process, and hangs on a dead folder."""
        if folders := self._facts.get(process.loader_path):
            mapped = [os.path.basename(path) for path in self._facts.get(process.mapped_code)]
            absent = (n for n in needed if not any(name.startswith(n) for name in mapped))
            if not all(map(self._row, absent)):
                each(self._facts.listing, folders)

    def _needed(self, user: Step, name: str) -> Step | None:
        """The file to load for `name`; None leaves it to the system's loader."""
        if row := self._row(name):
            return self._needed_library(user, row, name)
        if name.lower() in self._held:
            return None
        if not (path := self._beside(user.file, name)):
            return None
        file = self._facts.library(path)
        if filenames.is_part(user.owner, name, self._windows):
            return self._step(user.owner, file, None)
        if file.flaw and file.flaw.startswith("cut short"):
            raise self._damaged(user, file)
        return None

    def _winner(self, row: Component) -> Copy | None:
        """The answer's copy of a dependency. An override that leads nowhere raises."""
        trail = self._resolver.resolve(row, self._wanted)
        if row in self._resolver.order.overrides and not trail.winner:
            raise messages.not_found(self._resolver, trail, None)
        return trail.winner

    def _needed_library(self, user: Step, row: Component, name: str) -> Step | None:
        def answers(copy: Copy) -> bool:
            known_as = soname(self._facts.library(copy.path))
            return name.lower() in (known_as.lower(), os.path.basename(copy.path).lower())

        if (winner := self._winner(row)) and answers(winner):
            return self.plan(winner)
        # The answer has none with that SONAME, as for an override built for another major.
        copies = list(self._resolver.resolve(row, self._wanted, to_the_end=True).copies)
        if path := self._beside(user.file, name):
            copies.insert(0, (self._resolver.check(Candidate(row, path, "dependency")), None))
        own_majors = user.copy.origin.majors if user.copy else ()
        fitting = [(copy, objection) for copy, objection in copies if answers(copy)]
        for copy, objection in fitting:
            same_major = len(own_majors) == 1 and own_majors[0] in copy.origin.majors
            if not copy.flaw and (same_major or not objection):
                return self.plan(copy)
        if fitting:
            # Left to itself, the loader would bind that copy, or crash on it.
            copy, objection = fitting[0]
            raise LoadError(
                f"cannot load {user.owner.name} from {user.file.path}: it needs {name}, and "
                f"{copy.path} is {copy.flaw or objection}.",
                messages.install_hint(row, self._resolver.choice(self._wanted).major, self._wanted),
            )
        return None

    def _add_later(self, step: Step) -> None:
        if not step.copy or step.file.flaw:
            return
        each(lambda fill: fill(step), (self._add_opens, self._add_parts))

    def _add_opens(self, step: Step) -> None:
        def later(name: str) -> Step | None:
            try:
                if not (copy := self._winner(catalog.library(name))):
                    return None
                if name in step.owner.may_open and self._reaches([step.file], [copy.path]):
                    return None
                return self.plan(copy)
            except Pending:
                if self.patient:
                    raise
                return None

        step.opens = [one for one in each(later, step.owner.opens + step.owner.may_open) if one]

    def _add_parts(self, step: Step) -> None:
        parts = self._parts(step.owner, step.file)
        if cut := next((p for p in parts if p.flaw and p.flaw.startswith("cut short")), None):
            raise self._damaged(step, cut)
        parts = [part for part in parts if not part.flaw]
        if not (
            step.owner.large_parts and self._reaches([step.file, *parts], [p.path for p in parts])
        ):
            absent = [part for part in parts if soname(part).lower() not in self._held]
            step.parts = each(lambda part: self._step(step.owner, part, None), absent)

    def _parts(self, owner: Component, file: File) -> list[File]:
        """The parts beside a library, one for each SONAME."""
        for folder in _folders_of(file) if owner.parts else ():
            if files := parts_in(self._facts, folder, owner, file):
                return list({soname(part): part for part in reversed(files)}.values())
        return []

    def _search_path(self, file: File) -> list[str]:
        """The folders that a library names for its own look-ups."""
        entries = file.linkage.search_path if file.linkage else ""
        origin = os.path.dirname(file.path)
        spelled = entries.replace("${ORIGIN}", origin).replace("$ORIGIN", origin).split(":")
        # After a link, ".." leads elsewhere than it seems to, so such an entry is not relied on.
        return [os.path.normpath(one) for one in spelled if one.startswith("/") and ".." not in one]

    def _beside(self, file: File, name: str) -> str | None:
        for folder in _folders_of(file):
            names = self._facts.listing(folder).names
            if self._windows:
                name = next((one for one in names if one.lower() == name.lower()), name)
            if name in names:
                return child(folder, name)
        return None

    def _reaches(self, users: list[File], paths: list[str]) -> bool:
        """Whether each of `users`, asking by bare name, gets exactly the files `paths`."""
        homes = {os.path.dirname(path) for path in paths}
        if not all(homes <= set(self._search_path(user)) for user in users):
            return False
        names = {os.path.basename(path) for path in paths}
        ahead = self._facts.get(process.loader_path)
        rivals = each(self._facts.listing, [folder for folder in ahead if folder not in homes])
        return not any(names & listing.names for listing in rivals)

    @staticmethod
    def _damaged(step: Step, file: File) -> LoadError:
        return LoadError(
            f"cannot load {step.owner.name}: {file.path} is {file.flaw}.", "Install it again."
        )


def _folders_of(file: File) -> list[str]:
    return list(dict.fromkeys(map(os.path.dirname, (file.path, file.real))))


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
