import asyncio
import contextlib
import os
import struct

import pytest

import async_pathfinder as ap
from async_pathfinder import sync

from .inside import mapped

COUNT_PROBES = """
import asyncio, collections, threading
asyncio.run(ap.find_all()); import async_pathfinder._load.warmup; ap.clear_cache()
reads = []
sys.addaudithook(lambda event, args: event in ("os.listdir", "open") and reads.append(str(args[0])))
"""


@pytest.mark.parametrize("verb", ["find_all()", "load('cudart')"])
def test_a_crowd_runs_each_probe_once_and_loads_once(machine, verb):
    announce = '#include <unistd.h>\n__attribute__((constructor)) void f() { write(1, "[]", 2); }'
    machine.library("site/nvidia/cu13/lib/libcudart.so.13", code=announce)
    machine.toolkit("usr/local/cuda", "13.0")
    answers, repeated = machine.run(
        COUNT_PROBES
        + f"""
answers, start = [], threading.Barrier(8)
async def crowd():
    start.wait()
    answers.extend(await asyncio.gather(*(ap.{verb} for _ in range(1000))))
everyone = [threading.Thread(target=asyncio.run, args=[crowd()]) for _ in range(8)]
[one.start() for one in everyone]; [one.join() for one in everyone]
root = {str(machine.root)!r}
counts = collections.Counter(path for path in reads if root in path and "cache" not in path)
show([len(answers), len(set(map(id, answers)))], {{path: n for path, n in counts.items() if n > 1}})
"""
    )
    assert answers == [8000, 1]
    # Beside the check, each loop's load may open the library once to fetch its pages.
    assert [n <= 9 for n in repeated.values()] == [True] * ("load" in verb)


def root_tasks():
    return [task for task in asyncio.all_tasks() if task.get_name() == "async_pathfinder root"]


@pytest.fixture
def slow_roots(machine, mount):
    """Twenty roots on one slow mount. Only the last holds the runtime."""
    for number in range(20):
        machine.file(f"remote/{number}/nvidia/readme")
    machine.runtime(12, site=machine.root / "remote/19")
    slow = mount(machine.root / "remote", 0.02)
    machine.search(*(slow.path / str(number) for number in range(20)))
    return slow


async def test_slow_roots_are_probed_together_each_by_a_task(slow_roots):
    search, most = asyncio.create_task(ap.find("cudart")), 0
    while not search.done():
        most = max(most, len(root_tasks()))
        await asyncio.sleep(0.001)
    assert search.result().path.startswith(f"{slow_roots.path}/19/")
    assert most >= 20
    # Left to itself, the search would ask one root after another.
    assert slow_roots.most_at_once() >= 15


def test_the_sync_twin_probes_them_together_too(slow_roots):
    assert sync.find("cudart").path.startswith(f"{slow_roots.path}/19/")
    assert slow_roots.most_at_once() >= 15


async def test_cancelling_only_a_roots_task_changes_nothing(slow_roots):
    search = asyncio.create_task(ap.find("cudart"))
    while len(root_tasks()) < 20:
        await asyncio.sleep(0)
    root_tasks()[0].cancel()
    assert (await search).path.startswith(f"{slow_roots.path}/19/")


async def test_cancellation_at_any_await_leaves_the_others_their_answer(machine):
    machine.runtime(12)
    machine.toolkit("usr/local/cuda", "12.4")
    expected, cancelled = sync.find_all(), 0
    for turns in range(60):
        ap.clear_cache()
        victim, other = asyncio.create_task(ap.find_all()), asyncio.create_task(ap.find_all())
        for _ in range(turns):
            await asyncio.sleep(0 if turns < 30 else 0.0001)
        cancelled += victim.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await victim
        assert await other == await ap.find_all() == expected
    assert cancelled


def test_a_cancelled_load_can_be_repeated(machine):
    for name in ("cudart", "nvrtc", "nvfatbin"):
        machine.library(f"site/nvidia/cu13/lib/lib{name}.so.13")
    assert machine.run("""
        import asyncio
        async def main():
            task = asyncio.create_task(ap.load_all(progress=lambda step: task.cancel()))
            await asyncio.wait([task])
            show(task.cancelled(), len(mapped(".so.13")), len((await ap.load_all()).loaded))
        asyncio.run(main())
    """) == [True, 1, 3]


def test_waiting_for_an_equal_load_that_is_cancelled_costs_no_time(machine, mount):
    def load():
        import asyncio

        async def main():
            names = ["cudart", "nvrtc"]
            first, second = (asyncio.create_task(ap.load_all(names, timeout=2)) for _ in "12")
            while not mapped(".so.13"):
                await asyncio.sleep(0)
            first.cancel()
            ap.clear_cache()
            return len((await second).loaded)

        return asyncio.run(main())

    slow = "int sleep(int); __attribute__((constructor)) static void enter(void) { sleep(2); }"
    machine.library("remote/nvidia/cu13/lib/libcudart.so.13", code=slow)
    machine.library("remote/nvidia/cu13/lib/libnvrtc.so.13", needs=["libcudart.so.13"])
    machine.search(mount(machine.root / "remote", 0.01).path)
    assert machine.run(load) == 2


def test_an_error_in_a_callback_is_not_wrapped(machine):
    machine.runtime(12)
    code = "import asyncio; show(attempt(asyncio.run, ap.load_all(progress=lambda step: 1 / 0)))"
    assert machine.run(code).startswith("ZeroDivisionError")


def test_a_child_forked_in_the_middle_of_a_search_works(machine, mount):
    machine.toolkit("remote", "12.4")
    machine.set(CUDA_HOME=mount(machine.root / "remote", 0.03).path)
    assert (
        machine.run("""
        import threading, time
        from async_pathfinder._load import warmup
        threading.Thread(target=sync.load_all).start()
        children = []
        for _ in range(6):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                os._exit(attempt(lambda: sync.load("cudart").cdll.answer()))
            children.append(child)
        show([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children])
    """)
        == [42] * 6
    )


def test_our_threads_leave_when_the_work_is_done(machine):
    machine.runtime(12)
    assert machine.run("sync.load_all(); show(settled_threads(1))") == 1


@pytest.mark.parametrize(
    "way",
    [
        "import asyncio; asyncio.run(main())",
        "import uvloop; uvloop.run(main())",
        "import trio; trio.run(main)",
        "import asyncio, threading; threading.Thread(target=asyncio.run, args=[main()]).start()",
        "import atexit; atexit.register(plain)",
        "import _thread; _thread.stack_size(1 << 46); plain()",
        "import _thread, asyncio; _thread.stack_size(1 << 46); asyncio.run(main())",
    ],
)
def test_wherever_it_is_called_from(machine, way):
    machine.runtime(12)
    assert machine.run(f"""
        async def main():
            show(len((await ap.find_all()).found), (await ap.load("cudart")).cdll.answer())
        def plain():
            show(len(sync.find_all().found), sync.load("cudart").cdll.answer())
        {way}
    """) == [2, 42]


@pytest.mark.parametrize(
    "call", ["sync.find_all(timeout=100)", "asyncio.run(ap.find_all(timeout=100))"]
)
def test_a_huge_machine_with_few_descriptors(machine, call):
    runtime, crowded = machine.runtime(12), machine.root / "crowded"
    curand, nccl = (
        machine.library("crowded/libcurand.so.10"),
        machine.library("cached/libnccl.so.2"),
    )
    for number in range(50_000):
        os.link(curand, crowded / f"libcu{number}.so.1")
    for number in range(5000):
        os.makedirs(machine.root / f"entries/{number}/nvidia")
    names = b"libother.so\0libnccl.so.2\0" + os.fsencode(nccl) + b"\0"
    flags, strings = (0x303 if os.uname().machine == "x86_64" else 0xA03), 48 + 24 * 100_000
    rows = [struct.pack("<iII12x", flags, strings + at, strings + 25) for at in (0, 12)]
    header = b"glibc-ld.so.cache1.1" + struct.pack("<I24x", 100_000)
    machine.file("etc/ld.so.cache", header + rows[0] * 99_999 + rows[1] + names)
    machine.set(LD_LIBRARY_PATH=crowded)
    paths, most_threads, megabytes = machine.run(f"""
        import asyncio, resource
        ap.find_all; asyncio.run(ap.find_all(["cuda"])); ap.clear_cache()
        sys.path[-1:-1] = [f"{machine.root}/entries/{{n}}" for n in range(5000)]
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        hogs = [os.dup(0) for _ in range(50)]
        report = {call}
        [*map(os.close, hogs)]
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
        del sys.path[-5001:]
        show([one.path for one in report.found if one.kind == "library"], threads(), peak)
    """)
    assert paths == [runtime, curand, nccl]
    assert (most_threads <= 66, megabytes < 250) == (True, True)
