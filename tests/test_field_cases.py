"""Installs from the field whose answers were once wrong. `test_doctor.py` has the diagnoses."""

import os

import pytest

import async_pathfinder as ap
from async_pathfinder import sync

from .test_driver import ONE_DEVICE


@pytest.mark.parametrize("folder", ["usr/lib64-nvidia", ".singularity.d/libs"])
def test_the_driver_of_colab_and_apptainer(machine, folder):
    path = machine.driver(folder)
    assert sync.find("cuda").path == path


def test_the_native_architecture_falls_back_to_an_older_one(machine):
    machine.driver("usr/lib64", code=ONE_DEVICE.replace("? 8 : 9", "? 8 : 6"))
    files = [f"nvidia/nvshmem/lib/libnvshmem_device_sm_{n}.bc" for n in (80, 70, 75, 89, 90, 100)]
    path = machine.wheel("nvidia-nvshmem-cu13", "3.9", *files)
    assert (
        machine.run("show(sync.find('nvshmem_device', 'bitcode', sm_arch='native').path)") == path
    )
    error = machine.command("find", "nvshmem_device", "--sm-arch", "86").stderr
    assert "with --sm-arch): sm_70, sm_75, sm_80, sm_89, sm_90, sm_100" in error
    assert "install" not in error


@pytest.mark.parametrize("variables", [{"CUDNN_ROOT": "module"}, {}])
def test_a_header_follows_its_library(machine, variables):
    machine.library("module/lib/libcudnn.so.9")
    machine.file("module/include/cudnn.h")
    machine.file("usr/include/cudnn.h")
    variables = {name: machine.root / path for name, path in variables.items()}
    machine.set(LD_LIBRARY_PATH=machine.root / "module/lib", **variables)
    assert sync.find("cudnn", "header").path == str(machine.root / "module/include")
    assert sync.explain("cudnn", "header").found == sync.find_all().get("cudnn", "header")


def test_fedora(machine):
    machine.versioned("usr/lib64/libcudart.so.12", "12.4.1")
    machine.file("usr/include/cuda/cuda_runtime.h")
    assert sync.find("cudart", "header").path == str(machine.root / "usr/include/cuda")


@pytest.mark.parametrize("variable", ["NVHPC_ROOT", "PATH"])
def test_the_hpc_sdks_module_alone(machine, variable):
    toolkit = machine.toolkit("sdk/24.5/cuda/12.4", "12.4")
    cublas = machine.library("sdk/24.5/math_libs/12.4/lib64/libcublas.so.12")
    compilers = os.path.dirname(machine.program("sdk/24.5/compilers/bin/nvcc"))
    machine.set(**{variable: compilers if variable == "PATH" else machine.root / "sdk/24.5"})
    assert sync.find("cublas").path == cublas
    assert sync.find("nvcc", "binary").path == f"{toolkit}/bin/nvcc"


@pytest.mark.parametrize("form", [":{}", "{}:", "/nowhere:{}"])
def test_cuda_home_as_a_path_list(machine, form):
    toolkit = machine.toolkit("toolkit", "12.4")
    machine.set(CUDA_HOME=form.format(toolkit))
    assert sync.find("cudart").path == f"{toolkit}/lib64/libcudart.so.12"


def test_the_jit_wheel_of_cudnn(machine):
    path = machine.wheel("nvidia-cudnn-jit-cu13", "9.27.0", "nvidia/cudnn_jit/lib/libcudnn.so.9")
    assert (sync.find("cudnn").path, sync.find("cudnn").version) == (path, "9.27.0")


def test_the_parts_of_a_lone_cudnn_that_is_already_loaded(machine):
    lone = machine.library("bundle/libcudnn.so.9")
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9")
    part = machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9")
    code = f"import ctypes; ctypes.CDLL({lone!r}); sync.load('cudnn'); show(mapped('libcudnn'))"
    assert machine.run(code) == [lone, part]


def test_after_setproctitle_an_older_part_on_the_loaders_path_still_loses(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9")
    part = machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9")
    machine.set(LD_LIBRARY_PATH=os.path.dirname(machine.library("old/libcudnn_ops.so.9")))

    def start():
        import ctypes

        import setproctitle

        from tests.inside import mapped

        setproctitle.setproctitle("worker" * 999)
        sync.load("cudnn")
        ctypes.CDLL("libcudnn_ops.so.9")
        return mapped("libcudnn_ops")

    assert machine.run(start) == [part]


def test_a_caller_closes_the_handle(machine):
    machine.runtime(12)

    def start():
        import _ctypes

        _ctypes.dlclose(sync.load("cudart").handle)
        ap.clear_cache()
        return sync.load("cudart").cdll.answer()

    assert machine.run(start) == 42


def test_a_loaded_library_is_reinstalled(machine):
    path, new = machine.runtime(12), machine.library("new/libcudart.so.12", code="int x[999]={1};")

    def start(path, new):
        from tests.inside import attempt

        loaded = sync.load("cudart")
        os.replace(new, path)
        ap.clear_cache()
        return loaded.version, attempt(sync.load, "cudart")

    version, error = machine.run(start, path, new)
    assert version == "12.4.1"
    assert "reinstalled" in error
    assert "Restart" in error


def test_a_wheel_that_has_lost_its_library(machine):
    os.unlink(machine.runtime(12))
    command = 'pip install --force-reinstall --no-deps "nvidia-cuda-runtime-cu12==12.4.1"'
    assert command in sync.find_all(["cudart"], "library").missing[0].reason
    with pytest.raises(ap.NotFoundError) as caught:
        sync.find("cudart")
    assert str(caught.value).endswith(command)


def test_a_load_error_names_the_wheel_of_an_absent_dependency(machine):
    machine.library("site/cuquantum/lib/libcustatevec.so.1", needs=["libcublas.so.13"])
    error = machine.run("show(attempt(sync.load, 'custatevec'))")
    assert error.startswith("LoadError")
    assert error.endswith("pip install nvidia-cublas")


@pytest.mark.parametrize(
    ("name", "kind", "cuda", "hint"),
    [
        ("nvJitLink", "library", 11, "No wheel holds it"),
        ("cudla", "library", 13, "No wheel holds it" if os.uname().machine == "x86_64" else "pip"),
        (
            "cudadevrt",
            "static",
            12,
            "12.4.1 does not hold it. Another release may: pip install --upgrade",
        ),
    ],
)
def test_only_hints_that_work(machine, name, kind, cuda, hint):
    machine.runtime(12)
    with pytest.raises(ap.NotFoundError, match=hint):
        sync.find(name, kind, cuda=cuda)


def test_hints_on_the_command_line_are_flags(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    assert "pass --cuda 13 to use it" in machine.command("find", "nvrtc").stderr
    assert "--cuda must be" in machine.command("find", "nvrtc", "--cuda", "new").stderr
    assert "set by --cuda" in machine.command("explain", "nvrtc", "--cuda", "13").stdout
