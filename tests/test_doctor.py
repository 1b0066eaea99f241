import json
import os

import pytest

import async_pathfinder as ap
from async_pathfinder import sync

from .machine import holding, search_path
from .test_driver import ONE_DEVICE

JITLINK, CUSPARSE = (
    "nvidia/nvjitlink/lib/libnvJitLink.so.12",
    "nvidia/cusparse/lib/libcusparse.so.12",
)


def nvrtc_and_headers(machine):
    nvrtc = machine.wheel(
        "nvidia-cuda-nvrtc-cu12", "12.9.86", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    )
    return (
        nvrtc,
        f"{machine.toolkit('usr/local/cuda', '12.0')}/include",
        "nvidia-cuda-runtime-cu12==12.9.*",
    )


def jitlink_and_cusparse(machine):
    old = machine.wheel("nvidia-nvjitlink-cu12", "12.1.105", JITLINK)
    return old, machine.wheel("nvidia-cusparse-cu12", "12.3.1.170", CUSPARSE), "pip install"


def jitlink_and_device_runtime(machine):
    archive = machine.wheel(
        "nvidia-cuda-runtime-cu12", "12.8.90", "nvidia/cuda_runtime/lib/libcudadevrt.a"
    )
    return (
        machine.wheel("nvidia-nvjitlink-cu12", "12.4.127", JITLINK),
        archive,
        "nvidia-nvjitlink-cu12>=12.8",
    )


def old_driver(machine):
    machine.runtime(13)
    return machine.driver("usr/lib64", "550.90.07"), "CUDA 13", "Upgrade the driver"


def old_jitlink_on_the_loaders_path(machine):
    ours = machine.wheel("nvidia-nvjitlink-cu12", "12.9.86", JITLINK)
    machine.wheel("nvidia-cusparse-cu12", "12.5.10", CUSPARSE, needs=["libnvJitLink.so.12"])
    machine.library("new/libnvJitLink.so.13")
    machine.set(LD_LIBRARY_PATH=f"{machine.root}/new:{machine.root}/old")
    return ours, machine.versioned("old/libnvJitLink.so.12", "12.1.105"), "off LD_LIBRARY_PATH"


def cudnn_part_on_the_loaders_path(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9")
    machine.set(LD_LIBRARY_PATH=machine.root / "other")
    return (
        machine.library("site/nvidia/cudnn/lib/libcudnn.so.9"),
        machine.library("other/libcudnn_ops.so.9"),
        "Remove",
    )


def cudnn_part_only_elsewhere(machine):
    return (
        machine.library("site/nvidia/cudnn/lib/libcudnn.so.9"),
        machine.library("usr/lib64/libcudnn_cnn.so.9"),
        "Remove",
    )


def cudnn_part_of_another_release(machine):
    machine.versioned("usr/lib64/libcudnn_ops.so.9", "9.1.0")
    return machine.versioned("usr/lib64/libcudnn.so.9", "9.5.1"), "libcudnn_ops.so.9.1.0", "Remove"


def compat_ahead_of_a_newer_driver(machine):
    machine.set(LD_LIBRARY_PATH=machine.root / "cuda/compat")
    return (
        machine.driver("cuda/compat", "550.54.15"),
        machine.driver("usr/lib64", "570.86.10"),
        "803",
    )


def linux_driver_under_wsl(machine):
    return (
        machine.driver("usr/lib64"),
        machine.library("usr/lib/wsl/lib/libcuda.so.1"),
        "Remove the Linux driver",
    )


def damaged_library(machine):
    os.truncate(path := machine.runtime(12), 5000)
    return path, "cut short", "Install it again"


def package_for_another_major(machine):
    machine.package("engine", {"engine/_C.so": {"needs": ["libcudart.so.12"]}})
    return "engine", "libcudart.so.12", machine.runtime(13), "pip install nvidia-cuda-runtime-cu12"


def folder_without_metadata_for_another_abi(machine):
    machine.runtime(12)
    machine.library("site/engine/_C.so", needs=["libcudart.so.12", "libcudnn.so.8"])
    nine = machine.wheel("nvidia-cudnn-cu12", "9.1.0", "nvidia/cudnn/lib/libcudnn.so.9")
    return "engine", "libcudnn.so.8", nine, '"nvidia-cudnn-cu12==8.*"'


def plugin_whose_name_tells_another_major(machine):
    machine.runtime(13)
    machine.package("acme-cuda12-plugin", {}, ['nvidia-cuda-runtime-cu12; extra == "with-cuda"'])
    return "acme-cuda12-plugin", "CUDA 12", "pip install nvidia-cuda-runtime-cu12"


def required_library_absent(machine):
    machine.runtime(12)
    binaries = {"big/a.so": {"needs": ["libcudart.so.12"]}, "big/b.so": {"needs": ["libnccl.so.2"]}}
    machine.package("big", binaries, ["nvidia-nccl-cu12"])
    return "big will fail", "libnccl.so.2", "pip install nvidia-nccl-cu12"


def old_cupti_on_the_loaders_path(machine):
    ours = machine.wheel(
        "nvidia-cuda-cupti-cu12", "12.9.79", "nvidia/cuda_cupti/lib/libcupti.so.12"
    )
    machine.package("engine", {"engine/_C.so": {"needs": ["libcupti.so.12"]}})
    machine.set(LD_LIBRARY_PATH=machine.root / "old")
    return ours, machine.versioned("old/libcupti.so.12", "2023.1.1"), "off LD_LIBRARY_PATH"


def wheels_that_overwrite_each_other(machine):
    machine.runtime(13)
    machine.wheel("nvidia-nccl-cu13", "2.30.7", "nvidia/nccl/lib/libnccl.so.2")
    machine.wheel(
        "nvidia-nccl-cu12", "2.32.7", "nvidia/nccl/lib/libnccl.so.2", code="int x[999]={1};"
    )
    return "uninstall -y nvidia-nccl-cu12", '--force-reinstall --no-deps "nvidia-nccl-cu13==2.30.7"'


def wheel_that_has_lost_its_library(machine):
    os.unlink(path := machine.runtime(12))
    return path, '--force-reinstall --no-deps "nvidia-cuda-runtime-cu12==12.4.1"'


def library_whose_dependency_is_absent(machine):
    machine.runtime(13)
    needs = ["libcublas.so.13", "libnothing.so.1"]
    path = machine.wheel("custatevec-cu13", "1.9", "cuquantum/lib/libcustatevec.so.1", needs=needs)
    return path, *needs, "pip install nvidia-cublas"


def nvcc_over_older_headers(machine):
    machine.runtime(13, "13.2.51")
    machine.wheel("nvidia-cuda-nvcc", "13.5.79", "nvidia/cu13/bin/nvcc")
    return "nvcc 13.5", "headers 13.2", 'pip install "nvidia-cuda-nvcc==13.2.*"'


def nvvm_newer_than_ptxas(machine):
    machine.wheel("nvidia-cuda-nvcc", "13.0.88", "nvidia/cu13/bin/ptxas")
    machine.wheel("nvidia-nvvm", "13.5.79", "nvidia/cu13/nvvm/libdevice/libdevice.10.bc")
    return "NVVM 13.5", "ptxas 13.0", '"nvidia-nvvm==13.0.*"'


def cudnn_part_absent(machine):
    code = holding("libcudnn_ops.so", "libcudnn_brand_new.so")
    machine.library("usr/lib64/libcudnn_ops.so.9")
    return machine.library("usr/lib64/libcudnn.so.9", code=code), "lacks libcudnn_brand_new.so.9"


def cudnn_part_gone_from_its_wheel(machine):
    files = [f"nvidia/cudnn/lib/libcudnn{part}.so.9" for part in ("", "_engines_tensor_ir")]
    machine.wheel("nvidia-cudnn-cu12", "9.20.0", *files)
    os.unlink(machine.site / files[1])
    return "libcudnn_engines_tensor_ir.so.9", "--force-reinstall"


def device_too_old(machine):
    machine.runtime(13)
    code = ONE_DEVICE.replace("12040", "13000").replace("? 8 : 9", "? 7 : 0")
    machine.driver("usr/lib64", code=code)
    return "sm_70", "CUDA 12"


def nvml_of_another_driver(machine):
    machine.driver("usr/lib64", "535.54.03", code=ONE_DEVICE)
    machine.versioned("usr/lib64/libnvidia-ml.so.1", "550.90.07")
    return "535.54.03", "550.90.07"


def loose_module_in_a_folder_without_metadata(machine):
    machine.library("site/engine.abi3.so", needs=["libcudart.so.12"])
    machine.toolkit("usr/local/cuda", "13.0")
    return "engine cannot use CUDA", "libcudart.so.12"


def package_whose_major_the_driver_cannot_run(machine):
    machine.runtime(12)
    machine.runtime(13)
    machine.driver("usr/lib/wsl/lib", "1.1", code=ONE_DEVICE)
    machine.package("engine", {"engine/_C.so": {"needs": ["libcudart.so.13"]}})
    return "engine will fail", "too old for CUDA 13"


def package_that_opens_another_cudnn_than_one_that_is_required(machine):
    machine.runtime(12)
    machine.wheel("nvidia-cudnn-cu12", "9.1.0", "nvidia/cudnn/lib/libcudnn.so.9")
    machine.package("blaze", {}, ["nvidia-cudnn-cu12==9.1.0"])
    how = {"needs": ["libcudart.so.12"], "code": holding("libcudnn.so.8")}
    machine.package("engine", {"engine/_C.so": how})
    return "libcudnn.so.8", "which blaze requires", "separate environments"


def plugin_with_only_a_runtime_of_its_major(machine):
    machine.runtime(12)
    machine.wheel("nvidia-cublas", "13.1", "nvidia/cu13/lib/libcublas.so.13")
    extras = [f'nvidia-{name}-cu12; extra == "cuda"' for name in ("cuda-runtime", "cublas")]
    machine.package("acme-cuda12-plugin", {}, extras)
    return "acme-cuda12-plugin will fail", "pip install nvidia-cublas-cu12"


IN_REPORTS = [nvrtc_and_headers, jitlink_and_cusparse, jitlink_and_device_runtime, old_driver]
ONLY_BY_DOCTOR = [
    *(old_jitlink_on_the_loaders_path, cudnn_part_on_the_loaders_path, cudnn_part_only_elsewhere),
    *(
        cudnn_part_of_another_release,
        compat_ahead_of_a_newer_driver,
        linux_driver_under_wsl,
        damaged_library,
    ),
    package_for_another_major,
    folder_without_metadata_for_another_abi,
    plugin_whose_name_tells_another_major,
    required_library_absent,
    old_cupti_on_the_loaders_path,
    wheels_that_overwrite_each_other,
    wheel_that_has_lost_its_library,
    library_whose_dependency_is_absent,
    nvcc_over_older_headers,
    nvvm_newer_than_ptxas,
    cudnn_part_absent,
    cudnn_part_gone_from_its_wheel,
    device_too_old,
    nvml_of_another_driver,
    loose_module_in_a_folder_without_metadata,
    package_whose_major_the_driver_cannot_run,
    package_that_opens_another_cudnn_than_one_that_is_required,
    plugin_with_only_a_runtime_of_its_major,
]


@pytest.mark.parametrize("install", IN_REPORTS + ONLY_BY_DOCTOR)
def test_doctor_names_both_sides_and_the_fix(machine, install):
    words = install(machine)
    result = machine.command("doctor", "--json")
    (conflict,) = json.loads(result.stdout)["conflicts"]
    assert (result.returncode, [word for word in words if word not in conflict]) == (1, [])
    assert (conflict in sync.find_all().problems) == (install in IN_REPORTS)


def test_shadowed_copies_and_a_newer_compat_driver_are_no_conflict(machine):
    machine.runtime(12)
    machine.wheel("nvidia-nvjitlink-cu12", "12.4.127", JITLINK)
    machine.wheel("nvidia-cusparse-cu12", "12.3.1", CUSPARSE, needs=["libnvJitLink.so.12"])
    newer = machine.versioned("compat/libnvJitLink.so.12", "12.9.86")
    machine.driver("compat", "570.86.10")
    machine.driver("usr/lib64", "535.54.03")
    machine.set(LD_LIBRARY_PATH=machine.root / "compat")
    result = machine.command("doctor", "--verbose")
    assert (result.returncode, f"lost         {newer}" in result.stdout) == (0, True)
    assert result.stdout.startswith("No conflicts.")
    assert "driver: 570.86.10, for CUDA 12" in result.stdout
    assert newer not in machine.command("doctor").stdout


def test_a_whole_cudnn_behind_the_chosen_one_and_a_matched_pair_are_no_conflict(machine):
    for folder in "ab":
        for name in ("libcudnn.so.9", "libcudnn_ops.so.9"):
            machine.library(f"{folder}/{name}")
    machine.set(LD_LIBRARY_PATH=f"{machine.root}/a:{machine.root}/b")
    machine.runtime(12, "12.9.79")
    machine.wheel("nvidia-nvjitlink-cu12", "12.4.127", JITLINK)
    machine.wheel("nvidia-cusparse-cu12", "12.3.1.170", CUSPARSE)
    assert json.loads(machine.command("doctor", "--json").stdout)["conflicts"] == []


def debians_cudnn_behind_a_linked_folder(machine):
    multi = f"usr/lib/{os.uname().machine}-linux-gnu"
    for part in ("", "_ops", "_graph"):
        machine.versioned(f"{multi}/libcudnn{part}.so.9", "9.5.1")
    machine.link("lib", "usr/lib")
    machine.set(LD_LIBRARY_PATH=machine.link("linked", multi))


def older_cudnn_beside_one_with_more_parts(machine):
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9", code=holding("libcudnn_ops.so"))
    machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9")
    for part in ("", "_ops", "_engines_tensor_ir"):
        machine.library(f"usr/lib64/libcudnn{part}.so.9")


def wheel_with_an_rpath(machine):
    machine.wheel("nvidia-nvjitlink-cu12", "12.9.86", JITLINK)
    how = {"needs": ["libnvJitLink.so.12"], "flags": search_path("$ORIGIN/../../nvjitlink/lib")}
    machine.wheel("nvidia-cusparse-cu12", "12.5.10", CUSPARSE, **how)
    machine.versioned("old/libnvJitLink.so.12", "12.1.105")
    machine.set(LD_LIBRARY_PATH=machine.root / "old")


def one_build_for_each_major(machine):
    machine.runtime(12)
    machine.package(
        "bits", {f"bits/cu{m}.so": {"needs": [f"libcudart.so.{m}"]} for m in (11, 12, 13)}
    )


def optional_part_absent(machine):
    machine.runtime(12)
    binaries = {
        "ort/gpu.so": {"needs": ["libcudart.so.12"]},
        "ort/trt.so": {"needs": ["libnvinfer.so.10"]},
    }
    machine.package("ort", binaries)
    return "libnvinfer.so.10"


def reached_only_after_load_for(machine):
    machine.runtime(12)
    machine.package("engine", {"engine/_C.so": {"needs": ["libcudart.so.12"]}})
    return "load_for('engine')"


def system_nvcc_beside_wheel_headers(machine):
    machine.runtime(13, "13.5.1")
    machine.toolkit("usr/local/cuda", "13.0")
    return "nvcc 13.0"


def newer_cupti_on_the_loaders_path(machine):
    machine.wheel("nvidia-cuda-cupti-cu12", "12.1.105", "nvidia/cuda_cupti/lib/libcupti.so.12")
    machine.package("engine", {"engine/_C.so": {"needs": ["libcupti.so.12"]}})
    machine.set(
        LD_LIBRARY_PATH=os.path.dirname(machine.versioned("new/libcupti.so.12", "2025.2.1"))
    )


def requirement_for_another_platform(machine):
    machine.runtime(12)
    binaries = {"engine/_C.so": {"needs": ["libcudart.so.12"]}}
    machine.package("engine", binaries, ['nvidia-nccl-cu12; platform_system == "Windows"'])


def unused_toolkit_that_the_driver_cannot_run(machine):
    machine.toolkit("usr/local/cuda", "13.0")
    machine.driver("usr/lib64", "550.90.07", code=ONE_DEVICE)
    outer = {"needs": ["libcudart.so.12"], "flags": search_path("$ORIGIN")}
    machine.package("engine", {"engine/_C.so": outer, "engine/libcudart.so.12": {}})
    return "too old for CUDA 13"


def nvrtc_newer_than_the_driver(machine):
    machine.wheel("nvidia-cuda-nvrtc", "13.2.51", "nvidia/cu13/lib/libnvrtc.so.13")
    machine.driver("usr/lib64", code=ONE_DEVICE.replace("12040", "13000"))
    return "its PTX will be refused"


@pytest.mark.parametrize(
    "install",
    [
        debians_cudnn_behind_a_linked_folder,
        older_cudnn_beside_one_with_more_parts,
        wheel_with_an_rpath,
        one_build_for_each_major,
        optional_part_absent,
        reached_only_after_load_for,
        system_nvcc_beside_wheel_headers,
        nvrtc_newer_than_the_driver,
        newer_cupti_on_the_loaders_path,
        requirement_for_another_platform,
        unused_toolkit_that_the_driver_cannot_run,
    ],
)
def test_what_will_not_fail_is_a_note_at_most(machine, install):
    note = install(machine)
    health = machine.run("show(sync.doctor().to_dict())")
    assert health["conflicts"] == []
    assert health["ok"]
    assert not note or note in " ".join(health["notes"])


@pytest.mark.parametrize("code", [3, 101, 304, 802, 999])
def test_a_driver_that_does_not_start(machine, code):
    machine.driver("usr/lib64", code=ONE_DEVICE.replace("started = 1; return 0", f"return {code}"))
    (conflict,) = machine.run("show(sync.doctor().conflicts)")
    assert f"error {code}" in conflict
    assert ("Fabric Manager" in conflict) == (code == 802)


async def test_a_target_is_judged_by_itself(machine):
    machine.runtime(13)
    machine.package("good", {"good/_C.so": {"needs": ["libcudart.so.13"]}})
    machine.package("bad", {"bad/_C.so": {"needs": ["libcudart.so.12"]}})
    assert [(await ap.doctor(target)).ok for target in ("good", "bad", None)] == [
        True,
        False,
        False,
    ]
    result = machine.command("doctor", "--for", "bad")
    assert result.stdout.startswith("1 conflict:\n  - bad cannot use CUDA")
    assert result.returncode == 1


@pytest.mark.parametrize("on_path", [True, False])
@pytest.mark.parametrize("through", ["itself", "its loader"])
@pytest.mark.parametrize("tag", ["RPATH", "RUNPATH", None])
def test_the_prediction_is_what_the_real_loader_binds(machine, tag, through, on_path):
    ours = machine.runtime(12, "12.9.79")
    old = machine.versioned("old/libcudart.so.12", "12.1.105")
    flags = search_path("$ORIGIN:$ORIGIN/../nvidia/cuda_runtime/lib", tag) if tag else []
    binaries = {"engine/libcore.so": {"needs": ["libcudart.so.12"], "flags": flags}}
    if through == "its loader":
        outer = {"needs": ["libcore.so"], "flags": flags or search_path("$ORIGIN")}
        binaries = {"engine/_C.so": outer, "engine/libcore.so": {"needs": ["libcudart.so.12"]}}
    entry = machine.package("engine", binaries)
    machine.set(LD_LIBRARY_PATH=machine.root / "old" if on_path else "")
    bound = machine.run(
        f"import ctypes; attempt(ctypes.CDLL, {entry!r}); show(mapped('libcudart'))"
    )
    health = sync.doctor()
    assert (bound == [os.path.realpath(old)]) == any(old in one for one in health.conflicts)
    assert (bound == []) == any("has no path to" in note for note in health.notes)
    assert (bound == [ours]) == (health.ok and not health.notes)


@pytest.mark.parametrize(
    ("requirement", "library", "advice"),
    [
        ("nvidia-nvtx-cu12 (==12.1.105)", "libnvToolsExt.so.1", '"nvidia-nvtx-cu12==12.1.105"'),
        ("cuda-toolkit[cufft]==12.8.1", "libcufft.so.11", '"cuda-toolkit[cufft]==12.8.1"'),
    ],
)
def test_the_largest_binary_is_vital_and_advice_keeps_the_pins(
    machine, requirement, library, advice
):
    machine.runtime(12)
    large = {"needs": ["libcudart.so.12", library], "code": "const char table[2 << 20] = {1};"}
    binaries = {"engine/core.so": large, "engine/small.so": {"needs": ["libcudart.so.12"]}}
    machine.package("engine", binaries, [requirement])
    (conflict,) = sync.doctor().conflicts
    assert conflict.endswith(f"pip install {advice}")


def test_what_a_package_opens_late_and_offers_as_an_extra_is_noted_when_absent(machine):
    machine.runtime(12)
    binaries = {"flow/_C.so": {"code": holding("libcudart.so.12", "libcublas.so.12")}}
    machine.package("flow", binaries, ['nvidia-cublas-cu12; extra == "and-cuda"'])
    health = sync.doctor()
    assert health.ok
    assert any("libcublas.so.12" in note for note in health.notes)


def test_a_library_that_every_package_loads_first_is_safe_from_the_loaders_path(machine):
    old_jitlink_on_the_loaders_path(machine)
    flags = [
        f"-Wl,--disable-new-dtags,-rpath,{machine.site}/{os.path.dirname(f)}"
        for f in (JITLINK, CUSPARSE)
    ]
    needs = ["libnvJitLink.so.12", "libcusparse.so.12"]
    machine.package("engine", {"engine/_C.so": {"needs": needs, "flags": flags}})
    health = sync.doctor()
    assert (health.conflicts, "off LD_LIBRARY_PATH" in " ".join(health.notes)) == ((), True)
    machine.package("other", {"other/_C.so": {"needs": needs[1:], "flags": flags}})
    assert not sync.doctor().ok


def test_a_package_that_names_its_libraries_only_in_an_extra(machine):
    machine.runtime(12)
    flags = [f"-Wl,-rpath,{machine.root}/elsewhere/nvidia/cuda_runtime/lib"]
    extras = [f'nvidia-{name}-cu12; extra == "and-cuda"' for name in ("cuda-runtime", "cufft")]
    binaries = {"flow/_C.so": {"code": holding("libcuda.so.1"), "flags": flags}}
    machine.package("flow", binaries, extras)
    health = sync.doctor("flow")
    lack, path = health.notes
    assert (health.ok, lack.endswith("pip install nvidia-cufft-cu12")) == (True, True)
    assert path.startswith("flow has no path to libcudart.so.12")
