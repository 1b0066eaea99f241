import pytest
from packaging.specifiers import SpecifierSet

from async_pathfinder import NotFoundError, sync


def test_argument_then_variable_then_install(machine):
    machine.runtime(12)
    machine.runtime(13)
    assert sync.find_all().cuda == 13
    machine.set(ASYNC_PATHFINDER_CUDA=" 12\r")
    assert (sync.find_all().cuda, sync.find_all(cuda="13").cuda) == (12, 13)
    machine.set(ASYNC_PATHFINDER_CUDA="")
    assert sync.find_all().cuda == 13
    machine.set(ASYNC_PATHFINDER_CUDA="twelve")
    with pytest.raises(ValueError, match="ASYNC_PATHFINDER_CUDA"):
        sync.find("cudart")


@pytest.mark.parametrize(("driver", "major"), [("550.90.07", 12), ("580.65.06", 13), ("470.1", 12)])
def test_of_two_majors_the_newest_that_the_driver_runs(machine, driver, major):
    machine.runtime(12)
    machine.runtime(13)
    machine.driver("usr/lib64", driver)
    assert sync.find_all().cuda == major


def test_the_first_root_with_a_runtime_decides(machine):
    machine.library("first/nvidia/cu13/lib/libnvrtc.so.13")
    machine.runtime(12)
    machine.search(machine.root / "first", machine.site)
    assert sync.find_all().cuda == 12


def test_a_source_with_any_toolkit_library_beats_a_lower_runtime(machine):
    machine.library("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    machine.toolkit("usr/local/cuda", "13.0")
    assert sync.find_all().cuda == 12


def test_a_broken_runtime_decides_nothing(machine):
    machine.file("site/nvidia/cu13/lib/libcudart.so.13")
    machine.runtime(12)
    assert sync.find_all().cuda == 12


def test_a_loaded_runtime_decides(machine):
    machine.runtime(13)
    loaded = machine.library("elsewhere/libcudart.so.12")
    assert machine.run(f"import ctypes; ctypes.CDLL({loaded!r}); show(sync.find_all().cuda)") == 12


def test_a_major_that_was_loaded_on_request_binds_later_loads(machine):
    machine.runtime(13)
    machine.runtime(12)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    twelve = machine.library("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    assert machine.run("sync.load('cudart', cuda=12); show(sync.load('nvrtc').path)") == twelve


@pytest.mark.parametrize(
    ("cuda", "admitted"),
    [
        *(
            (cuda, True)
            for cuda in (">=12.4,<13", "12.4", "==12.4.*", "<=12.4", "~=12.2", ">=12.4.1", "cu12")
        ),
        *(
            (cuda, False)
            for cuda in (">=12.5", "<12", "==11.*", "!=12.4", ">12.4", "12.3", ">=13,<12")
        ),
        (SpecifierSet(">=12"), True),
    ],
)
def test_a_specifier_is_held_against_the_installs_cuda_version(machine, cuda, admitted):
    machine.runtime(12, "12.4.127")
    machine.wheel("nvidia-cufft-cu12", "11.2.1.3", "nvidia/cufft/lib/libcufft.so.11")
    found = sync.find_all(["cufft"], cuda=cuda).get("cufft")
    assert (found and found.version) == ("11.2.1.3" if admitted else None)


def test_a_toolkits_version_file(machine):
    machine.library("opt/cuda/lib64/libcurand.so.10")
    machine.file("opt/cuda/version.json", '\ufeff{"cuda": {"version": "12.6.2"}}')
    assert sync.find("curand", cuda=">=12.6").cuda == "12.6"
    with pytest.raises(NotFoundError, match=r"from CUDA 12\.6"):
        sync.find("curand", cuda="==12.1")


def test_what_a_library_needs_tells_its_major(machine):
    machine.library("site/cutensor/lib/libcutensor.so.2", needs=["libcublasLt.so.12"])
    assert [bool(sync.find_all(cuda=cuda).found) for cuda in (12, 13)] == [True, False]


def test_what_has_no_major_serves_all(machine):
    machine.file("site/cutlass_library/source/include/cutlass/cutlass.h")
    machine.library("site/nvidia/nccl/lib/libnccl.so.2")
    assert [len(sync.find_all(cuda=cuda).found) for cuda in (11, 14, ">=12.4")] == [2, 2, 2]


def test_the_name_of_wsls_driver_is_no_version(machine):
    machine.runtime(12)
    machine.runtime(13)
    machine.driver("usr/lib/wsl/lib", "1.1")
    report = sync.find_all()
    assert (report.cuda, report.get("cuda").version, report.problems) == (12, None, ())


@pytest.mark.parametrize(("cuda", "hint"), [("<13", "<13"), ("12.4", "==12.4.*")])
def test_the_install_hint_follows_the_specifier(machine, cuda, hint):
    with pytest.raises(NotFoundError) as caught:
        sync.find("cudart", cuda=cuda)
    assert str(caught.value).endswith(f'pip install "nvidia-cuda-runtime-cu12{hint}"')
