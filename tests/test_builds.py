"""Real compilers on real wheels, with the system's toolkit hidden."""

import os
import subprocess
import sys

import pytest

from benchmarks import installs

from .conftest import needing_tools

PROGRAM = """
#include <cstdio>
#include <cub/cub.cuh>
#include <cublas_v2.h>
#include <cudnn.h>
__global__ void sum(int *x) {
    __shared__ cub::BlockReduce<int, 32>::TempStorage storage;
    *x = cub::BlockReduce<int, 32>(storage).Sum(x[threadIdx.x]);
}
int main() {
    int blas;
    cublasGetProperty(MAJOR_VERSION, &blas);
    printf("%d %d\\n", blas, cudnnGetVersion() == CUDNN_VERSION);
}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(sum CXX)
set(CMAKE_CUDA_ARCHITECTURES 80)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_library(CUDNN cudnn REQUIRED)
add_executable(sum sum.cu)
target_link_libraries(sum CUDA::cudart CUDA::cublas ${CUDNN})
"""
EXTENSION = """
from torch.utils.cpp_extension import load_inline
kernel = "__global__ void k() {}\\nint answer() { return 42; }"
module = load_inline("e", "int answer();", kernel, functions="answer", no_implicit_headers=False)
print(module.answer())
"""
_HIDE = 'for d in /usr/local/cuda*/; do [ ! -d "$d" ] || mount -t tmpfs none "$d"; done; exec "$@"'


@pytest.fixture
def hidden(real, tmp_path):
    """Runs a command in `tmp_path`, where only the given installs have any CUDA."""
    with needing_tools():
        hide = [installs.require("unshare"), "-m", "sh", "-c", _HIDE, "-"]
        if subprocess.run([*hide, "true"], capture_output=True).returncode:
            raise installs.UnavailableError("hiding the system's toolkit needs root")

    def run(sites, *command, **variables):
        env = {
            "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin",
            "PYTHONPATH": ":".join(map(str, [installs.REPOSITORY, *map(real, sites)])),
            "HOME": str(tmp_path),
        }
        result = subprocess.run(
            [*hide, *command], env=env | variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.splitlines()[-1]

    return run


def under_run(script):
    return sys.executable, "-m", "async_pathfinder", "run", "--", "sh", "-ec", script


def test_nvcc_links_and_runs(hidden, tmp_path):
    (tmp_path / "sum.cu").write_text(PROGRAM)
    script = "nvcc sum.cu -cudart shared -lcudart -lcublas -lcudnn -o sum; ./sum"
    assert hidden(["build"], *under_run(script)) == "13 1"


def test_cmake_builds_it(hidden, tmp_path):
    with needing_tools():
        cmake = installs.require("cmake")
    (tmp_path / "sum.cu").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE)
    assert hidden(["build"], *under_run(f"{cmake} -B out; {cmake} --build out; out/sum")) == "13 1"


def test_a_c_program_opens_the_cuda_12_libraries(hidden, tmp_path):
    names = '"libcudart.so.12", "libnvrtc.so.12", "libnvJitLink.so.12", "libnvrtc.so"'
    (tmp_path / "open.c").write_text(
        f"#include <dlfcn.h>\n#include <stdio.h>\nconst char *names[] = {{{names}}};\n"
        'int main() { for (int i = 0; i < 4; i++) printf("%d", !!dlopen(names[i], RTLD_NOW)); }'
    )
    assert hidden(["small-cu12"], *under_run("cc open.c -o open; ./open")) == "1111"


@pytest.mark.skipif(not os.environ.get("FRAMEWORKS"), reason="set FRAMEWORKS=1")
def test_a_pytorch_extension_builds_and_imports(hidden, real, tmp_path):
    (tmp_path / "build.py").write_text(EXTENSION)
    script = f"PATH=$PATH:{real('torch-compiler')}/bin {sys.executable} build.py"
    assert (
        hidden(["clients", "torch-compiler"], *under_run(script), TORCH_CUDA_ARCH_LIST="8.0")
        == "42"
    )


_CLIENTS = """
import _numba_cuda_redirector  # A site folder would do this through a .pth file.
from async_pathfinder import compat
compat.install()
from cuda.bindings import nvrtc
from cuda.core import Program, ProgramOptions
import cupy, nvmath, numba.cuda
from cupy.cuda import compiler
source = 'extern "C" __global__ void k() {}'
assert nvrtc.nvrtcVersion()[1] == 13
assert Program(source, "c++", ProgramOptions(arch="sm_80")).compile("cubin").code
assert compiler._NVRTCProgram(source).compile(("-arch=compute_80",))
assert cupy._environment.get_cuda_path() != ""
assert ".entry" in numba.cuda.compile_ptx(lambda: None, (), cc=(8, 0))[0]
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
"""


@pytest.mark.skipif(not os.environ.get("FRAMEWORKS"), reason="set FRAMEWORKS=1")
@pytest.mark.parametrize("install", ["build", "conda13"])
def test_the_peers_clients_compile_after_install(hidden, real, install):
    sites, python = ["peer-clients", install], sys.executable
    if install == "conda13":
        sites, python = ["peer-clients"], real(install) / "bin/python"
    driver = str(real("driver") / "cuda-compat")
    loaded = hidden(sites, python, "-c", _CLIENTS, LD_LIBRARY_PATH=driver)
    assert loaded.startswith(str(real(install)))
