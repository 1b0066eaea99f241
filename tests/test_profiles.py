import os
import subprocess

import pytest

from async_pathfinder._formats import page_profiles

LOAD = "show(sync.load('nvrtc').cdll.nvrtcVersion is not None)"


@pytest.fixture
def store(machine, real):
    machine.search(real("small-cu13"))
    return machine.root / "cache/page-profiles"


def test_a_profile_is_learned_once_and_serves_a_copy_elsewhere(machine, real, store):
    machine.run(LOAD)
    learned, written = store.read_bytes(), store.stat().st_mtime_ns
    runs = max(page_profiles.decode(learned).values(), key=len)
    library = next(real("small-cu13").glob("nvidia/cu13/lib/libnvrtc.so.13"))
    assert (
        1 << 20
        < sum(size for _, size in page_profiles.unpack_runs(runs, 1 << 40))
        < library.stat().st_size
    )
    machine.file("copy/nvidia/cu13/lib/libnvrtc.so.13", library.read_bytes())
    machine.search(machine.root / "copy")
    machine.run(LOAD)
    assert (store.read_bytes(), store.stat().st_mtime_ns) == (learned, written)


@pytest.mark.parametrize("call", ["sync.load('nvrtc')", "asyncio.run(ap.load('nvrtc'))"])
def test_on_a_slow_mount_the_loader_hardly_waits_for_a_page(machine, real, store, mount, call):
    def cold_start(code):
        # Slow enough that a busy machine's noise cannot make the link look narrow.
        slow = mount(real("small-cu13"), 0.005)
        machine.search(slow.path)
        faults = machine.run(f"""
            import asyncio, atexit, ctypes, resource
            path = {str(slow.path / "nvidia/cu13/lib/libnvrtc.so.13")!r}
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
            {code}
            show(resource.getrusage(resource.RUSAGE_THREAD).ru_majflt - before)
            atexit._run_exitfuncs(); os._exit(0)
        """)
        return faults, slow.counts()[1]

    (plain_faults, plain_bytes), (first_faults, _), (faults, read) = map(
        cold_start, ["ctypes.CDLL(path)", call, call]
    )
    assert max(first_faults, faults) < plain_faults / 5
    assert read <= plain_bytes


def test_a_small_library_with_large_parts_does_not_measure_the_disk(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9")
    code = "const char table[1 << 20] = {1};"
    machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9", code=code)
    assert machine.run("""
        from async_pathfinder._fetch import guessing
        measured, measure = [], guessing.bytes_per_round_trip
        guessing.bytes_per_round_trip = lambda path: measured.append(path) or measure(path)
        sync.load("cudnn")
        show([os.path.basename(path) for path in measured])
    """) == ["libcudnn_ops.so.9"]


def test_nothing_extra_is_read_of_a_cached_library(machine, store):
    machine.set(ASYNC_PATHFINDER_PROFILES="off")
    code = """
        advice, real_call = [], os.posix_fadvise
        os.posix_fadvise = lambda *args: (advice.append(args[3]), real_call(*args))
        sync.load("nvrtc")
        show(advice.count(os.POSIX_FADV_WILLNEED))
    """
    machine.run(code)
    assert machine.run(code) == 0
    assert not store.parent.exists()


@pytest.mark.parametrize(
    "damage", ["garbage", "flipped", "wild runs", "folder", "fifo", "no folder"]
)
def test_a_bad_store_changes_nothing(machine, store, damage):
    machine.run(LOAD)
    good = store.read_bytes()
    store.unlink()
    wild = dict.fromkeys(
        page_profiles.decode(good), page_profiles.pack_runs([(0, 2**32 - 1)] * 999)
    )
    contents = {
        "garbage": b"\xff" * 99,
        "flipped": good[:-1] + b"\xff",
        "wild runs": page_profiles.encode(wild),
    }
    if damage in contents:
        store.write_bytes(contents[damage])
    elif damage == "no folder":
        machine.set(ASYNC_PATHFINDER_CACHE_DIR="/proc/none")
    else:
        (os.mkdir if damage == "folder" else os.mkfifo)(store)
    assert machine.run(LOAD) is True
    if damage in ("garbage", "flipped"):
        assert page_profiles.decode(store.read_bytes()).keys() == page_profiles.decode(good).keys()


def test_a_kernel_without_pagemap(machine, store):
    refuse = """
        def audit(event, args):
            if event == "open" and args[0] == "/proc/self/pagemap":
                raise PermissionError(13, "Permission denied")
        sys.addaudithook(audit)
        """
    assert machine.run(refuse + LOAD) is True
    assert not store.exists()


def test_many_processes_write_at_once(machine, store):
    processes = [
        subprocess.Popen(machine.python(LOAD), stdout=subprocess.DEVNULL) for _ in range(8)
    ]
    assert [process.wait() for process in processes] == [0] * 8
    assert (len(page_profiles.decode(store.read_bytes())), os.listdir(store.parent)) == (
        2,
        [store.name],
    )


def test_a_full_store_keeps_the_newest(machine, store):
    old = {n.to_bytes(4): bytes(128) for n in range(70_000)}
    machine.file(store, page_profiles.encode(old))
    machine.run(LOAD)
    assert store.stat().st_size <= page_profiles.MAX_BYTES
    assert len(page_profiles.decode(store.read_bytes()).keys() - old.keys()) == 2


def test_pages_are_really_read_where_advice_is_ignored(machine, real, store, mount):
    machine.run(LOAD)
    machine.search(mount(real("small-cu13"), 0.001).path)
    code = """
        import resource
        os.posix_fadvise = lambda *args: None
        faults = lambda: resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
        before = faults()
        sync.load("nvrtc")
        show(faults() - before)
        os._exit(0)
    """
    assert machine.run(code) < 20


def test_on_a_narrow_link_a_guess_reads_little_more_than_the_loader(machine, real, store, mount):
    read = []
    for code in ("ctypes.CDLL(sync.find('nvrtc').path)", "sync.load('nvrtc')"):
        slow = mount(real("small-cu13"), 0.001, megabytes=50)
        machine.search(slow.path)
        machine.run(f"import ctypes; {code}; show(0); os._exit(0)")
        read.append(slow.counts()[1])
    assert read[1] < 1.3 * read[0]


def test_a_huge_library_without_a_profile_waits_for_the_other_fetches(machine, mount):
    os.truncate(machine.library("site/nvidia/cu13/lib/libcublasLt.so.13"), 300 << 20)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    machine.library("remote/nvidia/cu13/lib/libcudart.so.13")
    machine.search(machine.site, mount(machine.root / "remote", 0.1).path)
    order = machine.run("""
        steps = []
        sync.load_all(["cublasLt", "nvrtc", "cudart"], progress=steps.append)
        show([step.name for step in steps])
    """)
    assert order[0] == "nvrtc"
