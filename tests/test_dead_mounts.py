"""On a FUSE mount whose server is stopped. A call that waited for it would never return."""

import asyncio
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import async_pathfinder as ap
from async_pathfinder import sync
from async_pathfinder._catalog import COMPONENTS

#: Imports scan sys.path, so they come before a dead entry does.
WITH_DEAD_ROOT = """
import asyncio, signal
asyncio.run(ap.find_all()); sync.load_all(); ap.clear_cache()
sys.path.insert(0, {path!r})
"""
CALLS = {
    "sync": "lambda verb, *a, **k: getattr(sync, verb)(*a, **k)",
    "async": "lambda verb, *a, **k: asyncio.run(getattr(ap, verb)(*a, **k))",
}


@pytest.fixture
def dead(machine, mount):
    machine.toolkit("remote", "12.9")
    machine.runtime(12, site=machine.root / "remote")
    served = mount(machine.root / "remote")
    served.hang()
    return served


async def test_a_dead_high_root_is_never_passed_over(machine, dead):
    machine.toolkit("usr/local/cuda", "12.4")
    driver = machine.driver("usr/lib64")
    machine.set(CUDA_HOME=dead.path)
    with pytest.raises(ap.SearchTimeoutError, match=str(dead.path)):
        await ap.find("cudart", timeout=0.2)
    with pytest.raises(ap.SearchTimeoutError, match=str(dead.path)):
        sync.find("cudart", timeout=0.2)
    report = await ap.find_all(timeout=1)
    assert [found.path for found in report.found] == [driver]
    assert (report.missing[0].timed_out, str(dead.path) in report.missing[0].reason) == (True, True)
    with pytest.raises(ap.ManifestError, match="incomplete"):
        sync.save_manifest(report, machine.root / "manifest.json")
    dead.resume()
    assert sync.find_all().get("cudart").path.startswith(str(dead.path))


def test_dead_low_roots_delay_nothing(machine, dead):
    runtime = machine.runtime(12)
    machine.library("site/nvidia/cublas/lib/libcublasLt.so.12")
    machine.set(CUDNN_PATH=dead.path, PATH=":".join(f"{dead.path}/{n}" for n in range(300)))
    found, everything, loaded = machine.run("""
        first = sync.find("cudart", timeout=None).path
        report = sync.find_all(timeout=1.5)
        ap.clear_cache()
        show(first, len(report.found), sync.load("cublasLt", timeout=None).name)
    """)
    assert (found, everything, loaded) == (runtime, 3, "cublasLt")


@pytest.mark.parametrize("twin", CALLS)
def test_retries_cost_no_more_threads_and_the_process_exits(machine, dead, twin):
    counts, pool_works = machine.run(
        WITH_DEAD_ROOT.format(path=str(dead.path))
        + f"""
call, counts = {CALLS[twin]}, []
for attempt_number in range(60):
    assert "SearchTimeoutError" in attempt(call, "find", "cudart", timeout=0.02)
    if attempt_number % 2: ap.clear_cache()
    if attempt_number in (9, 59):
        counts.append(settled_threads(3))
del sys.path[0]
show(counts, asyncio.run(asyncio.to_thread(bool, 1)))
"""
    )
    assert (max(counts), pool_works) == (3, True)


def test_a_mount_that_is_replaced_while_the_old_one_still_hangs(machine, dead, mount):
    machine.set(CUDA_HOME=dead.path)
    for _ in range(5):
        with pytest.raises(ap.SearchTimeoutError):
            sync.find("cudart", timeout=0.05)
    subprocess.run(["umount", "-lc", dead.path], check=True)
    mount(machine.root / "remote", path=dead.path)
    assert sync.find("cudart").version == "12.9.99"
    time.sleep(0.1)  # Until only the stuck workers are left.
    ap.clear_cache()
    assert sync.find("nvcc", "binary").cuda == "12.9"


async def test_a_cancelled_call_leaves_no_dead_probe_behind(machine, dead, mount):
    machine.set(CUDA_HOME=dead.path)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ap.find("cudart"), 0.4)
    subprocess.run(["umount", "-lc", dead.path], check=True)
    mount(machine.root / "remote", path=dead.path)
    assert (await ap.find("cudart")).version == "12.9.99"


def test_local_libraries_load_though_others_are_on_a_mount_that_died(machine, mount):
    for row in [row for row in COMPONENTS.values() if row.kind == "library"][1:22]:
        machine.library(f"remote/lib/{row.linux}.so", code="char ballast[99999] = {1};")
    machine.runtime(12)
    served = mount(machine.root / "remote")
    machine.set(CUDA_HOME=served.path)
    assert machine.run(f"""
        import signal, time
        sync.find_all(); sync.explain("nvrtc")
        os.kill({served.server.pid}, signal.SIGSTOP); time.sleep(0.1)
        result = sync.load_all(timeout=0.5)
        show([one.name for one in result.loaded], len(result.failed))
    """) == [["cudart"], 21]


def test_dlopen_is_not_sent_into_a_dead_loader_path(machine, dead):
    dead.resume()
    machine.library("site/nvidia/cu13/lib/libcudart.so.13", needs=["libelsewhere.so.1"])
    machine.set(LD_LIBRARY_PATH=dead.path)
    assert machine.run(f"""
        import json, signal, time, async_pathfinder._load.warmup
        os.kill({dead.server.pid}, signal.SIGSTOP); time.sleep(0.1)
        show(attempt(sync.load, "cudart", timeout=0.2))
        os.kill({dead.server.pid}, signal.SIGCONT)
    """).startswith("SearchTimeoutError")


def test_a_mount_that_fails_is_not_taken_for_an_empty_one(machine, dead):
    machine.toolkit("usr/local/cuda", "12.4")
    machine.set(CUDA_HOME=dead.path)
    dead.server.kill()
    with pytest.raises(ap.SearchTimeoutError, match="did not answer"):
        sync.find("cudart", timeout=None)
    subprocess.run(["umount", "-lc", dead.path], check=True)
    assert sync.find("cudart").version == "12.4.99"


def test_a_waiter_with_more_patience_gets_its_answer(machine, dead):
    machine.set(CUDA_HOME=dead.path)
    with ThreadPoolExecutor() as threads:
        patient = threads.submit(sync.find, "cudart", timeout=60)
        with pytest.raises(ap.SearchTimeoutError):
            sync.find("cudart", timeout=0.2)
        dead.resume()
        assert patient.result().version == "12.9.99"


@pytest.mark.parametrize("twin", CALLS)
def test_a_dead_profile_cache(machine, dead, twin):
    runtime = machine.runtime(12)
    machine.set(ASYNC_PATHFINDER_CACHE_DIR=dead.path / "cache")
    assert machine.run(f"import asyncio; show(({CALLS[twin]})('load', 'cudart').path)") == runtime


@pytest.mark.parametrize("twin", CALLS)
def test_a_mount_that_dies_between_the_search_and_the_load(machine, dead, twin):
    dead.resume()
    machine.set(CUDA_HOME=dead.path)
    hung, back = machine.run(f"""
        import asyncio, signal, time
        call = {CALLS[twin]}
        sync.find_all()
        os.kill({dead.server.pid}, signal.SIGSTOP); time.sleep(0.1)
        hung = attempt(call, "load", "cudart", timeout=0.2)
        os.kill({dead.server.pid}, signal.SIGCONT)
        show(hung, call("load", "cudart").cdll.answer())
    """)
    assert (hung.startswith("SearchTimeoutError"), str(dead.path) in hung, back) == (True, True, 42)


def test_a_prefetch_that_hangs_on_a_live_mount(machine, real, mount):
    machine.search(mount(real("small-cu13"), 0.001).path)
    assert (
        machine.run("""
        import time
        advise = os.posix_fadvise
        hangs = os.POSIX_FADV_WILLNEED
        os.posix_fadvise = lambda *a: time.sleep(999) if a[3] == hangs else advise(*a)
        show(sync.load("nvrtc", timeout=1).name)
    """)
        == "nvrtc"
    )
