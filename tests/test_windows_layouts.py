"""The same resolver with another platform value, on real DLLs."""

import os

import pytest

from async_pathfinder import _cache as cache
from async_pathfinder import _platforms as platforms
from async_pathfinder import sync
from async_pathfinder._disk import environment


@pytest.fixture
def become(monkeypatch):
    def become(name):
        for module in (environment, cache, platforms):
            monkeypatch.setattr(module, "host_name", lambda: name)
        sync.clear_cache()

    return become


@pytest.fixture
def dll(machine, real, become):
    x64 = next(real("windows-cu13").rglob("cudart64_13.dll")).read_bytes()
    arm64 = x64.replace(b"PE\0\0\x64\x86", b"PE\0\0\x64\xaa", 1)
    become("windows-x86_64")
    root = machine.root
    machine.set(PROGRAMFILES=root / "Programs", SYSTEMROOT=root / "Windows", CUDA_PATH=root / "ctk")
    machine.set(CUDA_PATH_V12_4=root / "v12_4", PATH=f'relative;;"{root}/on path"')
    machine.file("prefix/conda-meta/history")
    return lambda path, arm=False: machine.file(path, arm64 if arm else x64)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("cudart", "site/nvidia/cu13/bin/x86_64/cudart64_13.dll"),
        ("mathdx", "site/nvidia/cu13/bin/mathdx64_0.dll"),
        ("cusparseLt", "site/nvidia/cu13/bin/x64/cusparseLt_13.dll"),
        ("nvrtc", "site/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"),
        ("nvvm", "site/nvidia/cuda_nvcc/nvvm/bin/nvvm64_40_0.dll"),
        ("cupti", "site/nvidia/cuda_cupti/bin/cupti64_2031.9.9.dll"),
        ("cublasLt", "site/torch/lib/cublasLt64_12.dll"),
        ("cufft", "site/cufft64_11.dll"),
        ("nvJitLink", "prefix/Library/bin/nvJitLink_120_0.dll"),
        ("cudart", "ctk/bin/x64/cudart64_13.dll"),
        ("cudart", "ctk/BIN/CUDART64_110.DLL"),
        ("cupti", "ctk/extras/CUPTI/lib64/cupti64_2026.3.1.dll"),
        ("nppc", "v12_4/bin/nppc64_12.dll"),
        ("cutensor", "on path/cutensor.dll"),
        ("cublas", "Programs/NVIDIA GPU Computing Toolkit/CUDA/v12.8/bin/cublas64_12.dll"),
        ("cuda", "Windows/System32/nvcuda.dll"),
        ("nvml", "Programs/NVIDIA Corporation/NVSMI/nvml.dll"),
    ],
)
def test_layouts(dll, name, path):
    expected = dll(path)
    assert [(found.name, found.path) for found in sync.find_all().found] == [(name, expected)]


def test_the_other_kinds(machine, dll):
    expected = {
        os.path.dirname(machine.file("ctk/include/cuda_runtime.h")),
        machine.file("ctk/lib/x64/cudadevrt.lib"),
        machine.file("ctk/nvvm/libdevice/libdevice.10.bc"),
        machine.file("ctk/bin/nvcc.exe"),
        machine.file("ctk/bin/compute-sanitizer.bat"),
    }
    assert {found.path for found in sync.find_all().found} == expected
    assert sync.find_all(["nccl"]).missing[0].reason == "not made for windows-x86_64"


def test_cudnn_in_the_folder_of_the_chosen_major(machine, dll):
    top = "Programs/NVIDIA/CUDNN/v9.7"
    for major, version in ((11, "11.8"), (12, "12.8"), (13, "13.0")):
        library = dll(f"{top}/bin/{version}/cudnn64_9.dll")
        header = machine.file(f"{top}/include/{version}/cudnn.h")
        assert sync.find("cudnn", cuda=major).path == library
        assert sync.find("cudnn", "header", cuda=major).path == os.path.dirname(header)
    machine.set(
        PATH=";".join(f"{machine.root}/{top}/bin/{version}" for version in ("11.8", "12.8"))
    )
    assert "/12.8/" in sync.find("cudnn", cuda=12).path
    assert "/11.8/" in sync.find("cudnn", cuda=11).path


def test_the_interpreters_architecture_decides(dll, become):
    x64 = dll("site/nvidia/cu13/bin/x86_64/cudart64_13.dll"), dll("ctk/nvvm/bin/x64/nvvm70.dll")
    arm = (
        dll("site/nvidia/cu13/bin/arm64/cudart64_13.dll", arm=True),
        dll("ctk/nvvm/bin/nvvm70.dll", arm=True),
    )
    dll("site/nvidia/cudnn/bin/cudnn64_9.dll")
    assert (sync.find("cudart").path, sync.find("nvvm").path) == x64
    become("windows-arm64")
    assert tuple(found.path for found in sync.find_all().found) == arm
    assert "another processor (x64)" in sync.find_all(["cudnn"]).missing[0].reason
