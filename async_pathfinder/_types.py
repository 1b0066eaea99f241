"""The types in public signatures. Reach them through `_hints`, which imports this late."""

from collections.abc import Awaitable as Awaitable
from collections.abc import Callable as Callable
from collections.abc import Iterable as Iterable
from collections.abc import Iterator as Iterator
from contextlib import AbstractAsyncContextManager as AbstractAsyncContextManager
from contextlib import AbstractContextManager as AbstractContextManager
from ctypes import CDLL as CDLL
from os import PathLike
from typing import Any as Any
from typing import Literal, TypeAlias

from packaging.specifiers import SpecifierSet

Cuda: TypeAlias = int | str | SpecifierSet | None
Path: TypeAlias = str | PathLike[str]
Targets: TypeAlias = Path | Iterable[Path]
Kind: TypeAlias = Literal["library", "header", "static", "bitcode", "binary"]
Outcome: TypeAlias = Literal["won", "lost", "passed over"]
Source: TypeAlias = Literal[
    "override",
    "loaded",
    "manifest",
    "bundled",
    "RPATH",
    "wheel",
    "conda",
    "CUDA_PATH",
    "CUDA_HOME",
    "NVHPC_ROOT",
    "CUDNN_PATH",
    "CUDNN_HOME",
    "CUDNN_ROOT",
    "NCCL_HOME",
    "NCCL_ROOT",
    "NVSHMEM_HOME",
    "CUSPARSELT_ROOT",
    "CUDSS_ROOT",
    "CUTENSOR_ROOT",
    "CUQUANTUM_ROOT",
    "MATHDX_ROOT",
    "CUTLASS_PATH",
    "TENSORRT_ROOT",
    "LD_LIBRARY_PATH",
    "PATH",
    "ld.so.cache",
    "system",
    "toolkit",
    "well-known",
    "registry",
    "nvcc",
    "dependency",
]
