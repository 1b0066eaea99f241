"""What a target asks for at one CUDA major, worked out from what was read of it. No I/O.

The evidence, strongest first: the dynamic sections of its binaries, the library names that they
hold for a later dlopen, its requirements, and its name.
"""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .._catalog import CUDART, DRIVER, LIBRARIES, UNLISTED
from .._file_rows import owner_of, row_for
from .._filenames import LINUX_NVIDIA
from .._versions import ANY_MAJOR, NEWEST_KNOWN_MAJOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable

    from .._catalog import Component
    from .._disk.binaries import Binary
    from .._disk.targets import Target

LINKED, HELD, REQUIRED, OPTIONAL = "linked", "held", "required", "optional"
#: Needed by one of NVIDIA's libraries that it needs.
INDIRECT = "indirect"
#: Named like NVIDIA's libraries, but somebody else's, or the driver's own.
_LOOKALIKES = ("libcurl", "libcups", "libnvidia-", "libnvme")
_ANY = frozenset(ANY_MAJOR)


class Need:
    """One library. Any of `rows` will do, and the first is preferred."""

    def __init__(self, rows: list[Component], evidence: str) -> None:
        self.rows = rows
        self.evidence = evidence
        self.users: list[User] = []
        #: What its own dynamic section names.
        self.links: list[Need] = []
        self.is_driver = rows[0].package.role == DRIVER


class User:
    """A binary that uses CUDA. It also needs all that the package's own libraries link for it."""

    def __init__(self, binary: Binary, linked: list[Component]) -> None:
        self.file = binary.file
        self.linked = linked
        self.names_parts = any(_is_part(row) for row in linked + binary.held)
        #: For each library, the names that it tries, newest first.
        self.held: dict[Component, list[Component]] = {}
        for row in sorted(binary.held, key=_numbers, reverse=True):
            whole = (owner_of(row.file) or row) if _is_part(row) else row.base
            rows = self.held.setdefault(whole, [])
            if _numbers(row) and not _is_part(row):
                rows.append(row)
            elif _numbers(row) and whole.majors_by_abi:  # A part of cuDNN has cuDNN's number.
                rows.append(row_for(_whole_name(whole, row)) or whole)
        self.linked_majors = _common(frozenset(row.majors) for row in linked)
        tried = (
            frozenset(m for r in rows for m in r.majors) for rows in self.held.values() if rows
        )
        self.majors = (
            self.linked_majors
            if linked and _is_bounded(self.linked_majors)
            else _common([self.linked_majors, *tried])
        )


def _numbers(row: Component) -> tuple[int, ...]:
    return (filenames.split_library(row.file, bool(row.windows)) or ("", ()))[1]


def _is_part(row: Component) -> bool:
    return bool(row.parts) and row.base is row


def _whole_name(whole: Component, part: Component) -> str:
    abi = _numbers(part)[0]
    return f"{whole.windows}64_{abi}.dll" if part.windows else f"{whole.linux}.so.{abi}"


def _common(sets: Iterable[frozenset[int]]) -> frozenset[int]:
    """Evidence that contradicts narrower evidence is ignored."""
    majors = _ANY
    for one in sorted(sets, key=len):
        majors = majors & one or majors
    return majors


def _is_bounded(majors: frozenset[int]) -> bool:
    return ANY_MAJOR[-1] not in majors


def maybe_nvidias(target: Target) -> list[Component]:
    """Rows for what it links and does not hold, where the name looks like one of NVIDIA's."""
    own = {os.path.basename(binary.file.path) for binary in target.binaries}
    names = {name for binary in target.binaries for name in binary.file.needed} - own
    rows = (
        row_for(n)
        for n in sorted(names)
        if n.startswith(LINUX_NVIDIA) and not n.startswith(_LOOKALIKES)
    )
    return [row for row in rows if row and row.package is UNLISTED]


class Demand:
    """`unlisted` are the names of NVIDIA's files here that no row knows, and a binary may link."""

    def __init__(self, target: Target, unlisted: Container[str]) -> None:
        self.target = target
        self._unlisted = unlisted
        self._own = {
            name.lower(): binary
            for binary in target.binaries
            for name in (binary.file.soname, os.path.basename(binary.file.path))
        }
        self.bundled = [binary for binary in target.binaries if binary.row]
        users = (User(b, self._linked(b)) for b in target.binaries if not b.row)
        self.users = [user for user in users if user.linked or user.held]
        # One of NVIDIA's own wheels or libraries needs itself.
        self.users = self.users or [User(b, [b.row]) for b in self.bundled if b.row]
        linked = [u.linked_majors for u in self.users if _is_bounded(u.linked_majors)]
        held = [u.majors for u in self.users if _is_bounded(u.majors)]
        if target.is_firm and not linked:
            held = [majors for majors in held if majors & target.declared]
        stated = frozenset(target.declared) or _common(user.majors for user in self.users)
        #: The CUDA majors that it has a build for.
        self.majors = frozenset().union(*(linked or held)) or stated
        self.is_open = not _is_bounded(self.majors)
        self.known_majors = [m for m in self.majors if m <= NEWEST_KNOWN_MAJOR or not self.is_open]

    def _linked(self, binary: Binary) -> list[Component]:
        closure, rows = [binary], []
        for one in closure:
            rows += one.linked
            for name in one.file.needed:
                if inner := self._own.get(name.lower()):
                    if inner not in closure:
                        closure.append(inner)
                elif name in self._unlisted and (row := row_for(name)) and row.package is UNLISTED:
                    rows.append(row)
        return list(dict.fromkeys(rows))

    def builds(self, major: int | None) -> list[User]:
        """Its users, less those that are another major's build of one of them."""
        fitting = [user for user in self.users if major is None or major in user.majors]
        covered = {row.base for user in fitting for row in (*user.linked, *user.held)}
        return [
            user
            for user in self.users
            if user in fitting
            or covered.isdisjoint(
                row.base for row in (*user.linked, *user.held) if row.package.role != DRIVER
            )
        ]

    def needs(self, major: int | None) -> list[Need]:
        users = self.builds(major)
        needs: dict[Component, Need] = {}
        for user in users:
            for row in user.linked:
                needs.setdefault(row, Need([row], LINKED)).users.append(user)
        by_library = {need.rows[0].base: need for need in needs.values()}
        for user in users:
            for whole, rows in user.held.items():
                fitting = [row for row in rows if major is None or major in row.majors]
                if whole not in by_library:
                    by_library[whole] = needs[whole] = Need(fitting or rows or [whole], HELD)
                if user not in by_library[whole].users:
                    by_library[whole].users.append(user)
        packages = {row.package for row in by_library}
        for one in sorted(self.target.telling, key=lambda one: bool(one.extra)):
            for package in one.packages if one.major in (None, major) or not major else ():
                for row in () if package in packages else LIBRARIES:
                    if row.package is package and not row.is_secondary:
                        needs.setdefault(row, Need([row], OPTIONAL if one.extra else REQUIRED))
        if not needs and self.target.is_firm:
            return [Need([CUDART], REQUIRED)]
        return list(needs.values())
