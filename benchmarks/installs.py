"""Real NVIDIA installs, fetched once into `.cache/`. The tests use these too."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("ASYNC_PATHFINDER_INSTALLS") or REPOSITORY / ".cache")

_SMALL = ["nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-nvjitlink"]
_PRODUCTS = ["cudnn", "nccl", "nvshmem", "cusparselt", "cudss", "libmathdx"]
_DEPENDENCIES = ["anyio", "aiofiles", "packaging"]
_DATA_SCIENCE = (
    "jupyter pandas scipy scikit-learn scikit-image matplotlib seaborn transformers datasets boto3 "
    "sqlalchemy opencv-python-headless plotly dask pytest black flask"
)
_WINDOWS = ["--platform=win_amd64", "--python-version=3.12"]
_ARM = [
    "--platform=manylinux2014_aarch64",
    "--platform=manylinux_2_28_aarch64",
    "--python-version=3.12",
]
#: Each install is one or more pip commands.
WHEELS = {
    "cu13": [
        [
            "cuda-toolkit[all]==13.*",
            "cutensor-cu13",
            *(f"nvidia-{name}-cu13" for name in _PRODUCTS),
        ],
        ["--no-deps", "nvidia-cutlass"],
    ],
    "cu12": [["cuda-toolkit[all]==12.9.*", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"]],
    "small-cu13": [[f"{name}==13.*" for name in _SMALL]],
    "small-cu12": [[f"{name}-cu12" for name in _SMALL]],
    "small-cu11": [[f"{name}-cu11" for name in _SMALL[:2]]],
    "compiler": [["cuda-toolkit[cudart,nvrtc,nvcc,cccl]==13.*"]],
    "one-wheel": [["nvidia-cuda-runtime==13.*"]],
    "mathdx": [["--no-deps", "nvidia-mathdx"]],
    "bindings": [["--no-deps", "cuda-bindings==13.*"]],
    "clients": [["torch", "cupy-cuda13x", "nvmath-python[cu13]", "fastapi", "uvicorn"]],
    "jax": [["jax[cuda12]", "nvidia-cuda-runtime", "nvidia-cusparse"]],
    "ctranslate2": [
        ["ctranslate2==4.6.0", "setuptools<81", "nvidia-cudnn-cu12", "nvidia-cublas-cu12"]
    ],
    "onnxruntime": [["onnxruntime-gpu", "onnx"]],
    "cuquantum": [["cuquantum-cu13", "nvidia-cuda-runtime"]],
    "xgboost": [["xgboost"]],
    "faiss": [["faiss-gpu-cu12"]],
    "peer-clients": [
        ["cuda-bindings==13.*", "cuda-core", "cupy-cuda13x", "nvmath-python", "numba-cuda"]
    ],
    "build": [["cuda-toolkit[cudart,nvcc,cccl,cublas]==13.*", "nvidia-cudnn-cu13"]],
    "torch-compiler": [["cuda-toolkit[nvcc,crt,nvvm,cccl]==13.0.*", "ninja"]],
    "data-science": [_DATA_SCIENCE.split()],
    "windows-cu13": [[*_WINDOWS, *(f"{name}==13.*" for name in _SMALL)]],
    "windows-cu12": [[*_WINDOWS, *(f"{name}-cu12" for name in _SMALL)]],
    "windows-tools": [
        [*_WINDOWS, *_DEPENDENCIES, "cuda-pathfinder", "pytest", "pytest-asyncio", "colorama"]
    ],
    "arm": [[*_ARM, *(f"{name}==13.*" for name in _SMALL[:2]), *_DEPENDENCIES]],
}
_FOR_ONE_PYTHON = (
    "bindings",
    "clients",
    "jax",
    "ctranslate2",
    "onnxruntime",
    "xgboost",
    "faiss",
    "peer-clients",
    "data-science",
)
_CONDA_CUDA = "cuda-cudart cuda-cudart-dev cuda-nvrtc libnvjitlink cuda-nvcc-tools cuda-nvvm-impl"
CONDA = {
    "conda12": f"cuda-version=12 {_CONDA_CUDA} cuda-cccl cuda-driver-dev libcublas",
    "small-conda12": f"python=3.12 cuda-version=12 {_CONDA_CUDA} cuda-cccl cuda-driver-dev",
    "conda13": f"python={sysconfig.get_python_version()} cuda-version=13 {_CONDA_CUDA} cuda-cccl",
    "driver": "cuda-compat",
    "nvml-stub": "--no-deps cuda-nvml-dev",
    "fuse": "libfuse3",
    "windows-python": "--platform=win-64 python=3.12",
    "arm-python": "--platform=linux-aarch64 python=3.12 sysroot_linux-aarch64=2.28",
}


class UnavailableError(Exception):
    """This machine lacks a tool that the install or the mount needs."""


def require(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise UnavailableError(f"{program} is not installed")


def fetch(name: str) -> Path:
    """The folder of the install `name`: a site-packages, or a conda prefix."""
    compiled = name in _FOR_ONE_PYTHON
    folder = CACHE / (f"{name}-{sysconfig.get_config_var('SOABI')}" if compiled else name)
    finished = folder.with_name(f"{folder.name}.done")
    if finished.exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    if name in CONDA:
        create = [require("micromamba"), "create", "-qy", "-c", "conda-forge", "-p", folder]
        commands = [[*create, *CONDA[name].split()]]
    else:
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--only-binary=:all:",
            "--target",
            folder,
        ]
        commands = [[*pip, *words] for words in WHEELS[name]]
    print(f"installing {name} into {folder}", file=sys.stderr)
    for command in commands:
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"cannot install {name}:\n{result.stdout}{result.stderr}")
    finished.touch()
    return folder
