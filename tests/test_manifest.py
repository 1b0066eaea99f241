import asyncio
import json
import os
import platform
import time
from pathlib import Path

import pytest
import trio

import async_pathfinder as ap
from async_pathfinder import sync

VERSION_1 = Path(__file__).with_name("data") / "manifest-v1.json"


@pytest.fixture
def frozen(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cublas/lib/libcublas.so.12", needs=["libcublasLt.so.12"])
    machine.library("site/nvidia/cublas/lib/libcublasLt.so.12")
    for variant in ("", "_sm_90"):
        machine.file(f"site/nvidia/nvshmem/lib/libnvshmem_device{variant}.bc")
    machine.driver("usr/lib64")
    path = machine.root / "manifest.json"
    assert machine.command("freeze", "-o", path).returncode == 0
    machine.set(ASYNC_PATHFINDER_MANIFEST=path)
    return path


def test_a_manifest_stands_in_for_the_search(machine, frozen):
    machine.search()
    machine.toolkit("usr/local/cuda", "12.1")
    report = sync.find_all()
    assert (report.cuda, len(report.found), report.get("cudart").version) == (12, 6, "12.4.1")
    assert {found.name for found in report.found if found.source != "manifest"} == {"cuda"}
    assert "libcuda.so" not in frozen.read_text()
    assert sync.find("nvshmem_device", "bitcode", sm_arch=90).path.endswith("_sm_90.bc")
    assert machine.run("show(sync.load('cublas').cdll.answer())") == 42
    for name, kind, cuda in (("nvcc", "binary", None), ("cudart", "library", 13)):
        with pytest.raises(ap.NotFoundError, match="freeze again"):
            sync.find(name, kind, cuda=cuda)


def test_an_override_outranks_it(machine, frozen):
    machine.set(
        CUDA_PATHFINDER_CUBLAS_PATH_OVERRIDE=(mine := machine.library("mine/libcublas.so.12"))
    )
    assert sync.find("cublas").path == mine


@pytest.mark.parametrize("change", ["is gone", "has changed"])
def test_a_pinned_file_that_changed_is_an_error_until_the_next_freeze(machine, frozen, change):
    path = Path(sync.find("cublas").path)
    if change == "is gone":
        path.unlink()
    else:
        machine.library(path, needs=["libcublasLt.so.12"], code="int answer(void) { return 43; }")
    machine.library("usr/lib64/libcublas.so.12")
    ap.clear_cache()
    assert sync.find("cudart")
    for call in (sync.find_all, lambda: sync.find("cublas")):
        with pytest.raises(ap.ManifestError, match=f"(?s){path}, which {change}.*Freeze again"):
            call()
    assert machine.command("freeze", "-o", frozen).returncode == 0
    assert sync.find("cublas").source == "manifest"


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[" * 200_000, "not valid JSON"),
        (lambda text: "[]", "not a manifest"),
        (lambda text: text + " " * (1 << 20), "over the limit"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer format"),
        (lambda text: text.replace('"linux-', '"windows-'), "another platform"),
        (lambda text: text.replace('"size": ', '"size": [], "x": '), "'size'"),
        (lambda text: text.replace('"path": "/', '"path": "'), "not an absolute path"),
        (lambda text: text.replace('"path": "/', '"path": "/\\u0000'), "not an absolute path"),
        (lambda text: text.replace('"cublas"', '"new"'), "unknown component"),
    ],
)
def test_a_bad_manifest_says_to_freeze_again(frozen, edit, complaint):
    frozen.write_text(edit(frozen.read_text()))
    for call in (lambda: sync.find("cudart"), lambda: sync.read_manifest(frozen)):
        with pytest.raises(ap.ManifestError, match=f"(?s){complaint}.*Freeze again"):
            call()


def test_a_manifest_that_is_absent(machine):
    machine.runtime(12)
    machine.set(ASYNC_PATHFINDER_MANIFEST=machine.root / "typo.json")
    with pytest.raises(ap.ManifestError, match=r"typo\.json is absent"):
        sync.find_all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_are_harmless(frozen, encoding):
    before = sync.read_manifest(frozen)
    frozen.write_text(frozen.read_text().replace(": 12,", ": 12.0,"), encoding, newline="\r\n")
    assert (sync.read_manifest(frozen), sync.find("cudart").source) == (before, "manifest")


async def test_the_twins_write_the_same_bytes(machine):
    machine.runtime(12, site=machine.root / 'a "quoted" für \udcff')
    machine.search(machine.root / 'a "quoted" für \udcff')
    report, folder = sync.find_all(), machine.root / "out"
    machine.link("out/link", "async")
    await ap.save_manifest(report, folder / "link")
    sync.save_manifest(report, folder / "sync")
    assert (folder / "async").read_bytes() == (folder / "sync").read_bytes()
    assert (await ap.read_manifest(folder / "sync")).found == report.found
    with pytest.raises(ap.ManifestError, match="not a regular file"):
        await ap.save_manifest(report, folder)
    assert sorted(os.listdir(folder)) == ["async", "link", "sync"]


def test_under_trio(machine):
    machine.runtime(12)
    trio.run(ap.save_manifest, sync.find_all(), machine.root / "m.json")
    assert trio.run(ap.read_manifest, machine.root / "m.json").found == sync.find_all().found


def test_an_empty_answer_does_not_replace_a_manifest(machine, frozen):
    before = frozen.read_bytes()
    result = machine.command("freeze", "nccl", "-o", frozen)
    assert (result.returncode, frozen.read_bytes()) == (1, before)


def test_finding_one_library_takes_at_most_ten_requests(machine, real, mount):
    def start():
        served = mount(real("small-cu13"), path=machine.root / "wheels")
        machine.search(served.path)
        return served

    start()
    sync.save_manifest(sync.find_all(), machine.root / "m.json")
    served = start()
    machine.set(ASYNC_PATHFINDER_MANIFEST=machine.root / "m.json")
    assert sync.find("nvrtc").source == "manifest"
    assert 0 < served.counts()[0] <= 10


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fixture is for x86-64")
def test_format_1_opens_whole(machine):
    stored = json.loads(VERSION_1.read_text())
    fields = ("name", "kind", "path", "source", "version", "cuda")
    report = sync.read_manifest(VERSION_1)
    assert report.cuda == 12
    assert [vars(found) for found in report.found] == [
        {f: row[f] for f in fields} for row in stored["components"]
    ]
    header = machine.file("include/cuda_runtime.h", "/* version 1 */\n")
    moved = VERSION_1.read_text().replace("/srv/venv/nvidia/cuda_runtime", str(machine.root))
    machine.set(ASYNC_PATHFINDER_MANIFEST=machine.file("m.json", moved))
    assert sync.find("cudart", "header").path == os.path.dirname(header)


def test_bitcode_without_a_plain_file_is_pinned(machine):
    path = machine.file("site/nvidia/nvshmem/lib/libnvshmem_device_sm_90.bc")
    sync.save_manifest(sync.find_all(), machine.root / "m.json")
    machine.set(ASYNC_PATHFINDER_MANIFEST=machine.root / "m.json")
    assert sync.find("nvshmem_device", "bitcode", sm_arch=90).path == path


async def test_a_cancel_that_falls_on_a_tick_is_not_lost(machine):
    os.mkfifo(path := machine.root / "manifest.json")
    reading = asyncio.create_task(ap.read_manifest(path))
    try:
        await asyncio.sleep(0.05)
        # While the loop is held up, the tick and the cancel both fall due.
        asyncio.get_running_loop().call_later(0.03, reading.cancel)
        time.sleep(0.05)
        await asyncio.wait([reading], timeout=5)
        assert reading.cancelled()
    finally:
        os.close(os.open(path, os.O_RDWR))
