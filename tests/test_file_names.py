import json

import pytest

import async_pathfinder as ap
from async_pathfinder import sync


@pytest.mark.parametrize("name", ["libcublas.so.12", " LIBCUBLAS.SO.12: ", "'libcublas.so.12'"])
def test_a_file_name_chooses_its_major(machine, name):
    machine.runtime(13)
    machine.library("site/nvidia/cu13/lib/libcublas.so.13")
    twelve = machine.library("site/nvidia/cublas/lib/libcublas.so.12")
    assert (sync.find(name).name, sync.find(name).path) == ("cublas", twelve)
    with pytest.raises(ap.NotFoundError, match="rules out"):
        sync.find(name, cuda=13)


def test_a_name_that_hides_the_major_keeps_to_the_answers(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cu13/lib/libcusparse.so.12")
    with pytest.raises(ap.NotFoundError, match="built for CUDA 13"):
        sync.find("libcusparse.so.12")


def test_cudnn_8_beside_9(machine):
    machine.runtime(12)
    nine = machine.library("site/nvidia/cudnn/lib/libcudnn.so.9")
    with pytest.raises(
        ap.NotFoundError, match=r'not libcudnn\.so\.8(?s:.*)"nvidia-cudnn-cu12==8\.\*"'
    ):
        sync.find("libcudnn.so.8")
    assert machine.command("list", "libcudnn.so.8", "cudnn").returncode == 1
    eight = machine.versioned("usr/lib64/libcudnn.so.8", "8.9.7")
    ap.clear_cache()
    report = sync.find_all(["libcudnn.so.8", "cudnn"])
    assert [report.get(name).path for name in ("libcudnn.so.8", "libcudnn.so.9")] == [eight, nine]
    code = "show([one.path for one in sync.load_all(['libcudnn.so.8', 'cudnn']).loaded])"
    assert machine.run(code) == [eight, nine]


def test_a_part_is_found_and_loaded_with_its_siblings(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn_graph.so.9")
    ops = machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9", needs=["libcudnn_graph.so.9"])
    assert machine.run("show(sync.load('libcudnn_ops.so.9').path)") == ops


@pytest.mark.parametrize(
    "folder", ["site/nvidia/new/lib", "site/nvidia/new/cu13/lib", "opt/cuda/lib64", "cached"]
)
def test_a_library_that_no_row_knows(machine, folder):
    path = machine.library(f"{folder}/libnvnew.so.3")
    machine.loader_cache("cached")
    assert machine.run("show(sync.load('libnvnew.so.3').path)") == path
    sync.save_manifest(sync.find_all(["libnvnew.so.3"]), machine.root / "pins")
    machine.set(ASYNC_PATHFINDER_MANIFEST=machine.root / "pins")
    assert (sync.find("libnvnew.so.3").path, sync.find("libnvnew.so.3").source) == (
        path,
        "manifest",
    )


def test_headers_and_other_kinds(machine):
    machine.runtime(12)
    machine.runtime(13)
    for home in ("cuda_runtime", "cu13"):
        machine.file(f"site/nvidia/{home}/include/cuda_fp16.h")
    assert sync.find("cuda_runtime.h") == sync.find("cudart", "header")
    assert sync.find_all().get("cuda_runtime.h") == sync.find("cudart", "header")
    assert sync.find("cuda_fp16.h", cuda=12).path == sync.find("cudart", "header", cuda=12).path
    machine.file("site/nvidia/cuda_runtime/include/old_only.h")
    with pytest.raises(ap.NotFoundError, match="built for CUDA 12"):
        sync.find("old_only.h")
    with pytest.raises(ap.UnknownNameError, match="cannot be loaded"):
        sync.load("cuda_runtime.h")
    with pytest.raises(ap.NotFoundError, match=r"cublas64_12\.dll: it is not made for linux"):
        sync.find("cublas64_12.dll")


@pytest.mark.parametrize("name", ["../libx.so.1", "/lib/libc.so.6", "a/../b.h", "l" * 300 + ".so"])
def test_a_path_is_no_file_name(name):
    with pytest.raises(ap.UnknownNameError):
        sync.find(name)


def test_the_names_command_and_what_people_call_tensorrt(machine):
    assert "nvcomp" in json.loads(machine.command("names", "--json").stdout)["library"]
    assert machine.command("names", "--kind", "bitcode").stdout.startswith("bitcode: device")
    path = machine.library("site/tensorrt_libs/libnvinfer.so.10")
    assert sync.find("TensorRT").path == path
