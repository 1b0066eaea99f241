import inspect
import logging
import os
import pickle
import random
import typing

import pytest
from blockbuster import blockbuster_ctx

import async_pathfinder as ap
from async_pathfinder import sync
from async_pathfinder._catalog import COMPONENTS

from .inside import attempt

VERBS = [
    "find",
    "find_all",
    "explain",
    "load",
    "load_all",
    "driver_info",
    "find_for",
    "load_for",
    "doctor",
    "cuda_home",
    "environ",
    "save_manifest",
    "read_manifest",
]


@pytest.mark.parametrize("verb", VERBS)
def test_twins_have_one_signature(verb):
    assert inspect.iscoroutinefunction(getattr(ap, verb))
    assert inspect.signature(getattr(ap, verb)) == inspect.signature(getattr(sync, verb))


async def test_twins_agree_and_share_the_cache_inside_a_running_loop(machine):
    runtime = machine.runtime(12)
    report = await ap.find_all()
    ap.clear_cache()
    assert sync.find_all() == report
    os.unlink(runtime)
    assert (await ap.find(" CUDART ")).path == runtime
    assert await ap.explain("cudart") == sync.explain("cudart")


def test_find_equals_find_all_in_any_order(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    machine.library("site/nvidia/nccl/lib/libnccl.so.2")
    machine.toolkit("usr/local/cuda", "13.0")
    machine.toolkit("opt/cuda", "12.1")
    report, rows = sync.find_all(), list(COMPONENTS.values())
    random.Random(0).shuffle(rows)
    ap.clear_cache()
    for row in rows:
        assert sync.find_all([row.name], row.kind).get(row.name, row.kind) == report.get(
            row.name, row.kind
        )
        if report.get(row.name, row.kind):
            assert sync.find(row.name, row.kind) == report.get(row.name, row.kind)


def test_answers_stay_but_a_miss_looks_afresh(machine, monkeypatch):
    runtime = machine.runtime(12)
    sync.find_all()
    os.unlink(runtime)
    with pytest.raises(ap.NotFoundError):
        sync.find("nccl")
    assert sync.find("cudart").path == runtime
    nccl = machine.library("later/lib/libnccl.so.2")
    monkeypatch.setenv("NCCL_HOME", str(machine.root / "later"))
    assert sync.find_all().get("nccl") is None
    assert sync.find("nccl").path == sync.find_all().get("nccl").path == nccl


async def test_finding_never_blocks_the_loop(machine):
    machine.runtime(12)
    machine.toolkit("usr/local/cuda", "12.4")
    with blockbuster_ctx():
        assert (await ap.find_all(cuda=">=12")).get("nvcc", "binary")
        with pytest.raises(ap.NotFoundError):
            await ap.find("nccl")


def test_finding_has_no_side_effects_and_few_imports(machine):
    machine.runtime(12)
    machine.driver("usr/lib64")
    events, modules, loaded, same_environment = machine.run("""
        import _thread
        main, events, before = _thread.get_ident(), [], dict(os.environ)
        def audit(event, args):
            if event.startswith(("subprocess", "os.fork", "os.posix_spawn", "ctypes", "os.mkdir")):
                events.append(event)
            elif event in ("open", "os.listdir") and _thread.get_ident() == main:
                events.append(event)
            elif event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
                events.append(event)
        sys.addaudithook(audit)
        sync.find_all()
        seen, modules = events[:], list(sys.modules)
        show(seen, modules, mapped("libcud"), dict(os.environ) == before)
    """)
    assert (events, loaded, same_environment) == ([], [], True)
    assert not {"asyncio", "anyio", "ctypes", "logging", "dataclasses", "packaging"} & set(modules)


def test_results_are_immutable_picklable_and_readable(machine):
    runtime = machine.runtime(12)
    report = sync.find_all()
    for result in (report, report.found[0], report.missing[0], sync.explain("cudart")):
        assert pickle.loads(pickle.dumps(result)) == result
        assert hash(result) == hash(pickle.loads(pickle.dumps(result)))
        with pytest.raises(AttributeError):
            result.name = "other"
    assert f"path={runtime!r}, source='wheel', version='12.4.1'" in repr(report.found[0])
    assert os.fspath(report.found[0]) == runtime
    with pytest.raises(ap.NotFoundError) as caught:
        sync.find("nccl")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "arguments",
    [
        *({"cuda": cuda} for cuda in ("", "twelve", True, 0, -12, 120, [12], "12,13")),
        *({"timeout": timeout} for timeout in (-1, "5", float("nan"))),
        *({"kind": kind} for kind in ("libraries", None, 3)),
        {"sm_arch": 90},
        {"name": None},
        *(
            {"name": "nvshmem_device", "kind": "bitcode", "sm_arch": a}
            for a in ("", "sm", "9", "90x", "../90", True, 9.0)
        ),
    ],
    ids=str,
)
def test_malformed_arguments(machine, arguments):
    machine.runtime(12)
    sync.find("cudart")
    with pytest.raises(ValueError, match=r"must be|no variants"):
        sync.find(**{"name": "cudart"} | arguments)


@pytest.mark.parametrize(
    ("name", "hint"), [("cublass", "cublas"), ("libnvrtc", "nvrtc"), ("cutlass", "'header'")]
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(ap.UnknownNameError, match=f"\n.*{hint}"):
        sync.find(name)


@pytest.mark.parametrize(
    ("major", "name", "kind", "hint"),
    [
        (12, "cufft", "library", "pip install nvidia-cufft-cu12"),
        (12, "nvvm", "library", "pip install nvidia-cuda-nvcc-cu12"),
        (12, "nvcc", "binary", "No wheel holds it"),
        (13, "nvrtc", "library", 'pip install "nvidia-cuda-nvrtc==13.*"'),
        (13, "cudnn", "header", "pip install nvidia-cudnn-cu13"),
        (13, "nvinfer", "library", "pip install tensorrt-cu13-libs"),
        (13, "cutlass", "header", "pip install nvidia-cutlass"),
    ],
)
def test_a_miss_says_what_where_and_how(machine, major, name, kind, hint):
    machine.runtime(major)
    with pytest.raises(ap.NotFoundError) as caught:
        sync.find(name, kind)
    wanted, looked, advice = str(caught.value).splitlines()
    assert (name in wanted, "/usr/local/cuda" in looked, hint in advice) == (True, True, True)


def test_explain_and_the_debug_log_give_the_trail(machine, caplog):
    machine.file("site/nvidia/cuda_runtime/lib/libcudart.so.12")
    for path, version in (
        ("usr/local/cuda", "12.4"),
        ("usr/local/cuda-13.0", "13.0"),
        ("opt/cuda", "12.1"),
    ):
        machine.toolkit(path, version)
    explanation = sync.explain("cudart")
    assert [v.outcome for v in explanation.candidates] == [
        "passed over",
        "won",
        "passed over",
        "lost",
    ]
    assert "/usr/local/cuda/" in explanation.cuda_reason
    with caplog.at_level(logging.DEBUG, "async_pathfinder"):
        sync.find("cudart")
    assert caplog.messages == [
        f"cudart (library): {verdict}" for verdict in explanation.candidates[:2]
    ]


@pytest.mark.parametrize("change", ["sys.platform = 'darwin'", "sys.maxsize = 2**31 - 1"])
def test_where_cuda_cannot_run(machine, change):
    machine.runtime(12)
    found, reasons, loaded, one = machine.run(f"""
        {change}
        import async_pathfinder.compat
        report = sync.find_all()
        reasons = [*{{miss.reason for miss in report.missing}}]
        show(report.found, reasons, sync.load_all().loaded, attempt(sync.load, "nvrtc"))
    """)
    assert found == loaded == []
    assert reasons in (["CUDA does not run on macOS"], ["CUDA does not run on 32-bit Python"])
    assert one.startswith(f"NotFoundError: {reasons[0]}")


@pytest.mark.parametrize("name", [name for name in ap.__all__ if name != "__version__"])
def test_type_hints_resolve(name):
    for public in (getattr(ap, name), getattr(sync, name, getattr(ap, name))):
        methods = [one for one in vars(public).values() if inspect.isfunction(one)]
        for one in (public, *methods):
            assert typing.get_type_hints(one).keys() >= getattr(one, "__annotations__", {}).keys()


def test_kind_and_source_are_literals():
    hints = typing.get_type_hints(ap.Found)
    assert set(typing.get_args(hints["kind"])) == {row.kind for row in COMPONENTS.values()}
    variables = {name for row in COMPONENTS.values() for name in row.package.variables}
    assert variables <= set(typing.get_args(hints["source"]))


def test_results_match_and_convert(machine):
    runtime = machine.runtime(12)
    report = sync.find_all(["cudart", "nccl"], "library")
    match report:
        case ap.Report([ap.Found("cudart", _, path)], [ap.Missing(name)]):
            assert (path, name) == (runtime, "nccl")
        case _:
            pytest.fail("no match")
    assert report.to_dict()["found"] == [vars(report.found[0])]


@pytest.mark.parametrize(
    ("values", "named"),
    [("abc", {}), ("abcdefg", {}), ("abcd", {"versoin": "1"}), ("abcd", {"name": "again"})],
)
def test_results_refuse_wrong_fields(values, named):
    with pytest.raises(TypeError, match="has the fields name, kind"):
        ap.Found(*values, **named)


def test_a_report_is_a_collection(machine):
    machine.toolkit("usr/local/cuda", "12.4")
    report = sync.find_all()
    assert len(report) == 3
    assert list(report) == list(report.found)
    assert "NVCC" in report
    assert report.found[0] in report
    assert "nccl" not in report
    with pytest.raises(ValueError, match="kind must be"):
        report.get("cudart", "headers")


def test_loads_print_as_a_table_and_are_logged(machine):
    def load():
        import logging

        lines = []
        logger = logging.getLogger("async_pathfinder")
        logger.setLevel(logging.DEBUG)
        logger.addFilter(lambda record: lines.append(record.getMessage()))
        return str(sync.load_all()).splitlines(), lines[-1]

    runtime = machine.runtime(12)
    (header, row, total), logged = machine.run(load)
    assert header.split() == ["name", "version", "CUDA", "seconds", "path"]
    assert row.split()[:3] == ["cudart", "12.4.1", "12.4"]
    assert total.startswith("CUDA 12: 1 loaded, 0 failed")
    assert logged.startswith(f"loaded {runtime} in ")


def test_every_async_verb_is_a_checkpoint_also_when_cached(machine):
    def check(manifest):
        import trio.testing

        async def main():
            report = await ap.find_all()
            calls = [
                (ap.find, "cudart"),
                (ap.find_all,),
                (ap.explain, "cudart"),
                (ap.load, "cudart"),
                (ap.load_all,),
                (ap.save_manifest, report, manifest),
                (ap.read_manifest, manifest),
            ]
            for verb, *args in calls * 2:
                with trio.testing.assert_checkpoints():
                    await verb(*args)
            return len(calls)

        return trio.run(main)

    machine.runtime(12)
    assert machine.run(check, str(machine.root / "m.json")) == 7


def test_an_async_progress_callback_is_awaited(machine):
    def load():
        import asyncio

        seen = []

        async def progress(step):
            await asyncio.sleep(0)
            seen.append(step.name)

        asyncio.run(ap.load_all(progress=progress))
        return seen, attempt(sync.load_all, progress=progress)

    machine.runtime(12)
    seen, in_a_script = machine.run(load)
    assert seen == ["cudart"]
    assert in_a_script.startswith("ValueError: progress must be a plain function")
