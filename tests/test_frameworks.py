"""Real frameworks from PyPI. It downloads 20 GB: FRAMEWORKS=1 pytest tests/test_frameworks.py

Without a GPU, "works" means that the framework's CUDA binaries load and answer a first call.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.installs import REPOSITORY

pytestmark = pytest.mark.skipif(not os.environ.get("FRAMEWORKS"), reason="set FRAMEWORKS=1")

_PROVIDER = """
import onnxruntime
from onnx import helper as h
x, y = ([h.make_tensor_value_info(name, 1, [1])] for name in "xy")
graph = h.make_graph([h.make_node("Relu", ["x"], ["y"])], "g", x, y)
model = h.make_model(graph, ir_version=9, opset_imports=[h.make_opsetid("", 17)])
providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)
assert any("providers_cuda" in line for line in open("/proc/self/maps"))
"""
_RENAMED_CUDNN = """
import ctypes, glob, ctranslate2
(path,) = glob.glob(ctranslate2.__path__[0] + ".libs/libcudnn-*")
assert ctypes.CDLL(path).cudnnCreateTensorDescriptor(ctypes.byref(ctypes.c_void_p())) == 0
ctypes.CDLL("libcublas.so.12")
"""
#: The installs that each is run with, and its first use of CUDA.
USES = {
    "torch": (["clients"], "import torch; assert torch.backends.cudnn.version()"),
    "cupy": (["clients"], "import cupy; from cupy.cuda import cufft; cupy.cuda.nvrtc.getVersion()"),
    "nvmath": (["clients"], "from nvmath.bindings import cublas; cublas.get_property(0)"),
    "jax": (
        ["jax"],
        "import jax, jax_plugins.xla_cuda12 as p; p._load_nvidia_libraries()\n"
        "from jax_cuda12_plugin import _versions as v\n"
        "v.cusparse_get_version(); v.cudnn_get_version()",
    ),
    "onnxruntime": (["onnxruntime", "cu13"], _PROVIDER),
    "ctranslate2": (["ctranslate2"], _RENAMED_CUDNN),
    "faiss": (["faiss"], "import faiss; assert faiss.StandardGpuResources"),
}
_LIST = """
import json
maps = {line.split()[-1] for line in open("/proc/self/maps")}
names = ("libcu", "libnv", "libnccl", "libnpp")
print(json.dumps(sorted(p for p in maps if os.path.basename(p).startswith(names))), flush=True)
"""


@pytest.fixture
def run(real, tmp_path):
    def run(sites, *words):
        folders = [real(site) if isinstance(site, str) else site for site in sites]
        env = {
            "PYTHONPATH": os.pathsep.join(map(str, [REPOSITORY, *folders])),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")
            or str(real("driver") / "cuda-compat"),
            "HOME": str(tmp_path),
        }
        return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)

    return run


def twice(paths):
    stems = [os.path.basename(path).partition(".so")[0] for path in paths]
    return {stem for stem in stems if stems.count(stem) > 1}


def conflicts(run, *sites):
    return json.loads(run(sites, "-m", "async_pathfinder", "doctor", "--json").stdout)["conflicts"]


@pytest.mark.parametrize("warm_up", ["load_for({!r})", "load_all()"])
@pytest.mark.parametrize("name", USES)
def test_it_works_with_one_copy_of_each_library_and_the_same_files_as_alone(run, name, warm_up):
    sites, use = USES[name]
    first = f"from async_pathfinder import sync; assert not sync.{warm_up.format(name)}.failed"
    warmed, alone = (run(sites, "-c", f"import os\n{code}\n{use}{_LIST}") for code in (first, ""))
    assert warmed.returncode == 0, warmed.stderr
    files = json.loads(warmed.stdout.splitlines()[-1])
    by_itself = json.loads(alone.stdout.splitlines()[-1]) if alone.returncode == 0 else []
    assert set(by_itself) <= set(files)
    # JAX itself opens the libraries of every major that is installed.
    assert twice(files) == twice(by_itself)


@pytest.mark.parametrize("sites", dict.fromkeys(tuple(sites) for sites, _ in USES.values()))
def test_a_healthy_install_has_no_conflict(run, sites):
    assert conflicts(run, *sites) == []


def test_onnxruntime_for_cuda_13_with_wheels_for_12(run):
    (conflict,) = conflicts(run, "onnxruntime", "cu12")
    assert conflict.startswith("onnxruntime-gpu")
    assert "libcublasLt.so.13" in conflict
    assert "pip install nvidia-cublas" in conflict


def test_cuquantum_without_cublas(run):
    assert any("libcublas.so.13" in c and "nvidia-cublas" in c for c in conflicts(run, "cuquantum"))


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("nvidia-nccl-cu12", ["nvidia-nccl-cu12", "nvidia-nccl-cu13", "--force-reinstall"]),
        ("nvidia-cuda-nvcc", ["nvcc 13.", "headers 13.", "nvidia-cuda-nvcc=="]),
    ],
)
def test_torch_and_then_one_more_wheel(run, real, tmp_path, added, words):
    site, new = tmp_path / "site", tmp_path / "new"
    shutil.copytree(real("clients"), site, copy_function=os.symlink)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", new, added], check=True
    )
    shutil.copytree(new, site, copy_function=os.replace, dirs_exist_ok=True)
    conflict = conflicts(run, site)[-1]
    assert [word for word in words if word not in conflict] == []
