"""The results that callers get. Reading one never touches the disk."""

from __future__ import annotations

from . import _hints as hints
from ._catalog import ALIASES, COMPONENTS
from ._errors import PathfinderError, printable
from ._record import Record

KINDS: tuple[hints.Kind, ...] = ("library", "header", "static", "bitcode", "binary")


def known_kind(kind: object) -> hints.Kind:
    for known in KINDS:
        if isinstance(kind, str) and kind.strip().lower() == known:
            return known
    raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")


def table(rows: list[tuple[str, ...]]) -> list[str]:
    """Aligned lines, safe for a terminal. A header without rows gives none."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells if len(rows) > 1]


class Found(Record):
    """A component on disk. `version` is its own; `cuda` is the CUDA version of its install."""

    name: str
    kind: hints.Kind
    path: str
    source: hints.Source
    version: str | None = None
    cuda: str | None = None

    def __fspath__(self) -> str:
        return self.path

    def _is_called(self, name: str) -> bool:
        name, file = name.strip().lower(), self.path.replace("\\", "/").rpartition("/")[2].lower()
        if self.kind == "header" and (row := COMPONENTS.get((self.kind, self.name.lower()))):
            file = row.linux.lower()
        is_soname = ".so." in name and file.startswith(f"{name}.")
        return is_soname or ALIASES.get(name, name) in (self.name.lower(), file)


class Missing(Record):
    """A component with no answer. With `timed_out`, it may exist in a place that is silent."""

    name: str
    kind: hints.Kind
    reason: str
    timed_out: bool = False


class Report(Record):
    """The answer of `find_all` and `find_for`, and a collection of what it found."""

    found: tuple[Found, ...]
    missing: tuple[Missing, ...] = ()
    cuda: int | None = None
    problems: tuple[str, ...] = ()

    def get(self, name: str, kind: hints.Kind = "library") -> Found | None:
        """The component with that name or file name, in any letter case, if it was found."""
        # A file name tells its own kind.
        kinds = (known_kind(kind), *(KINDS if "." in name else ()))
        return next((one for one in self.found if one.kind in kinds and one._is_called(name)), None)

    def __len__(self) -> int:
        return len(self.found)

    def __iter__(self) -> hints.Iterator[Found]:
        return iter(self.found)

    def __contains__(self, item: object) -> bool:
        """Takes a Found, or a name of any kind."""
        if isinstance(item, str):
            return any(one._is_called(item) for one in self.found)
        return item in self.found

    def __str__(self) -> str:
        rows = [(f.name, f.kind, f.version or "-", f.source, f.path) for f in self.found]
        lines = table([("name", "kind", "version", "source", "path"), *rows])
        silent = sum(miss.timed_out for miss in self.missing)
        counts = f"{len(self.found)} found, {len(self.missing) - silent} absent"
        counts += f", {silent} timed out" if silent else ""
        lines.append(f"CUDA {self.cuda}: {counts}" if self.cuda else counts)
        lines += [f"problem: {printable(problem)}" for problem in self.problems]
        return "\n".join(lines)


class Verdict(Record):
    """What became of one candidate: `outcome` is "won", "lost" or "passed over"."""

    path: str
    source: hints.Source
    outcome: hints.Outcome
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.outcome:<11}  {self.path}  [{self.source}]  {self.reason}")


class Explanation(Record):
    """The answer of `explain`: every candidate, in search order."""

    name: str
    kind: hints.Kind
    cuda: int | None
    cuda_reason: str
    found: Found | None
    candidates: tuple[Verdict, ...]
    searched: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        major = f"CUDA {self.cuda}" if self.cuda else "any CUDA"
        lines = [
            f"{self.name} ({self.kind}): {self.found.path if self.found else 'not found'}",
            f"for {major}: {self.cuda_reason}",
            "candidates:" if self.candidates else "candidates: none",
            *(f"  {verdict}" for verdict in self.candidates),
            "searched:",
            *(f"  {place}" for place in self.searched),
            *self.notes,
        ]
        return "\n".join(map(printable, lines))


class Loaded(Record):
    """A library in this process, for good. `seconds` is how long its dlopen took."""

    name: str
    path: str
    source: hints.Source
    handle: int
    cdll: hints.CDLL
    version: str | None = None
    cuda: str | None = None
    seconds: float = 0.0

    def to_dict(self) -> dict[str, hints.Any]:
        """Without the handles, which mean nothing outside this process."""
        return {key: value for key, value in vars(self).items() if key not in ("handle", "cdll")}


class Failed(Record):
    """A library that was found and would not load."""

    name: str
    error: PathfinderError

    def __iter__(self) -> hints.Iterator[str | PathfinderError]:
        return iter((self.name, self.error))


class Progress(Record):
    """One library of `load_all` is finished: the `done`-th of `total`, after `seconds` of work."""

    name: str
    done: int
    total: int
    seconds: float
    error: PathfinderError | None = None


class Device(Record):
    """A GPU. Its compute capability is (major, minor)."""

    name: str
    compute_capability: tuple[int, int]


class DriverInfo(Record):
    """The driver. `cuda` is the newest CUDA that it supports; `problem` says why it cannot run."""

    path: str
    version: str | None
    cuda: str
    devices: tuple[Device, ...]
    problem: str | None


class LoadReport(Record):
    """The answer of `load_all` and `load_for`. `driver` is filled by `init_driver=True`."""

    loaded: tuple[Loaded, ...]
    failed: tuple[Failed, ...]
    missing: tuple[Missing, ...]
    driver: DriverInfo | None = None
    cuda: int | None = None
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, hints.Any]:
        return super().to_dict() | {"seconds": {one.name: one.seconds for one in self.loaded}}

    def __str__(self) -> str:
        rows = [
            (one.name, one.version or "-", one.cuda or "-", f"{one.seconds:.3f}", one.path)
            for one in self.loaded
        ]
        counts = f"{len(rows)} loaded, {len(self.failed)} failed, {len(self.missing)} missing"
        return "\n".join(
            [
                *table([("name", "version", "CUDA", "seconds", "path"), *rows]),
                f"CUDA {self.cuda}: {counts}" if self.cuda else counts,
                *(f"failed: {failure.error}" for failure in self.failed),
                *(f"note: {printable(note)}" for note in self.notes),
            ]
        )


class Diagnosis(Record):
    """The answer of `doctor`. `conflicts` will fail; `notes` may, or may well be intended."""

    conflicts: tuple[str, ...]
    notes: tuple[str, ...] = ()
    driver: DriverInfo | None = None
    driver_summary: str = "not examined"
    #: One line for each package that uses CUDA.
    packages: tuple[str, ...] = ()
    report: Report = Report(())
    shadowed: tuple[Verdict, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.conflicts

    def to_dict(self) -> dict[str, hints.Any]:
        return {"ok": self.ok} | super().to_dict()

    def __str__(self) -> str:
        count = len(self.conflicts)
        lines = [f"{count} conflict{'s' * (count > 1)}:" if count else "No conflicts."]
        lines += [f"  - {conflict}" for conflict in self.conflicts]
        for title, entries in (("notes", self.notes), ("packages", self.packages)):
            if entries:
                lines += ["", f"{title}:", *(f"  - {entry}" for entry in entries)]
        return "\n".join(map(printable, [*lines, "", f"driver: {self.driver_summary}"]))
