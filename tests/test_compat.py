import dataclasses
import inspect
import os
import warnings

import pytest
from cuda import pathfinder as peer

from async_pathfinder import compat

PUBLIC = [name for name in vars(peer) if not name.startswith("_")]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_the_peers_shape(name):
    ours, theirs = getattr(compat, name), getattr(peer, name)
    if dataclasses.is_dataclass(theirs):
        assert [f.name for f in dataclasses.fields(ours)] == [
            f.name for f in dataclasses.fields(theirs)
        ]
    elif isinstance(theirs, type):
        assert [cls.__name__ for cls in ours.__mro__] == [cls.__name__ for cls in theirs.__mro__]
    elif callable(theirs):
        parameters = [one for one in inspect.signature(ours).parameters if one != "sm_arch"]
        assert parameters == list(inspect.signature(theirs).parameters)
    elif isinstance(theirs, dict):
        assert theirs.items() <= ours.items()
    else:
        assert (type(ours), set(theirs) - set(ours)) == (tuple, set())


def test_misses_and_unknown_names(machine):
    assert compat.find_nvidia_header_directory("nccl") is None
    assert compat.locate_nvidia_header_directory("nccl") is None
    assert compat.find_nvidia_binary_utility("nvcc") is None
    for function, name, error in [
        (compat.find_static_lib, "cudadevrt", compat.StaticLibNotFoundError),
        (compat.find_bitcode_lib, "device", compat.BitcodeLibNotFoundError),
        (compat.load_nvidia_dynamic_lib, "nccl", compat.DynamicLibNotFoundError),
        (compat.load_nvidia_dynamic_lib, "x", compat.DynamicLibUnknownError),
        (compat.find_nvidia_header_directory, "x", RuntimeError),
        (compat.find_nvidia_binary_utility, "x", compat.UnsupportedBinaryError),
        (compat.find_static_lib, "x", ValueError),
        (compat.find_bitcode_lib, "x", ValueError),
    ]:
        with pytest.raises(error, match=name):
            function(name)


def test_a_copy_of_another_major_is_still_a_success(machine):
    machine.runtime(12)
    cudnn = machine.wheel("nvidia-cudnn-cu13", "9.1", "nvidia/cudnn/lib/libcudnn.so.9")
    machine.set(CUDA_HOME=machine.toolkit("new", "13.0"))
    assert compat.find_nvidia_binary_utility("nvcc") == str(machine.root / "new/bin/nvcc")
    code = "from async_pathfinder.compat import load_nvidia_dynamic_lib as load"
    assert machine.run(f"{code}; show(load('cudnn').abs_path)") == cudnn


def test_symbols_become_global_also_after_our_own_load(machine):
    runtime = machine.runtime(12)
    assert machine.run("""
        import ctypes
        from async_pathfinder import compat
        handle = sync.load("cudart").handle
        loaded = compat.load_nvidia_dynamic_lib("cudart")
        answer = ctypes.CDLL(None).answer()
        show(answer, loaded._handle_uint == handle, loaded.abs_path, loaded.found_via)
    """) == [42, True, runtime, "site-packages"]


def test_bitcode_by_architecture_and_the_toolkit_variable(machine):
    path = machine.file("site/nvidia/nvshmem/lib/libnvshmem_device_sm_90.bc")
    located = compat.locate_bitcode_lib("nvshmem_device", sm_arch="sm90")
    assert (located.abs_path, located.filename) == (path, os.path.basename(path))
    assert dataclasses.replace(located, name="x") == compat.LocatedBitcodeLib(
        **dataclasses.asdict(located) | {"name": "x"}
    )
    machine.set(CUDA_PATH="/a", CUDA_HOME="/b")
    with pytest.warns(UserWarning, match="differ"):
        assert compat.get_cuda_path_or_home() == "/a"
    with warnings.catch_warnings(action="error"):
        assert compat.get_cuda_path_or_home() == "/a"
    os.unlink(path)
    with pytest.raises(compat.BitcodeLibNotFoundError):
        compat.locate_bitcode_lib("nvshmem_device", sm_arch="sm90")


def test_a_stray_copy_does_not_change_later_answers(machine):
    runtime = machine.runtime(12)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    machine.toolkit("usr/local/cuda", "13.0")
    assert runtime == machine.run("""
        from async_pathfinder.compat import load_nvidia_dynamic_lib as load
        load("nvrtc")
        show(load("cudart").abs_path)
    """)


def test_after_install_the_peer_gives_our_answers_in_its_own_classes(machine):
    machine.file("prefix/conda-meta/history")
    runtime = machine.library("prefix/lib/libcudart.so.12")

    def start():
        import warnings

        from cuda import pathfinder as peer
        from cuda.pathfinder._dynamic_libs import load_nvidia_dynamic_lib as private

        from async_pathfinder import compat

        warnings.simplefilter("error")
        before = private.load_nvidia_dynamic_lib
        compat.install()
        first = peer.load_nvidia_dynamic_lib
        compat.install()
        assert peer.load_nvidia_dynamic_lib is first
        assert private.load_nvidia_dynamic_lib is before
        loaded, errors = first("cudart"), []
        assert type(loaded) is peer.LoadedDL
        for function, name in ((first, "nccl"), (first, "x"), (peer.find_static_lib, "cudadevrt")):
            try:
                function(name)
            except RuntimeError as error:
                errors.append(type(error) is getattr(peer, type(error).__name__))
        return loaded.abs_path, loaded.found_via, errors

    assert machine.run(start) == [runtime, "system-search", [True] * 3]


def test_install_tells_of_an_absent_peer_and_of_a_client_that_came_first(machine):
    start = "from async_pathfinder import compat; import warnings; warnings.simplefilter('error')\n"
    absent = machine.run(start + "sys.modules['cuda'] = None; show(attempt(compat.install))")
    assert "pip install cuda-pathfinder" in absent
    late = machine.run(
        start + "from cuda.pathfinder import find_static_lib\nshow(attempt(compat.install))"
    )
    assert late.startswith("RuntimeWarning: __main__ already imported")
