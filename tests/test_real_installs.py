"""NVIDIA's own packages. FULL_SETS=1 adds the full wheel sets, which are 9 GB."""

import os

import pytest
from cuda import pathfinder as peer
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS

from async_pathfinder import sync
from async_pathfinder._catalog import COMPONENTS
from benchmarks.programs import PEER_FIND_ALL

FULL = ["cu13", "cu12"] if os.environ.get("FULL_SETS") else []
COMPILE = (
    "from benchmarks.kernel import compile_kernel\nptx = compile_kernel(sync.load('nvrtc').cdll)\n"
)


def test_the_catalog_has_every_name_that_the_peer_knows():
    theirs = {
        "library": LIB_DESCRIPTORS,
        "header": HEADER_DESCRIPTORS,
        "binary": peer.SUPPORTED_BINARY_UTILITIES,
        "static": peer.SUPPORTED_STATIC_LIBS,
        "bitcode": peer.SUPPORTED_BITCODE_LIBS,
    }
    ours = {(row.kind, row.name) for row in COMPONENTS.values()}
    assert {(kind, name) for kind, names in theirs.items() for name in names} - ours == set()


@pytest.mark.parametrize("install", ["small-cu13", "small-cu12", *FULL])
async def test_every_file_that_the_peer_finds_is_the_one_that_we_find(machine, real, install):
    import async_pathfinder as ap

    machine.sites = [site := real(install)]
    machine.search(site)
    answers = machine.run(
        PEER_FIND_ALL.body + "show([[*key, path] for key, path in answers.items()])"
    )
    theirs = {
        (kind, name): path for kind, name, path in answers if path and path.startswith(str(site))
    }
    report = await ap.find_all()
    assert len(theirs) >= 8
    assert {key: report.get(key[1], key[0]).path for key in theirs} == theirs
    ap.clear_cache()
    assert sync.find_all() == report
    assert all(found.version for found in report.found)


@pytest.mark.parametrize("install", ["small-cu13", "small-cu12", "small-cu11", *FULL])
def test_wheels_load_and_compile_and_are_healthy(machine, real, install):
    machine.search(real(install))
    machine.set(LD_LIBRARY_PATH=real("driver") / "cuda-compat")
    code = (
        COMPILE + "show(b'.entry answer' in ptx, sync.load_all().failed, sync.find_all().problems)"
    )
    assert machine.run(code) == [True, [], []]
    assert machine.command("doctor").returncode == 0


def test_stray_cuda_13_wheels_beside_a_cuda_12_set(machine, real):
    for install in ("small-cu12", "small-cu13"):
        for path in real(install).rglob("*"):
            relative = path.relative_to(real(install))
            is_runtime = install == "small-cu13" and (
                "cudart" in path.name or "runtime" in str(relative)
            )
            if path.is_file() and not is_runtime and not (machine.site / relative).exists():
                machine.link(machine.site / relative, path)
    assert {found.cuda[:2] for found in sync.find_all().found} == {"12"}
    assert sync.find("nvrtc", cuda=13).path.endswith(".so.13")
    assert machine.run(COMPILE + "sync.load_all(); show(mapped('.so.13'))") == []
    assert machine.command("doctor").returncode == 0


def test_conda_that_is_not_activated_beats_the_system(machine, real, monkeypatch):
    machine.link("usr/local/cuda", real("small-cu13") / "nvidia/cu13")
    machine.prefix = real("small-conda12")
    monkeypatch.setattr("sys.prefix", str(machine.prefix))
    report = sync.find_all()
    assert (report.cuda, {found.source for found in report.found}, report.problems) == (
        12,
        {"conda"},
        (),
    )
    assert {found.kind for found in report.found} == {
        "library",
        "header",
        "static",
        "bitcode",
        "binary",
    }
    assert machine.run(COMPILE + "show(b'.entry answer' in ptx, sync.load_all().failed)") == [
        True,
        [],
    ]
    assert machine.command("doctor").returncode == 0


def test_the_mathdx_wheel(machine, real):
    machine.search(real("mathdx"))
    include = str(real("mathdx") / "nvidia/mathdx/include")
    assert {f.name: f.path for f in sync.find_all().found} == dict.fromkeys(
        ["cufftdx", "cublasdx", "cusolverdx"], include
    )


@pytest.mark.parametrize("first", ["we", "they"])
def test_cuda_bindings_and_we_share_one_copy(machine, real, first):
    theirs = machine.root / "site/nvidia/cu13/lib"
    theirs.mkdir(parents=True)
    for path in real("small-cu13").glob("nvidia/cu13/lib/libnvrtc*"):
        (theirs / path.name).write_bytes(path.read_bytes())
    machine.sites = [machine.site]
    machine.search(real("bindings"), real("small-cu13"))
    ours, copies = machine.run(f"""
        if {first == "we"}: sync.load("nvrtc")
        from cuda.bindings import nvrtc
        _, program = nvrtc.nvrtcCreateProgram(b"__global__ void k() {{}}", b"k.cu", 0, [], [])
        assert nvrtc.nvrtcCompileProgram(program, 0, []) == (0,)
        show(sync.load("nvrtc").path, mapped("libnvrtc.so"))
    """)
    assert copies == [ours]
    assert ours.startswith(str(real("small-cu13") if first == "we" else theirs))
