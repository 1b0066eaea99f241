"""In host processes that are not quiet scripts."""

import os
import subprocess
import sys

import pytest

import async_pathfinder as ap
from async_pathfinder import sync

from .inside import attempt, mapped

PATCHES = {
    "gevent": "import gevent.monkey; gevent.monkey.patch_all()",
    "eventlet": "import eventlet; eventlet.monkey_patch()",
}


@pytest.fixture
def runtime(machine):
    """A wheel's runtime, with a system toolkit behind it that must never win."""
    machine.toolkit("usr/local/cuda", "13.0")
    machine.library("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    return machine.runtime(12)


def disturb_each_call(verb, how):
    """Run `verb` once for each call that it makes, and disturb it there. Gives the answers seen."""
    answers, target = set(), 0

    def look():
        answers.add((sync.find("cudart").path, len(sync.find_all(["nvrtc"], "library"))))

    def profile(frame, event, arg):
        nonlocal calls
        calls += event in ("call", "c_return")
        if calls == target:
            sys.setprofile(None)
            if how == "interrupt":
                raise KeyboardInterrupt
            look()

    sync.load("cudart") if verb == "load" else None
    while True:
        ap.clear_cache()
        calls, target = 0, target + 1
        try:
            sys.setprofile(profile)
            getattr(sync, verb)("nvrtc")
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        look()
        if calls < target:
            return list(answers), target


@pytest.mark.parametrize("how", ["interrupt", "re-enter"])
@pytest.mark.parametrize("verb", ["find", "find_all", "load"])
def test_an_interrupt_or_a_signal_handler_at_every_call(machine, runtime, verb, how):
    answers, calls = machine.run(disturb_each_call, verb, how)
    assert answers == [[runtime, 1]]
    assert calls > 100


def test_a_find_from_del_on_any_thread(machine, runtime):
    def search():
        import gc

        answers = []

        class Cycle:
            def __del__(self):
                answers.append(attempt(lambda: sync.find("cudart", timeout=20).path))

        for threshold in range(1, 1500, 13):
            ap.clear_cache()
            gc.collect()
            cycle = Cycle()
            cycle.itself, cycle = cycle, None
            gc.set_threshold(threshold)
            answers.append(sync.find_all().get("cudart").path)
        return list(set(answers))

    assert machine.run(search) == [runtime]


@pytest.mark.parametrize("library", ["gevent", "eventlet"])
def test_after_monkey_patching(machine, runtime, mount, library):
    def search(dead):
        if "gevent" in sys.modules:
            from gevent import get_hub

            in_a_thread = get_hub().threadpool.apply
        else:
            from eventlet.tpool import execute as in_a_thread
        first = len(in_a_thread(sync.find_all))
        ap.clear_cache()
        second = len(sync.load_all().loaded)
        os.environ["NCCL_HOME"] = dead
        return first, second, attempt(sync.find, "nccl", timeout=0.2)

    pytest.importorskip(library)
    dead = mount(machine.site)
    dead.hang()
    first, second, silent = machine.run(search, str(dead.path), before=PATCHES[library])
    assert (first, second) == (3, 2)
    assert silent.startswith("SearchTimeoutError")


def test_reading_a_manifest_after_monkey_patching_leaks_no_descriptor(machine, runtime):
    def read(path):
        import asyncio

        async def count_after(reads):
            for _ in range(reads):
                await ap.read_manifest(path)
                await asyncio.sleep(0.002)
            return len(os.listdir("/proc/self/fd"))

        return asyncio.run(count_after(1)), asyncio.run(count_after(10))

    pytest.importorskip("gevent")
    sync.save_manifest(sync.find_all(), path := machine.root / "manifest.json")
    before, after = machine.run(read, str(path), before=PATCHES["gevent"])
    assert after == before


def test_the_profilers_constructor_never_runs_in_a_greenlet(machine):
    def load(in_greenlet):
        from greenlet import greenlet

        loaded = greenlet(sync.load).switch("cupti") if in_greenlet else sync.load("cupti")
        return loaded.cdll.loaded_by() == os.getpid()

    pytest.importorskip("greenlet")
    code = """
        int gettid(void);
        static int thread;
        __attribute__((constructor)) static void enter(void) { thread = gettid(); }
        int loaded_by(void) { return thread; }
    """
    machine.library("site/nvidia/cu13/lib/libcupti.so.13", code=code)
    assert [machine.run(load, False), machine.run(load, True)] == [True, False]


def test_load_all_leaves_out_a_profiler_that_nobody_named(machine):
    def load():
        report = sync.load_all()
        return report.notes, mapped("cupti"), len(sync.load_all(["cupti"]).loaded)

    machine.library("site/nvidia/cu13/lib/libcupti.so.13")
    (note,), unnamed, named = machine.run(load)
    assert note.startswith("cupti was left out")
    assert (unnamed, named) == ([], 1)


def test_waiting_for_the_gil_is_not_a_silent_disk(machine, runtime):
    def load():
        import threading

        sync.load_all([])
        ap.clear_cache()
        go, over = threading.Event(), []

        def spin():
            go.wait()
            while not over:
                pass

        for _ in range(48 if getattr(sys, "_is_gil_enabled", lambda: True)() else 4):
            threading.Thread(target=spin).start()
        go.set()
        outcome = attempt(lambda: sync.load("cudart", timeout=0.1).path)
        over.append(True)
        return outcome, sys.getswitchinterval()

    assert machine.run(load) == [runtime, 0.005]


@pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs the GIL")
def test_a_forked_child_gets_the_switch_interval_back(machine, mount):
    def fork():
        import threading

        threading.Thread(target=sync.find_all, daemon=True).start()
        while sys.getswitchinterval() > 0.001:
            pass
        if not (child := os.fork()):
            os._exit(round(sys.getswitchinterval() * 1000))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    machine.toolkit("remote", "12.4")
    machine.set(CUDA_HOME=mount(machine.root / "remote", 0.02).path)
    assert machine.run(fork) == 5


def test_ctrl_c_in_a_roots_task_is_not_wrapped(machine, runtime):
    def search():
        import trio

        def interrupt(frame, event, arg):
            if frame.f_code.co_name == "_drive_root":
                sys.setprofile(None)
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            trio.run(ap.find_all)
        except BaseException as error:
            return type(error).__name__

    assert machine.run(search) == "KeyboardInterrupt"


def test_the_exit_waits_for_a_dlopen_on_a_daemon_thread(machine):
    code = """
        #include <stdlib.h>
        #include <unistd.h>
        static volatile int inside;
        static void leave(void) { if (inside) abort(); }
        __attribute__((constructor)) static void enter(void) {
            inside = 1; atexit(leave); write(99, "!", 1); usleep(300000); inside = 0;
        }
    """

    def leave_early():
        import threading

        reader, writer = os.pipe()
        os.dup2(writer, 99)
        threading.Thread(target=sync.load_all, daemon=True).start()
        return os.read(reader, 1).decode()

    for name in ("cudart", "nvrtc", "nvfatbin"):
        machine.library(f"site/nvidia/cu13/lib/lib{name}.so.13", code=code)
    assert machine.run(leave_early) == "!"


def test_a_limit_on_the_address_space_is_left_to_the_libraries(machine, mount):
    def load():
        import resource

        with open("/proc/self/statm") as statm:
            limit = int(statm.read().split()[0]) * resource.getpagesize() + (1500 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        report = sync.load_all()
        return len(report.loaded), [str(failure.error) for failure in report.failed]

    for name in ("cudart", "nvrtc", "nvfatbin", "nvjpeg", "nppc", "npps", "cublas", "cublasLt"):
        machine.library(f"remote/nvidia/cu13/lib/lib{name}.so.13", code="char room[100 << 20];")
    machine.library("remote/nvidia/cu13/lib/libnppig.so.13", code="char room[1900 << 20];")
    machine.search(mount(machine.root / "remote", 0.005).path)
    machine.set(MALLOC_ARENA_MAX=64)
    loaded, (error,) = machine.run(load)
    assert loaded == 8
    assert "ulimit -v" in error


def test_a_refused_hint_changes_nothing(machine, runtime):
    def load():
        def refuse(*_):
            raise PermissionError(1, "Operation not permitted")

        os.posix_fadvise = refuse
        return sync.load("cudart").path

    assert machine.run(load) == runtime


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_reading_a_hung_manifest_can_be_cancelled_and_the_process_exits(machine, backend):
    def read(path, backend):
        import anyio

        async def main():
            with anyio.move_on_after(0.2) as scope:
                await ap.read_manifest(path)
            return scope.cancelled_caught

        return anyio.run(main, backend=backend)

    os.mkfifo(path := machine.root / "manifest.json")
    assert machine.run(read, str(path), backend) is True


def test_a_fork_after_a_search_draws_no_warning_about_threads(machine, runtime):
    code = "sync.find_all(); os.fork() or os._exit(0)"
    assert subprocess.run(machine.python(code), capture_output=True).stderr == b""
