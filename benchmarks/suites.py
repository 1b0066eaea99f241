"""The groups of rows. Each has our figures, a baseline's, and where it applies the floor's."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import applications, installs, wine
from . import programs as p
from .measure import BASELINES, Disk, Figures, Install, Mount, finish, in_turn, medians

SLOW = Mount(0.002)
GIGABIT = Mount(0.001, megabytes=100)
GVISOR = Mount(0.002, sandboxed=True)
CROWD = 64


@dataclass
class Row:
    suite: str
    install: str
    disk: str
    work: str
    ours: Figures
    #: The peer's; or for an application, its own without us.
    baseline: Figures | None = None
    floor: Figures | None = None


@dataclass
class Settings:
    """`runs` is for rows that take milliseconds; `cold_runs` for those that take seconds."""

    runs: int
    cold_runs: int
    site: Path | None

    def install(self, name: str) -> Install:
        if self.site:
            return Install(self.site.name, self.site)
        return Install(name, None if name == "none" else installs.fetch(name))

    def names(self, *names: str) -> tuple[str, ...]:
        return names[:1] if self.site else names


def _rows(
    suite: str,
    install: Install,
    disk: Disk,
    runs: int,
    contenders: dict[str, p.Program],
    peers: dict[str, str],
) -> Iterator[Row]:
    figures = in_turn(install, disk, runs, contenders)
    for work, ours in figures.items():
        if not work.startswith(BASELINES):
            baseline = figures.get(peers.get(work, "peer")) or figures.get("plain")
            yield Row(suite, install.name, str(disk), work, ours, baseline, figures.get("floor"))


def discovery(settings: Settings) -> Iterator[Row]:
    peers = {"async": "peer, anyio", "async, anyio not yet imported": "peer, asyncio"}
    main = {
        "sync": p.FIND_ALL,
        "peer": p.PEER_FIND_ALL,
        "async": p.FIND_ALL_ANYIO,
        "peer, anyio": p.PEER_FIND_ALL_ANYIO,
    }
    more = {
        "async, anyio not yet imported": p.FIND_ALL_ASYNCIO,
        "peer, asyncio": p.PEER_FIND_ALL_ASYNCIO,
        "command": p.LIST_COMMAND,
    }
    for name in settings.names("cu13", "cu12", "conda12", "one-wheel", "none"):
        install = settings.install(name)
        yield from _rows(
            "discovery",
            install,
            "cached",
            settings.runs,
            main | more if name == "cu13" else main,
            peers,
        )
        if name in ("cu13", "cu12"):
            yield from _rows("discovery", install, SLOW, settings.runs, main, peers)
    install = settings.install("cu13")
    # Any folders will do as further entries of sys.path.
    install.variables["ROOTS"] = " ".join(sorted(os.listdir(install.folder))[:20])
    for contenders in (
        {"one find": p.FIND_ONE, "peer": p.PEER_FIND_ONE},
        {"async, 20 more roots": p.FIND_ALL_MANY_ROOTS, "peer": p.PEER_FIND_ALL_MANY_ROOTS},
    ):
        yield from _rows("discovery", install, SLOW, settings.runs, contenders, {})
    again = {
        "a thousand repeated finds, sync": p.FIND_AGAIN,
        "a thousand repeated finds, async": p.FIND_AGAIN_ASYNC,
    }
    yield from _rows("discovery", install, "cached", settings.cold_runs, again, {})


def load(settings: Settings) -> Iterator[Row]:
    rivals = {"peer": p.PEER_LOAD_ALL, "floor": p.FLOOR}
    plain = {"sync, first": p.LOAD_ALL, "sync, learned": p.LOAD_ALL}
    others = {
        "async, first": p.LOAD_ALL_ASYNC,
        "async, learned": p.LOAD_ALL_ASYNC,
        "command, learned": p.WARM_COMMAND,
        "compat, learned": p.COMPAT_LOAD_ALL,
        "peer in a thread": p.PEER_LOAD_ALL_IN_THREAD,
    }
    peers = dict.fromkeys(("async, first", "async, learned"), "peer in a thread")
    for name in settings.names("cu13", "cu12", "conda12"):
        install = settings.install(name)
        install.learn_libraries()
        full = name == "cu13"
        if full:
            one = {"load('nvrtc')": p.LOAD_ONE, "peer": p.PEER_LOAD_ONE, "floor": p.FLOOR_ONE}
            yield from _rows("load", install, "cached", settings.runs, one, {})
            busy = {"load('cublas'), 4 busy threads": p.LOAD_ONE_BUSY, "peer": p.PEER_LOAD_ONE_BUSY}
            yield from _rows("load", install, "cached", settings.runs, busy, {})
        contenders = plain | (others if full else {}) | rivals
        yield from _rows("load", install, "cached", settings.runs, contenders, peers)
        yield from _rows("load", install, "evicted", settings.runs // 2 + 1, contenders, peers)
        del contenders["floor"]  # On a mount, it is within a hundredth of the peer.
        yield from _rows("load", install, SLOW, settings.cold_runs, contenders, peers)


def disks(settings: Settings) -> Iterator[Row]:
    contenders = {
        "twelve, first": p.LOAD_TWELVE,
        "twelve, learned": p.LOAD_TWELVE,
        "peer": p.PEER_LOAD_TWELVE,
    }
    for disk in (GIGABIT, Mount(0.0005), GVISOR):
        yield from _rows(
            "disks", settings.install("cu13"), disk, settings.cold_runs, contenders, {}
        )


def start(settings: Settings) -> Iterator[Row]:
    for name, (packages, code) in applications.STARTS.items():
        install = settings.install(packages)
        contenders = {f"{name}, learned": applications.warmed(name, code)}
        if name == "import torch":
            contenders["load_for, import torch, first"] = applications.AFTER_LOAD_FOR
        contenders["plain"] = applications.plain(code)
        for disk, runs in (
            ("cached", settings.runs),
            ("evicted", settings.runs // 3),
            (SLOW, settings.cold_runs),
        ):
            yield from _rows("start", install, disk, runs or 1, contenders, {})


def verbs(settings: Settings) -> Iterator[Row]:
    install = settings.install("clients")
    install.variables["OTHER_PACKAGES"] = str(installs.fetch("data-science"))
    contenders = {"find_for('torch')": applications.FIND_FOR, "doctor()": applications.DOCTOR}
    yield from _rows("verbs", install, "cached", settings.runs // 2 + 1, contenders, {})
    install = settings.install("cu13")
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": f"{installs.REPOSITORY}:{install.folder}",
        "ASYNC_PATHFINDER_CACHE_DIR": str(install.profiles),
    }

    def wall_time(code: str) -> Figures:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-P", "-c", code, "run", "--", "true"], env=env, check=True)
        return {"ms": (time.perf_counter() - began) * 1e3}

    command = "from async_pathfinder._cli import main; main()"
    ours, bare = zip(
        *((wall_time(command), wall_time("")) for _ in range(settings.runs)), strict=True
    )
    work = "run -- true, beside a bare interpreter"
    yield Row("verbs", install.name, "cached", work, medians(list(ours)), medians(list(bare)))


def driver(settings: Settings) -> Iterator[Row]:
    install = settings.install("cu13")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        install.variables["LD_LIBRARY_PATH"] = str(installs.fetch("driver") / "cuda-compat")
    install.learn_libraries()
    for stage, (ours, peer, floor) in p.DRIVER_STAGES.items():
        contenders = {stage: p.Program(ours), "peer": p.Program(peer), "floor": p.Program(floor)}
        yield from _rows("driver", install, "evicted", settings.cold_runs, contenders, {})


def crowd(settings: Settings) -> Iterator[Row]:
    """Processes on one machine share its cache, so each also runs alone, as on a cluster."""
    install = settings.install("cu13")
    with install.on(SLOW) as mount:
        finish(install.start(p.FREEZE, mount.path, MANIFEST=str(install.manifest)))
    pinned = {"ASYNC_PATHFINDER_MANIFEST": str(install.manifest)}

    def run(count: int, program: p.Program, **variables: str) -> Figures:
        with install.on(SLOW) as mount:
            began = time.perf_counter()
            for process in [install.start(program, mount.path, **variables) for _ in range(count)]:
                finish(process)
            return {
                "ms": (time.perf_counter() - began) * 1e3,
                "requests": mount.counts()[0] / count,
            }

    jobs = {
        "find one library": (p.FIND_ONE, p.PEER_FIND_ONE),
        "find all": (p.FIND_ALL, p.PEER_FIND_ALL),
    }
    for work, (ours, theirs) in jobs.items():
        for count in (1, CROWD):
            samples = [
                (run(count, ours), run(count, ours, **pinned), run(count, theirs))
                for _ in range(settings.cold_runs)
            ]
            searched, with_manifest, peer = (
                medians(list(column)) for column in zip(*samples, strict=True)
            )
            yield Row(
                "crowd", install.name, "2 ms mount", f"{work}, {count} at once", searched, peer
            )
            yield Row(
                "crowd",
                install.name,
                "2 ms mount",
                f"{work}, {count} at once, manifest",
                with_manifest,
                peer,
            )


def windows(settings: Settings) -> Iterator[Row]:
    python, variables = wine.python()
    install = Install("small-cu13, Wine", installs.fetch("windows-cu13"), variables, python)
    contenders = {"sync": p.FIND_ALL, "peer": p.PEER_FIND_ALL}
    yield from _rows("windows", install, "cached", settings.runs // 2 + 1, contenders, {})


SUITES: dict[str, Callable[[Settings], Iterator[Row]]] = {
    suite.__name__: suite
    for suite in (discovery, load, disks, start, verbs, driver, crowd, windows)
}
