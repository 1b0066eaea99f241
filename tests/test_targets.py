"""`find_for` and `load_for`, on made-up packages with real binaries."""

import json
import os
import shutil
import subprocess

import pytest

import async_pathfinder as ap
from async_pathfinder import sync

from .machine import build, holding, search_path

CUSPARSE = {12: "nvidia/cusparse/lib/libcusparse.so.12", 13: "nvidia/cu13/lib/libcusparse.so.12"}


@pytest.fixture
def both(machine):
    """Two majors in one site. Gives each one's runtime and cuSPARSE, which share a SONAME."""
    names = {12: "nvidia-cusparse-cu12", 13: "nvidia-cusparse"}
    return {
        major: [machine.runtime(major), machine.wheel(name, "12.5.1", CUSPARSE[major])]
        for major, name in names.items()
    }


def linking(*names, **how):
    return {"needs": names, **how}


def paths(report):
    return [found.path for found in report]


@pytest.mark.parametrize("target", ["Engine_GPU", "engine", "engine-gpu[all]>=1", "path", "folder"])
async def test_a_target_is_a_distribution_a_module_or_a_path(machine, both, target):
    binary = machine.package(
        "engine-gpu", {"engine/_C.so": linking("libcudart.so.12", "libcusparse.so.12")}
    )
    target = {"path": machine.root / binary, "folder": os.path.dirname(binary)}.get(target, target)
    report = await ap.find_for(target)
    assert (report.cuda, paths(report)) == (12, both[12])
    assert sync.find_for([target]) == report


def test_a_program_as_a_target(machine, both):
    command = [
        "cc",
        "-xc",
        "-",
        "-xnone",
        "-Wl,--no-as-needed",
        build("libcudart.so.12"),
        "-o",
        "app",
    ]
    subprocess.run(command, input="int main() {}", text=True, cwd=machine.root, check=True)
    assert paths(sync.find_for(machine.root / "app")) == both[12][:1]


def test_load_for_loads_what_is_needed_and_no_more(machine, both):
    machine.wheel("nvidia-nccl-cu12", "2.3", "nvidia/nccl/lib/libnccl.so.2")
    binary = machine.package(
        "engine", {"engine/_C.so": linking("libcudart.so.12", "libcusparse.so.12")}
    )

    def start(binary):
        import asyncio
        import ctypes

        from tests.inside import mapped

        steps = []
        result = asyncio.run(ap.load_for("engine", progress=steps.append))
        works = ctypes.CDLL(binary).answer()
        return (
            works,
            result.cuda,
            len(steps),
            mapped("libcu") + mapped("nccl"),
            sync.find_all().cuda,
        )

    assert machine.run(start, binary) == [42, 12, 2, both[12], 12]


@pytest.mark.parametrize(
    "evidence",
    [
        {"binaries": {"e/x.so": {"code": holding("libcudart.so.12", "libcusparse.so.%d")}}},
        {
            "binaries": {},
            "requires": ["nvidia-cuda-runtime-cu12>=12", "NVIDIA_cusparse_cu12 (>=12)"],
        },
        {"binaries": {}, "requires": ["cuda-toolkit[cudart, cusparse]==12.9.*; os_name != 'x'"]},
        {
            "binaries": {},
            "requires": ["cuda-toolkit[cudart,cusparse]; extra == 'gpu'"],
            "version": "1+cu129",
        },
    ],
)
def test_held_names_requirements_and_the_version_tell_too(machine, both, evidence):
    machine.package("e", **evidence)
    assert sorted(paths(sync.find_for("e"))) == both[12]


def test_a_distribution_stands_for_its_plugins_and_for_what_it_runs_on(machine, both):
    machine.package("acme", {}, ["acme-cuda12-plugin; extra == 'cuda12'", "other; extra == 'test'"])
    machine.package("acme-cuda12-plugin", {"plugin/x.so": linking("libcusparse.so.12")})
    machine.package("other", {"other/x.so": linking("libcudart.so.13")})
    machine.package("app", {}, ["acme"])
    assert paths(sync.find_for("acme")) == both[12][1:]
    assert paths(sync.find_for("app")) == both[12][1:]


def test_an_editable_install_has_no_list_of_binaries(machine, both):
    machine.file("site/engine-1.0.dist-info/RECORD", "__editable__.engine-1.0.pth,,\r\n")
    machine.library("src/engine/deep/_C.so", needs=["libcudart.so.12"])
    machine.search(machine.site, machine.root / "src")
    assert paths(sync.find_for("engine")) == both[12][:1]


def test_of_several_builds_one_that_can_be_served_is_enough(machine):
    runtime = machine.runtime(12)
    machine.toolkit("usr/local/cuda", "13.0")
    builds = {f"bits/cu{m}.so": linking(f"libcudart.so.{m}") for m in (11, 12)}
    machine.package(
        "bits", builds | {"bits/cu13.so": linking("libcudart.so.13", "libcublas.so.13")}
    )
    result = machine.run("show(sync.load_for('bits').to_dict())")
    assert [one["path"] for one in result["loaded"]] == [runtime]
    assert result["missing"] == []


def test_what_only_a_part_lacks_is_missing_and_what_all_lack_raises(machine):
    machine.runtime(12)
    trt = linking("libcudart.so.12", "libnvinfer.so.10")
    machine.package(
        "ort", {"ort/gpu.so": linking("libcudart.so.12", "libcuda.so.1"), "ort/trt.so": trt}
    )
    machine.package(
        "new", {"new/gpu.so": linking("libcore.so"), "new/libcore.so": linking("libcublasLt.so.13")}
    )
    assert machine.run("show([m.name for m in sync.load_for('ort').missing])") == [
        "nvinfer",
        "cuda",
    ]
    error = machine.run("show(attempt(sync.load_for, ['ort', 'new']))")
    assert "ort is built for CUDA 12, and new is built for CUDA 13" in error
    error = machine.run("show(attempt(sync.load_for, 'new'))")
    assert error.startswith("NotFoundError: new cannot use CUDA")
    assert "libcublasLt.so.13" in error
    assert error.endswith("pip install nvidia-cublas")
    assert "no build for '13'" in machine.run("show(attempt(sync.load_for, 'ort', cuda=13))")


def test_a_bundled_copy_is_left_in_charge(machine):
    machine.runtime(12)
    binaries = {"big/_C.so": linking("libcudart.so.12", flags=search_path("$ORIGIN/lib"))}
    binary = machine.package("big", binaries | {"big/lib/libcudart.so.12": {}})
    own = str(machine.site / "big/lib/libcudart.so.12")
    assert [(found.path, found.source) for found in sync.find_for("big")] == [(own, "bundled")]
    code = f"import ctypes; n = len(sync.load_for('big').loaded); ctypes.CDLL({binary!r})"
    assert machine.run(code + "; show(n, mapped('libcudart'))") == [0, [own]]


def test_the_copy_on_its_own_search_path_beats_the_usual_order(machine):
    machine.runtime(12)
    toolkit = machine.toolkit("built-against", "12.8")
    machine.package(
        "e", {"e/x.so": linking("libcudart.so.12", flags=search_path(toolkit / "lib64"))}
    )
    assert paths(sync.find_for("e")) == [f"{toolkit}/lib64/libcudart.so.12"]


def test_torchs_own_runtime_beats_the_systems(machine):
    machine.toolkit("usr/local/cuda", "12.4")
    own = machine.library("site/torch/lib/libcudart.so.12")
    assert sync.find("cudart").path == own


def test_a_library_that_no_row_knows_is_served_from_nvidias_folders(machine):
    machine.library("site/nvidia/base/lib/libnvbase.so.2")
    machine.library("site/nvidia/future/lib64/libnvfuture.so.1", needs=["libnvbase.so.2"])
    binary = machine.package("e", {"e/x.so": linking("libnvfuture.so.1")})
    assert (
        machine.run(f"import ctypes; sync.load_for('e'); show(ctypes.CDLL({binary!r}).answer())")
        == 42
    )


def test_a_renamed_cudnn_can_open_its_parts(machine):
    part = machine.library("site/nvidia/cudnn/lib/libcudnn_ops.so.9")
    machine.library("site/nvidia/cudnn/lib/libcudnn.so.9")
    machine.package("ct", {"ct/libcudnn-74a4c495.so.9.1.0": {"code": holding("libcudnn_ops.so")}})
    assert machine.run("sync.load_for('ct'); show(mapped('libcudnn_'))") == [part]


def test_an_unknown_target_and_one_without_cuda(machine):
    machine.package("onnxruntime-gpu", {"onnxruntime/x.so": {}})
    with pytest.raises(ap.UnknownNameError, match="Nearest installed names: onnxruntime-gpu"):
        sync.find_for("onxruntime-gpu")
    with pytest.raises(ap.UnknownNameError, match="not an ELF"):
        sync.find_for(machine.file("notes.so", "text"))
    with pytest.raises(ValueError, match="a target must be"):
        sync.find_for([])
    report = sync.find_for("onnxruntime")
    assert (report.found, report.missing) == ((), ())
    assert "does not use CUDA" in report.problems[0]
    assert "does not use CUDA" in machine.run("show(sync.load_for('onnxruntime').notes)")[0]


def test_a_windows_package_is_read_from_its_imports(machine, real, monkeypatch):
    from async_pathfinder._disk import Facts
    from async_pathfinder._disk.binaries import Binary
    from async_pathfinder._platforms import PLATFORMS

    nvrtc = next(real("windows-cu13").rglob("nvrtc64_130_0.dll"))
    binary = Binary(Facts(PLATFORMS["windows-x86_64"]), shutil.copy(nvrtc, f"{machine.root}/e.pyd"))
    assert "nvcuda.dll" in [row.file for row in binary.held]


def test_installed_packages_choose_the_major_before_the_driver(machine, both):
    machine.driver("usr/lib64", "580.65.06")
    machine.package("acme-cuda12-plugin", {})
    assert sync.explain("cusparse").cuda_reason == "that of the installed acme-cuda12-plugin"
    assert machine.run("sync.load_all(); show(mapped('libcusparse'))") == both[12][1:]


def test_a_package_counts_where_its_major_has_no_runtime(machine):
    machine.runtime(13)
    cublas = machine.wheel("nvidia-cublas-cu12", "12.9", "nvidia/cublas/lib/libcublas.so.12")
    machine.package("engine", {}, ["nvidia-cublas-cu12"])
    assert sync.find("cublas").path == cublas


def test_where_packages_disagree_load_all_takes_no_soname_from_either(machine, both):
    machine.library("site/nvidia/cu13/lib/libcusolver.so.12", needs=["libcusparse.so.12"])
    machine.package("acme-cuda12-plugin", {})
    machine.package("blaze", {}, ["cuda-toolkit[cusparse]==13.0.2"])
    loaded, notes = machine.run("notes = sync.load_all().notes; show(mapped('libcu'), notes)")
    assert loaded == both[13][:1]
    assert "cusparse was left out: acme-cuda12-plugin needs" in notes[0]
    assert "cusolver was left out" in notes[1]
    assert machine.run("sync.load_all(cuda=13); show(mapped('libcusparse'))") == both[13][1:]


def test_for_on_the_commands(machine, both):
    machine.package("engine", {"engine/_C.so": linking("libcudart.so.12")})
    machine.package("list", {"list/_C.so": linking("libcudart.so.11.0")})
    listed = machine.command("list", "--for", "engine", "--json")
    assert json.loads(listed.stdout) == sync.find_for("engine").to_dict()
    assert "1 loaded" in machine.command("warm", "--for", "engine").stdout
    assert machine.command("freeze", "--for", "engine", "-o", machine.root / "pins").returncode == 0
    assert paths(sync.read_manifest(machine.root / "pins")) == both[12][:1]
    assert machine.command("--for", "list").returncode == 1
    assert machine.command("list", "--for", "nothing").returncode == 2


def test_what_nvidias_libraries_need_is_needed_too(machine):
    machine.runtime(12)
    machine.wheel("nvidia-cusparse-cu12", "12.5", CUSPARSE[12], needs=["libnvJitLink.so.12"])
    machine.package("engine", {"engine/_C.so": linking("libcusparse.so.12")})
    assert "pip install nvidia-nvjitlink-cu12" in machine.run(
        "show(attempt(sync.load_for, 'engine'))"
    )
    machine.library("site/nvidia/nvjitlink/lib/libnvJitLink.so.12")
    assert [found.name for found in sync.find_for("engine")] == ["cusparse", "nvJitLink"]


def test_what_it_links_from_conda_or_from_a_package_that_it_requires(machine, both):
    machine.library("prefix/lib/libfaiss.so", needs=["libcudart.so.12"])
    machine.package(
        "faiss", {"faiss/x.so": linking("libfaiss.so", flags=search_path(machine.prefix / "lib"))}
    )
    machine.package("blaze", {"blaze/lib/libblaze_cuda.so": linking("libcusparse.so.12")})
    machine.package("llm", {"llm/x.so": linking("libcudart.so.12", "libblaze_cuda.so")}, ["blaze"])
    assert paths(sync.find_for("faiss")) == both[12][:1]
    assert paths(sync.find_for("llm")) == both[12]


def test_a_package_that_links_cuda_itself_is_not_decided_by_a_namesake(machine, both):
    machine.package("blaze", {"blaze/x.so": linking("libcudart.so.12")})
    machine.package("blaze-cuda-ext", {"ext/x.so": linking("libcudart.so.13")})
    assert paths(sync.find_for("blaze")) == both[12][:1]


def test_load_all_leaves_a_bundled_library_to_its_package(machine):
    machine.toolkit("usr/local/cuda", "12.0")
    machine.package("engine", {"engine/lib/libcudart.so.12": {}})
    loaded, (note,) = machine.run("result = sync.load_all(); show(result.loaded, result.notes)")
    assert loaded == []
    assert "engine brings its own libcudart.so.12" in note


def test_an_extra_that_is_not_installed_is_no_need_of_a_package_with_binaries(machine):
    machine.runtime(12)
    machine.wheel("cuda-toolkit", "12.4.1", "cuda_toolkit/readme")
    machine.toolkit("usr/local/cuda", "13.0")
    extra = 'cuda-toolkit[cudart]>=13; extra == "tiles"'
    machine.package("physics", {"physics/_C.so": {"code": holding("libcuda.so.1")}}, [extra])
    machine.package("engine", {"engine/_C.so": linking("libcudart.so.12")})
    assert (paths(sync.find_for("physics")), sync.find_for(["physics", "engine"]).cuda) == ([], 12)
    runtime = machine.runtime(13)
    ap.clear_cache()
    assert paths(sync.find_for("physics")) == [runtime]
