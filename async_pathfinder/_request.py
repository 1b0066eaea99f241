"""Callers' arguments, checked and put into one form."""

from __future__ import annotations

import os
import time

from . import _versions as versions
from ._catalog import ALIASES, COMPONENTS, Component
from ._errors import UnknownNameError
from ._model import KINDS, known_kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import NoReturn

    from ._types import Cuda, Targets
    from ._versions import Version

DEFAULT_TIMEOUT = 10.0
NATIVE = "native"


class Constraint:
    """The CUDA that is wanted: a major, or a specifier on the install's major and minor."""

    def __init__(self, cuda: Cuda, origin: str) -> None:
        self.text = text = str(cuda).strip().lower()
        self.origin = origin
        self._specifier = None
        number = text.removeprefix("==").removeprefix("cuda").removeprefix("cu").strip()
        number = number.removesuffix(".x")
        version = versions.parse(number)
        if version and versions.dotted(version) == number and len(version) == 1:
            self.majors = [version[0]] if version[0] in versions.ANY_MAJOR else []
        else:
            from packaging.specifiers import InvalidSpecifier, SpecifierSet

            try:
                bare = version and versions.dotted(version) == number
                self._specifier = SpecifierSet(f"=={number}" if bare else text)
            except InvalidSpecifier:
                self._specifier = None
            majors = range(versions.ANY_MAJOR.start, 30) if self._specifier else ()
            self.majors = [m for m in majors if any(self.admits((m, minor)) for minor in range(30))]
        if not self.majors and not self._specifier:
            raise ValueError(
                f"{origin} must be a CUDA major, such as 12, or a specifier, such as "
                f"'>=12.4,<13'; got {cuda!r}"
            )

    @property
    def requirement(self) -> str:
        """The specifier for pip, whose versions go on past the minor; empty for a major."""
        clauses = sorted(map(str, self._specifier or ()))
        return ",".join(f"{c}.*" if c[:2] in ("==", "!=") and c[-1] != "*" else c for c in clauses)

    def admits(self, cuda: Version) -> bool:
        """Whether an install of CUDA (major, minor) will do. Its update number is never known."""
        if self._specifier is None or not cuda:
            return True
        release = versions.dotted(cuda)
        for clause in self._specifier:
            update = versions.parse(clause.version)[2:3]
            tries = [f"{release}.{n}" for n in (0, *update, 9999)] if update else [release]
            if not any(map(clause.contains, tries)):
                return False
        return True


_constraints: dict[tuple[str, str], Constraint] = {}


def constraint(cuda: Cuda, origin: str = "cuda=") -> Constraint | None:
    """Equal arguments give the same object, so that it can key a cache."""
    if cuda is None:
        return None
    key = str(cuda), origin
    return _constraints.get(key) or _constraints.setdefault(key, Constraint(cuda, origin))


def deadline(timeout: float | None) -> float:
    if timeout is None:
        return float("inf")
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout >= 0:
        raise ValueError(f"timeout must be a number of seconds, 0 or more; got {timeout!r}")
    return time.monotonic() + timeout


def components(names: Iterable[str] | None, kind: str | None) -> list[Component]:
    """The rows with those names, of one kind or of every kind. A file name has its own kind."""
    kinds = KINDS if kind is None else (known_kind(kind),)
    if names is None:
        return [row for row in COMPONENTS.values() if row.kind in kinds]
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        names = [names]  # type: ignore[list-item]
    rows = []
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f"a name must be a string; got {name!r}")
        word = name.strip().lower()
        keys = [(one, ALIASES.get(word, word)) for one in kinds]
        rows += [COMPONENTS[key] for key in keys if key in COMPONENTS] or [_file(name, kinds)]
    return list(dict.fromkeys(rows))


def libraries(names: Iterable[str] | None) -> list[Component]:
    rows = components(names, "library")
    if other := next((row for row in rows if row.kind != "library"), None):
        raise UnknownNameError(f"{other} cannot be loaded: it is no shared library.")
    return rows


def targets(given: Targets) -> tuple[str, ...]:
    """Names and paths of packages and binaries, as a tuple."""
    many = given if hasattr(given, "__iter__") and not isinstance(given, str | bytes) else [given]
    names = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in many]
    if not names or not all(isinstance(n, str) and n.strip() and "\0" not in n for n in names):
        raise ValueError(
            f"a target must be a package's name or a binary's path, or a list; got {given!r}"
        )
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def component(name: str, kind: str) -> Component:
    return components([name], kind or "")[0]


def _file(name: str, kinds: tuple[str, ...]) -> Component:
    from ._file_rows import row_for

    # An error message has quotes or a colon around the name.
    return row_for(name.strip().strip("\"'`<>:,")) or _refuse(name, kinds)


def _refuse(name: str, kinds: tuple[str, ...]) -> NoReturn:
    import difflib

    wanted = name.strip().lower()[:100]
    what = kinds[0] if len(kinds) == 1 else "component"
    lines = [f"unknown {what} {name[:100]!r}."]
    if elsewhere := [kind for kind, known in COMPONENTS if known == wanted]:
        lines.append(f"That name is known with kind {' or '.join(map(repr, elsewhere))}.")
    known = {key: row.name for (kind, key), row in COMPONENTS.items() if kind in kinds}
    stem = wanted.removeprefix("lib").partition(".")[0]
    if near := difflib.get_close_matches(stem, known, 3, 0.5):
        lines.append(f"Nearest known names: {', '.join(known[key] for key in near)}.")
    else:
        lines.append(f"Known names: {', '.join(known.values())}.")
    raise UnknownNameError(*lines, "A file name, such as libcublas.so.12, works too.")


def architecture(sm_arch: str | int | None, row: Component) -> str | None:
    """The "90a" of `sm_90a`, `sm90a` and `90a`; or NATIVE."""
    if sm_arch is None:
        return None
    if not row.per_architecture:
        offered = ", ".join(str(one) for one in COMPONENTS.values() if one.per_architecture)
        raise ValueError(f"{row} has no variants by architecture; sm_arch is for {offered}")
    text = str(sm_arch).strip().lower()
    bare = text[2:].removeprefix("_") if text.startswith("sm") else text
    number = bare[:-1] if bare.endswith(("a", "f")) else bare
    if text == NATIVE:
        return NATIVE
    if number.isascii() and number.isdecimal() and 2 <= len(number) <= 3 and number[0] != "0":
        return bare
    raise ValueError(f"sm_arch must be like 'sm_90', 'sm90a', 90 or 'native'; got {sm_arch!r}")
