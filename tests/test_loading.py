import os

import pytest

from async_pathfinder import NotFoundError, sync

LIB = "site/nvidia/cu13/lib"
ORIGIN = "-Wl,-rpath,$ORIGIN"
OPENER = """
#include <dlfcn.h>
int opens(const char *name) { return dlopen(name, RTLD_NOW) != 0; }
"""


def test_dependencies_come_from_the_answer_and_not_from_the_loaders_path(machine):
    machine.library(f"{LIB}/libcublas.so.13", needs=["libcublasLt.so.13"], flags=[ORIGIN])
    ours = machine.library(f"{LIB}/libcublasLt.so.13")
    machine.set(LD_LIBRARY_PATH=os.path.dirname(machine.library("old/libcublasLt.so.13")))
    assert machine.run("sync.load('cublas'); show(mapped('cublasLt'))") == [ours]


@pytest.mark.parametrize("call", ["sync.load_all()", "asyncio.run(ap.load_all())"])
def test_libraries_open_on_the_main_thread_in_the_local_scope(machine, call):
    code = """
        #define _GNU_SOURCE
        #include <unistd.h>
        int thread; __attribute__((constructor)) static void note(void) { thread = gettid(); }
    """
    machine.library(f"{LIB}/libcudart.so.13", code=code)
    outcome = machine.run(f"""
        import asyncio, ctypes
        (one,) = {call}.loaded
        on_main = ctypes.c_int.in_dll(one.cdll, "thread").value == os.getpid()
        show(on_main, hasattr(ctypes.CDLL(None), "answer"), one.handle == one.cdll._handle)
    """)
    assert outcome == [True, False, True]


def test_the_loop_gets_a_turn_between_libraries(machine):
    for name in ("cudart", "nvrtc", "nvfatbin", "nvjpeg"):
        machine.library(f"{LIB}/lib{name}.so.13")
    events = machine.run("""
        import asyncio
        events = []
        async def other():
            while True:
                events.append("turn")
                await asyncio.sleep(0)
        async def main():
            task = asyncio.create_task(other())
            await ap.load_all(progress=lambda step: events.append(f"{step.done}/{step.total}"))
        asyncio.run(main())
        show([event for event, before in zip(events[1:], events) if before == "turn" != event])
    """)
    assert events == ["1/4", "2/4", "3/4", "4/4"]


def test_a_failure_gives_the_loaders_own_words(machine):
    broken = machine.library(
        f"{LIB}/libcublasLt.so.13", code="int gone(); int f() { return gone(); }"
    )
    machine.library(f"{LIB}/libcublas.so.13", needs=["libcublasLt.so.13"])
    machine.library(f"{LIB}/libcudart.so.13")
    one, named, absent, loaded, failed = machine.run("""
        result = sync.load_all()
        show(
            attempt(sync.load, "cublasLt"), attempt(sync.load_all, ["cudart", "cublas"]),
            attempt(sync.load_all, ["cudart", "nccl"]), [one.name for one in result.loaded],
            {name: type(error).__name__ for name, error in result.failed},
        )
    """)
    for message in (one, named):
        assert message.startswith("LoadError")
        assert f"{broken}: undefined symbol: gone" in message
    assert absent.startswith("NotFoundError")
    assert (loaded, failed) == (["cudart"], {"cublasLt": "LoadError", "cublas": "LoadError"})


def test_a_dependency_of_another_major_is_never_bound(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cusolver/lib/libcusolver.so.11", needs=["libcusparse.so.12"])
    machine.library(f"{machine.toolkit('new', '13.0')}/lib64/libcusparse.so.12")
    machine.set(LD_LIBRARY_PATH=machine.root / "new/lib64")
    outcome, bound = machine.run("show(attempt(sync.load, 'cusolver'), mapped('cusparse'))")
    assert ("built for CUDA 13" in outcome, bound) == (True, [])


def test_a_second_copy_with_the_same_soname_is_refused(machine):
    first = machine.library(f"{LIB}/libcurand.so.10")
    second = machine.library("site/nvidia/curand/lib/libcurand.so.10")
    outcome = machine.run(
        "sync.load('curand', cuda=13); show(attempt(sync.load, 'curand', cuda=12))"
    )
    assert [word in outcome for word in ("LoadError", first, second)] == [True] * 3


@pytest.mark.parametrize("file", ["libcudart.so.13", "my-build.so"])
def test_load_sees_what_others_loaded_since_the_search(machine, file):
    machine.runtime(13)
    theirs = machine.library(f"elsewhere/{file}", "libcudart.so.13")
    outcome = machine.run(f"""
        import ctypes
        sync.find("cudart")
        handle = ctypes.CDLL({theirs!r})._handle
        loaded = sync.load("cudart")
        show(loaded.path, loaded.handle == handle, sync.find("cudart").source)
    """)
    assert outcome == [theirs, True, "loaded"]


def test_lookalikes_in_the_process_are_not_the_runtime(machine):
    runtime = machine.runtime(12)
    others = [
        machine.library(f"x/{name}")
        for name in ("libcudart_stub.so", "libcudart.41118559.so.12", "libcudart.so.11.0")
    ]
    code = f"import ctypes; [*map(ctypes.CDLL, {others})]; os.unlink({others[2]!r})"
    assert machine.run(f"{code}; show(sync.load('cudart').path)") == runtime


def test_our_own_load_does_not_change_an_answer(machine):
    machine.toolkit("usr/local/cuda", "12.4")
    code = "before = sync.find_all(); sync.load_all(); ap.clear_cache()"
    assert machine.run(f"{code}; show(sync.find_all() == before)") is True


def test_what_is_opened_later_by_bare_name_resolves_to_the_siblings(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9", code=OPENER)
    late = [
        machine.library(
            "site/nvidia/cudnn/lib/libcudnn_brand_new.so.9", needs=["libcudnn_zeta.so.9"]
        ),
        machine.library("site/nvidia/cudnn/lib/libcudnn_zeta.so.9", needs=["libcudnn.so.9"]),
        machine.library(f"{LIB}/libnvrtc.so.13"),
        machine.library(f"{LIB}/libnvrtc-builtins.so.13.7"),
    ]
    machine.library("site/nvidia/cudnn/lib/libcudnn_zeta.so.8")
    outcome = machine.run(f"""
        opens = sync.load("cudnn").cdll.opens
        show([opens(os.path.basename(path).encode()) for path in {late}], mapped(".so.8"))
    """)
    assert outcome[0] == [1] * 4
    assert not any("cudnn" in path for path in outcome[1])


def test_after_loading_cudnn_anyone_can_open_its_parts(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9", flags=[ORIGIN])
    ours = machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9", flags=[ORIGIN])
    machine.set(LD_LIBRARY_PATH=os.path.dirname(machine.library("other/libcudnn_ops.so.9")))
    code = "import ctypes; sync.load('cudnn'); ctypes.CDLL('libcudnn_ops.so.9')"
    assert machine.run(f"{code}; show(mapped('cudnn_ops'))") == [ours]


def test_cufile_gets_the_system_library_that_it_does_not_name(machine):
    """Before glibc 2.34, shm_open is in librt. A librt of our own stands in for that one."""
    machine.library("old-glibc/librt.so.1", code="int only_in_librt(void) { return 7; }")
    machine.library(
        f"{LIB}/libcufile.so.0",
        code="int only_in_librt(); int answer() { return only_in_librt(); }",
    )
    machine.set(LD_LIBRARY_PATH=machine.root / "old-glibc")
    if machine.run("show(mapped('librt'))") not in (
        [],
        [str(machine.root / "old-glibc/librt.so.1")],
    ):
        pytest.skip("this interpreter brings its own librt")
    assert machine.run("show(sync.load('cufile').cdll.answer())") == 7


@pytest.mark.parametrize("target", ["build/lib/libcublasLt.so.13", "build/lib", "build"])
def test_an_override_is_a_file_or_a_folder_and_serves_dependents(machine, target):
    machine.library(f"{LIB}/libcublas.so.13", needs=["libcublasLt.so.13"], flags=[ORIGIN])
    machine.library(f"{LIB}/libcublasLt.so.13")
    mine = machine.library("build/lib/libcublasLt.so.13")
    machine.set(CUDA_PATHFINDER_CUBLASLT_PATH_OVERRIDE=machine.root / target)
    assert sync.find("cublasLt", cuda=12).path == mine
    assert machine.run("sync.load('cublas'); show(mapped('cublasLt'))") == [mine]


def test_an_override_covers_the_driver(machine):
    machine.driver("usr/lib64")
    mine = machine.library("build/driver.so", "libcuda.so.1")
    machine.set(CUDA_PATHFINDER_CUDA_PATH_OVERRIDE=mine)
    assert sync.find("cuda").path == mine


@pytest.mark.parametrize("target", ["typo", "empty-folder", "text.so"])
def test_nothing_falls_through_a_bad_override(machine, target):
    runtime = machine.runtime(13)
    machine.library(f"{LIB}/libcublas.so.13", needs=["libcublasLt.so.13"], flags=[ORIGIN])
    machine.library(f"{LIB}/libcublasLt.so.13")
    machine.file("empty-folder/readme")
    machine.file("text.so", "hello")
    variable = "CUDA_PATHFINDER_CUBLASLT_PATH_OVERRIDE"
    machine.set(**{variable: machine.root / target})
    for call in (sync.find_all, lambda: sync.find("cublasLt")):
        with pytest.raises(NotFoundError, match=variable):
            call()
    assert sync.find("cudart").path == runtime
    outcomes = machine.run("show(attempt(sync.load, 'cublas'), attempt(sync.load_all))")
    assert [outcome.startswith(f"NotFoundError: {variable}") for outcome in outcomes] == [True] * 2


@pytest.mark.parametrize("major", [12, 13])
def test_an_override_against_a_loaded_copy_names_both(machine, major):
    theirs, mine = machine.runtime(13), machine.library(f"build/libcudart.so.{major}")
    machine.set(CUDA_PATHFINDER_CUDART_PATH_OVERRIDE=mine)
    outcome = machine.run(
        f"import ctypes; ctypes.CDLL({theirs!r}); show(attempt(sync.load, 'cudart'))"
    )
    assert [word in outcome for word in ("LoadError", mine, theirs)] == [True] * 3


def test_a_search_path_that_climbs_out_of_a_link_is_not_relied_on(machine):
    climbs = "-Wl,-rpath,$ORIGIN/../../cuda_nvrtc/lib"
    machine.library("tree/cublas/lib/libcublasLt.so.12", code=OPENER, flags=[climbs])
    machine.link("site/nvidia/cublas", machine.root / "tree/cublas")
    machine.library("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    assert machine.run("show(sync.load('cublasLt').cdll.opens(b'libnvrtc.so.12'))") == 1
