"""Runs programs in fresh processes, in turn, on a disk in a given state."""

import ast
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import installs, programs
from .mounts import SlowMount, evict
from .programs import Program

Figures = dict[str, float | str]
#: How the names start of the contenders that we are held against.
BASELINES = ("peer", "floor", "plain")


@dataclass(frozen=True)
class Mount:
    """A network disk: the seconds for each request, and any limit in megabytes a second."""

    seconds: float
    megabytes: int = 0
    #: Whether the program runs under gVisor.
    sandboxed: bool = False

    def __str__(self) -> str:
        limit = f", {self.megabytes} MB/s" if self.megabytes else ""
        return f"{self.seconds * 1000:g} ms mount{limit}{', gVisor' if self.sandboxed else ''}"


#: Or "cached", or "evicted".
Disk = str | Mount


@dataclass
class Install:
    """Wheels in `folder`, or a conda environment there; or nothing at all."""

    name: str
    folder: Path | None
    variables: dict[str, str] = field(default_factory=dict)
    python: list[str] = field(default_factory=lambda: [sys.executable])
    libraries: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.profiles = Path(self._scratch.name, "profiles")
        self.manifest = Path(self._scratch.name, "manifest.json")
        self.mountpoint = Path(self._scratch.name, "mount")

    def start(
        self, program: Program, folder: Path | None, sandbox: Sequence[str] = (), **variables: str
    ) -> subprocess.Popen:
        env = {
            name: os.environ[name]
            for name in ("PATH", "HOME", "LD_LIBRARY_PATH")
            if name in os.environ
        }
        env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(installs.REPOSITORY), os.environ.get("PYTHONPATH")])
        )
        env |= {"ASYNC_PATHFINDER_CACHE_DIR": str(self.profiles), **self.variables, **variables}
        site = str(folder or "")
        libraries = {
            name: path.replace(str(self.folder), site) for name, path in self.libraries.items()
        }
        if self.folder and (self.folder / "conda-meta").is_dir():
            env["CONDA_PREFIX"], site = site, ""
        elif "WINEPREFIX" in env:
            site = "Z:" + site.replace("/", "\\")
        command = [*sandbox, *self.python, "-P", "-c", program.source(site, libraries)]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(command, env=env, text=True, **pipes)

    def learn_libraries(self) -> None:
        self.libraries = self.libraries or self.run(programs.LIST_LIBRARIES, "cached")["libraries"]

    @contextmanager
    def on(self, disk: Disk) -> Iterator[SlowMount | None]:
        if isinstance(disk, Mount):
            with SlowMount(self.folder, disk.seconds, self.mountpoint, disk.megabytes) as mount:
                yield mount
            return
        if disk == "evicted":
            # The driver lies outside the install.
            paths = [*self.folder.rglob("*"), *map(Path, self.libraries.values())]
            evict([path for path in paths if path.is_file()])
        yield None

    def run(self, program: Program, disk: Disk, *, first: bool = False) -> dict:
        """With `first`, it starts without profiles."""
        sandbox = self._sandbox() if isinstance(disk, Mount) and disk.sandboxed else []
        with self.on(disk) as mount, tempfile.TemporaryDirectory() as empty:
            variables = {"ASYNC_PATHFINDER_CACHE_DIR": empty} if first else {}
            folder = mount.path if mount else self.folder
            figures = finish(self.start(program, folder, sandbox, **variables))
            if mount:
                figures["requests"], served = mount.counts()
                figures["read_mb"] = served / 1e6
        return figures

    def _sandbox(self) -> list[str]:
        options = "--root", f"{self._scratch.name}/gvisor", "--network=none", "--ignore-cgroups"
        return [installs.require("runsc"), *options, "do"]


def finish(process: subprocess.Popen) -> dict:
    output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"a benchmark process failed:\n{output}")
    return ast.literal_eval(output.rpartition("\nresult ")[2].splitlines()[0])


def medians(samples: list[Figures]) -> Figures:
    return {
        key: value
        if isinstance(value, str)
        else round(statistics.median(one[key] for one in samples), 2)
        for key, value in samples[0].items()
    }


def in_turn(
    install: Install, disk: Disk, runs: int, contenders: dict[str, Program]
) -> dict[str, Figures]:
    """Medians per contender. One whose name ends in ", first" starts without profiles."""
    samples: dict[str, list[Figures]] = {name: [] for name in contenders}
    # Unrecorded: it compiles the modules, and bakes the profiles for a learned start.
    for name, program in contenders.items():
        if disk == "cached" or not name.startswith(BASELINES):
            install.run(program, Mount(0) if isinstance(disk, Mount) else disk)
    for _ in range(runs):
        for name, program in contenders.items():
            samples[name].append(install.run(program, disk, first=name.endswith(", first")))
    return {name: medians(figures) for name, figures in samples.items()}
