"""The results that callers get. Reading one never touches the disk."""

from __future__ import annotations

from ._errors import PathfinderError, printable
from ._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Iterator


class Found(Record):
    """A component on disk. `version` is its own; `cuda` is the CUDA version of its install."""

    name: str
    kind: str
    path: str
    source: str
    version: str | None = None
    cuda: str | None = None

    def __fspath__(self) -> str:
        return self.path


class Missing(Record):
    """A component with no answer. With `timed_out`, it may exist in a place that is silent."""

    name: str
    kind: str
    reason: str
    timed_out: bool = False


class Report(Record):
    """The answer of `find_all`."""

    found: tuple[Found, ...]
    missing: tuple[Missing, ...] = ()
    cuda: int | None = None
    problems: tuple[str, ...] = ()

    def get(self, name: str, kind: str = "library") -> Found | None:
        """The component with that name, in any letter case, if it was found."""
        wanted = name.strip().lower(), kind.strip().lower()
        of_kind = [one for one in self.found if one.kind == wanted[1]]
        return next((one for one in of_kind if one.name.lower() == wanted[0]), None)

    def __str__(self) -> str:
        rows = [("name", "kind", "version", "source", "path")]
        rows += [(f.name, f.kind, f.version or "-", f.source, f.path) for f in self.found]
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(len(row[column]) for row in cells) for column in range(4)] + [0]
        lines = ["  ".join(map(str.ljust, row, widths)) for row in cells] if self.found else []
        silent = sum(miss.timed_out for miss in self.missing)
        counts = f"{len(self.found)} found, {len(self.missing) - silent} absent"
        counts += f", {silent} timed out" if silent else ""
        lines.append(f"CUDA {self.cuda}: {counts}" if self.cuda else counts)
        lines += [f"problem: {printable(problem)}" for problem in self.problems]
        return "\n".join(lines)


class Verdict(Record):
    """What became of one candidate: `outcome` is "won", "lost" or "passed over"."""

    path: str
    source: str
    outcome: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.outcome:<11}  {self.path}  [{self.source}]  {self.reason}")


class Explanation(Record):
    """The answer of `explain`: every candidate, in search order."""

    name: str
    kind: str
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
    """A library in this process. The handle is never closed."""

    name: str
    path: str
    source: str
    handle: int
    cdll: ctypes.CDLL


class Failed(Record):
    """A library that was found and would not load."""

    name: str
    error: PathfinderError

    def __iter__(self) -> Iterator[str | PathfinderError]:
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
    """The answer of `load_all`. `driver` is filled by `init_driver=True`."""

    loaded: tuple[Loaded, ...]
    failed: tuple[Failed, ...]
    missing: tuple[Missing, ...]
    driver: DriverInfo | None = None
