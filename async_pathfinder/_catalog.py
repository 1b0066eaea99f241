"""Every component that can be asked for. A new library is one row."""

from __future__ import annotations

from ._versions import ANY_MAJOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Kind

#: Part of the CUDA Toolkit, and versioned like it: NVRTC 12.9 is CUDA 12.9.
CORE = "core"
#: Part of the CUDA Toolkit, with a version of its own: cuFFT 11.4 is CUDA 12.9.
TOOLKIT = "toolkit"
#: Released apart from the toolkit, with one build per CUDA major.
PRODUCT = "product"
#: One build serves every major.
PORTABLE = "portable"
DRIVER = "driver"
#: Since this CUDA, the toolkit's wheels share one folder and have no `-cuNN` in their names.
FIRST_SHARED_MAJOR = 13


class Package:
    """What NVIDIA ships together. Each argument is a list of words, most preferred first.

    `wheels` are project names without their `-cuNN`. `homes` are the wheel's own folders in
    site-packages; any package may also be in the shared `nvidia/cuNN`.
    """

    #: The first CUDA major with a wheel, and whether that is made for Arm only.
    first_wheel = 11
    arm_only = False

    def __init__(
        self, role: str, wheels: str = "", homes: str = "", conda: str = "", variables: str = ""
    ) -> None:
        self.role = role
        self.in_toolkit = role in (CORE, TOOLKIT)
        self.has_major = role not in (PORTABLE, DRIVER)
        self.wheels = tuple(wheels.split())
        self.homes = tuple(homes.split())
        self.conda = tuple(conda.split())
        self.variables = tuple(variables.split())

    def wheel(self, major: int) -> str:
        """The name to give to pip."""
        is_old = major < FIRST_SHARED_MAJOR
        name = self.wheels[-1 if self.in_toolkit and is_old else 0]
        if self.has_major and (is_old or not self.in_toolkit):
            return f"{name}-cu{major}".replace(f"-libs-cu{major}", f"-cu{major}-libs")
        return name


class Component:
    """One name of one kind.

    `linux` and `windows` name its file, or are empty where it does not ship. A library's is a
    stem without version or ending; a header's is a file below the include folder.
    """

    #: Libraries that it opens later by bare name, and that are always loaded ahead of it.
    opens: tuple[str, ...] = ()
    #: The same, for rare features: loaded ahead only if it would not reach that copy by itself.
    may_open: tuple[str, ...] = ()
    #: How the names start of the files beside it that it opens later, without any "lib".
    parts: str = ""
    #: Why `load_all` leaves it out unless it is named.
    only_by_name = ""
    #: Its constructor needs a thread's ordinary stack.
    crashes_in_greenlet = False
    #: The CUDA majors that each number in the file name stands for; None where they are equal.
    majors_by_abi: dict[int, range] | None = None
    #: System libraries whose symbols it uses without naming them.
    undeclared: tuple[str, ...] = ()
    deepbind = False
    per_architecture = False
    #: The first CUDA major with a wheel that holds it.
    first_wheel: int | None = 0
    #: Whoever requires its wheel does so for another library there.
    is_secondary = False
    #: For a row that stands for exactly one file name: that name, and the majors that it allows.
    file = ""
    majors = ANY_MAJOR

    def __init__(self, name: str, kind: Kind, package: Package, linux: str, windows: str) -> None:
        self.name = name
        self.kind = kind
        self.package = package
        self.linux = linux
        self.windows = windows
        #: The row that it is a copy of: `cudnn` for `libcudnn.so.8`.
        self.base = self

    @property
    def label(self) -> str:
        """What it was asked for by."""
        return self.file or self.name

    def __repr__(self) -> str:
        return f"{self.label} ({self.kind})"


def _toolkit(role: str, name: str, conda: str) -> Package:
    return Package(role, f"nvidia-{name}", f"nvidia/{name.replace('-', '_')}", conda)


def _quantum(name: str) -> Package:
    return Package(PRODUCT, f"{name} cuquantum", "cuquantum", name, "CUQUANTUM_ROOT")


def _nsight(name: str) -> Package:
    return Package(PORTABLE, "", f"nvidia/nsight_{name}", f"nsight-{name}")


RUNTIME = _toolkit(CORE, "cuda-runtime", "cuda-cudart")
_NVRTC = _toolkit(CORE, "cuda-nvrtc", "cuda-nvrtc")
_NVCC = _toolkit(CORE, "cuda-nvcc", "cuda-nvcc-tools")
_CUPTI = _toolkit(CORE, "cuda-cupti", "cuda-cupti")
_PROFILER = _toolkit(CORE, "cuda-profiler-api", "cuda-profiler-api")
_SANITIZER = _toolkit(CORE, "cuda-sanitizer-api", "cuda-sanitizer-api")
_NVJITLINK = _toolkit(CORE, "nvjitlink", "libnvjitlink")
_NVFATBIN = _toolkit(CORE, "nvfatbin", "libnvfatbin")
_NVTX = _toolkit(CORE, "nvtx", "cuda-nvtx-dev")
_NVML_DEV = _toolkit(CORE, "nvml-dev", "cuda-nvml-dev")
_CUDLA = _toolkit(CORE, "cudla", "libcudla")
_NVVM = Package(CORE, "nvidia-nvvm nvidia-cuda-nvcc", "nvidia/cuda_nvcc", "cuda-nvvm-impl")
_CRT = Package(CORE, "nvidia-cuda-crt nvidia-cuda-nvcc", "nvidia/cuda_nvcc", "cuda-crt-tools")
_TILEIRAS = Package(CORE, "nvidia-cuda-tileiras", "", "cuda-tileiras")
_NVDISASM = Package(CORE, "nvidia-cuda-nvdisasm", "nvidia/cuda_nvcc", "cuda-nvdisasm")
_CUOBJDUMP = Package(CORE, "nvidia-cuda-cuobjdump", "nvidia/cuda_nvcc", "cuda-cuobjdump")
_NVPRUNE = Package(CORE, "", "nvidia/cuda_nvcc", "cuda-nvprune")
_NVPROF = Package(CORE, "", "nvidia/cuda_nvcc", "cuda-nvprof")
_GDB = Package(CORE, "", "nvidia/cuda_nvcc", "cuda-gdb")
_CCCL = _toolkit(TOOLKIT, "cuda-cccl", "cuda-cccl")
_CUBLAS = _toolkit(TOOLKIT, "cublas", "libcublas")
_CUFFT = _toolkit(TOOLKIT, "cufft", "libcufft")
_CUFILE = _toolkit(TOOLKIT, "cufile", "libcufile")
_CURAND = _toolkit(TOOLKIT, "curand", "libcurand")
_CUSOLVER = _toolkit(TOOLKIT, "cusolver", "libcusolver")
_CUSPARSE = _toolkit(TOOLKIT, "cusparse", "libcusparse")
_NPP = _toolkit(TOOLKIT, "npp", "libnpp")
_NVJPEG = _toolkit(TOOLKIT, "nvjpeg", "libnvjpeg")
_CUDNN = Package(
    PRODUCT,
    "nvidia-cudnn nvidia-cudnn-jit",
    "nvidia/cudnn nvidia/cudnn_jit",
    "libcudnn cudnn",
    "CUDNN_PATH CUDNN_HOME CUDNN_ROOT",
)
_NCCL = Package(PRODUCT, "nvidia-nccl", "nvidia/nccl", "nccl", "NCCL_HOME NCCL_ROOT")
_NVSHMEM = Package(PRODUCT, "nvidia-nvshmem", "nvidia/nvshmem", "libnvshmem3", "NVSHMEM_HOME")
_CUSPARSELT = Package(
    PRODUCT, "nvidia-cusparselt", "nvidia/cusparselt cusparselt", "cusparselt", "CUSPARSELT_ROOT"
)
_CUDSS = Package(PRODUCT, "nvidia-cudss", "", "libcudss", "CUDSS_ROOT")
_CUTENSOR = Package(PRODUCT, "cutensor", "cutensor", "cutensor", "CUTENSOR_ROOT")
_CUBLASMP = Package(PRODUCT, "nvidia-cublasmp", "nvidia/cublasmp/cu*", "libcublasmp")
_CUFFTMP = Package(PRODUCT, "nvidia-cufftmp", "nvidia/cufftmp/cu*", "libcufftmp")
_CUSOLVERMP = Package(PRODUCT, "nvidia-cusolvermp", "", "libcusolvermp0")
_LIBMATHDX = Package(PRODUCT, "nvidia-libmathdx", "", "libmathdx0 libmathdx", "MATHDX_ROOT")
_TENSORRT = Package(PRODUCT, "tensorrt-libs", "tensorrt_libs", "libnvinfer", "TENSORRT_ROOT")
_NVCOMP = Package(PRODUCT, "nvidia-libnvcomp", "nvidia/libnvcomp", "libnvcomp")
_NVIMGCODEC = Package(PRODUCT, "nvidia-nvimgcodec", "nvidia/nvimgcodec", "libnvimgcodec0")
_NVTIFF = Package(PRODUCT, "nvidia-nvtiff", "nvidia/nvtiff", "libnvtiff0 libnvtiff")
_NVJPEG2K = Package(PRODUCT, "nvidia-nvjpeg2k", "nvidia/nvjpeg2k", "libnvjpeg2k0 libnvjpeg2k")
_MATHDX = Package(
    PORTABLE, "nvidia-mathdx", "nvidia/mathdx nvidia/mathdx/*", "mathdx", "MATHDX_ROOT"
)
_CUTLASS = Package(PORTABLE, "nvidia-cutlass", "cutlass_library/source", "cutlass", "CUTLASS_PATH")
_NVPL = Package(PORTABLE, "nvpl-fft", "nvpl", "libnvpl-fft0")
_QUANTUM = {
    name: _quantum(name)
    for name in ("cudensitymat", "cupauliprop", "cutensornet", "custabilizer", "custatevec")
}
_NSYS, _NCU = _nsight("systems"), _nsight("compute")
_DRIVER = Package(DRIVER)

for _package in (_NVJITLINK, _NVFATBIN, _CUFILE, _CUSPARSELT, _CUDSS, _CUBLASMP, _LIBMATHDX):
    _package.first_wheel = 12
_QUANTUM["cupauliprop"].first_wheel = _QUANTUM["custabilizer"].first_wheel = 12
_CUDLA.first_wheel = 13
_CUDLA.arm_only = _NVPL.arm_only = True


def _row(
    kind: Kind, name: str, package: Package, linux: str, windows: str, **traits: object
) -> None:
    component = COMPONENTS[kind, name.lower()] = Component(name, kind, package, linux, windows)
    vars(component).update(traits)


def _library(name: str, package: Package, windows: bool = True, **traits: object) -> None:
    _row("library", name, package, f"lib{name}", name if windows else "", **traits)


def _header(
    name: str, package: Package, file: str = "", windows: bool = True, **traits: object
) -> None:
    file = file or f"{name}.h"
    _row("header", name, package, file, file if windows else "", **traits)


def _binary(name: str, package: Package, **traits: object) -> None:
    _row("binary", name, package, name, f"{name}.exe", **traits)


def _since(major: int) -> range:
    return range(major, ANY_MAJOR.stop)


#: By kind and lower-case name, in the order of reports.
COMPONENTS: dict[tuple[str, str], Component] = {}

_CUFFT_ABI = {10: range(10, 12), 11: range(12, 13), 12: _since(13)}
_CUSOLVER_ABI = {10: range(10, 12), 11: range(11, 13), 12: _since(13)}
_CUSPARSE_ABI = {11: range(11, 12), 12: _since(12)}
_UNTIL_11, _UNTIL_12 = range(ANY_MAJOR.start, 12), range(ANY_MAJOR.start, 13)

_library("cudart", RUNTIME)
_library("nvrtc", _NVRTC, parts="nvrtc-builtins")
_library("nvJitLink", _NVJITLINK)
_library("nvfatbin", _NVFATBIN)
_library("nvvm", _NVVM, majors_by_abi={})
_library("cublasLt", _CUBLAS, may_open=("nvrtc",))
_library("cublas", _CUBLAS)
_library("nvblas", _CUBLAS, is_secondary=True)
_library("cufft", _CUFFT, majors_by_abi=_CUFFT_ABI, may_open=("nvJitLink", "nvrtc"))
_library("cufftw", _CUFFT, majors_by_abi=_CUFFT_ABI, is_secondary=True)
_library("curand", _CURAND, majors_by_abi={})
_library("cusparse", _CUSPARSE, majors_by_abi=_CUSPARSE_ABI, opens=("nvJitLink",))
_library("cusolver", _CUSOLVER, majors_by_abi=_CUSOLVER_ABI)
_library("cusolverMg", _CUSOLVER, majors_by_abi=_CUSOLVER_ABI, is_secondary=True)
for _name in ("c", "ial", "icc", "idei", "if", "ig", "im", "ist", "isu", "itc", "s"):
    _library(f"npp{_name}", _NPP)
_library("nvjpeg", _NVJPEG)
_library("cufile", _CUFILE, windows=False, majors_by_abi={}, undeclared=("librt.so.1",))
_library("cupti", _CUPTI, only_by_name="it is a profiler", crashes_in_greenlet=True)
_library("nvToolsExt", Package(PORTABLE, "nvidia-nvtx-cu12", "nvidia/nvtx", "cuda-nvtx"))
_library("cudla", _CUDLA, majors_by_abi={})
_library(
    "cudnn",
    _CUDNN,
    opens=("cublasLt", "nvrtc"),
    parts="cudnn_",
    majors_by_abi={7: _UNTIL_11, 8: _UNTIL_12},
)
_library("nccl", _NCCL, windows=False)
_library("nvshmem_host", _NVSHMEM, windows=False)
_library("cusparseLt", _CUSPARSELT, may_open=("nvrtc",))
_library("cudss", _CUDSS, opens=("nvrtc",))
_library("mathdx", _LIBMATHDX, opens=("nvrtc",))
_library("cutensor", _CUTENSOR, may_open=("nvrtc",), majors_by_abi={1: _UNTIL_12})
_library("cutensorMg", _CUTENSOR, is_secondary=True)
_library("cutensorMp", _CUTENSOR, windows=False, is_secondary=True)
_library("cublasmp", _CUBLASMP, windows=False)
_library("cufftMp", _CUFFTMP, windows=False, opens=("nvshmem_host",), deepbind=True)
_library("cusolverMp", _CUSOLVERMP, windows=False)
for _name, _package in _QUANTUM.items():
    _library(_name, _package, windows=False)
_library("nvpl_fftw", _NVPL, windows=False)
for _name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
    _library(_name, _TENSORRT, majors_by_abi={7: _UNTIL_11, 8: _UNTIL_12})
_library("nvcomp", _NVCOMP)
_library("nvimgcodec", _NVIMGCODEC)
_library("nvtiff", _NVTIFF)
_library("nvjpeg2k", _NVJPEG2K)
_row("library", "cuda", _DRIVER, "libcuda", "nvcuda")
_row("library", "nvml", _DRIVER, "libnvidia-ml", "nvml")
_library("nvcudla", _DRIVER, windows=False)
_VIDEO = "only video codecs use it"
_library("nvcuvid", _DRIVER, only_by_name=_VIDEO)
_row("library", "nvenc", _DRIVER, "libnvidia-encode", "nvEncodeAPI", only_by_name=_VIDEO)
_row("library", "nvof", _DRIVER, "libnvidia-opticalflow", "nvofapi", only_by_name=_VIDEO)

_header("cudart", RUNTIME, "cuda_runtime.h")
_header("cccl", _CCCL, "cuda/std/version")
_header("nvrtc", _NVRTC)
_header("nvjitlink", _NVJITLINK, "nvJitLink.h")
_header("nvfatbin", _NVFATBIN, "nvFatbin.h")
_header("nvcc", _NVCC, "fatbinary_section.h")
_header("crt", _CRT, "crt/host_config.h")
_header("nvvm", _NVVM)
_header("profiler", _PROFILER, "cuda_profiler_api.h")
_header("cupti", _CUPTI)
_header("nvtx", _NVTX, "nvtx3/nvToolsExt.h")
_header("nvml", _NVML_DEV)
_header("cublas", _CUBLAS)
_header("cufft", _CUFFT)
_header("cufile", _CUFILE, windows=False)
_header("curand", _CURAND)
_header("cusolver", _CUSOLVER, "cusolverDn.h")
_header("cusparse", _CUSPARSE)
_header("npp", _NPP)
_header("nvjpeg", _NVJPEG)
_header("cudla", _CUDLA, windows=False)
_header("cudnn", _CUDNN)
_header("nccl", _NCCL, windows=False)
_header("nvshmem", _NVSHMEM, windows=False)
_header("cusparseLt", _CUSPARSELT)
_header("cusolverMp", _CUSOLVERMP, windows=False)
_header("cutensor", _CUTENSOR)
_header("cudss", _CUDSS)
_header("nvinfer", _TENSORRT, "NvInfer.h", first_wheel=None)
_header("nvonnxparser", _TENSORRT, "NvOnnxParser.h", first_wheel=None)
_header("nvcomp", _NVCOMP)
_header("nvimgcodec", _NVIMGCODEC)
_header("nvtiff", _NVTIFF)
_header("nvjpeg2k", _NVJPEG2K)
_header("mathdx", _LIBMATHDX, "libmathdx.h")
_header("cutlass", _CUTLASS, "cutlass/cutlass.h")
_header("cute", _CUTLASS, "cute/tensor.hpp")
for _name in ("cufftdx", "cublasdx", "cusolverdx"):
    _header(_name, _MATHDX, f"{_name}.hpp")
for _name, _package in _QUANTUM.items():
    _header(_name, _package, windows=False)

_row("static", "cudadevrt", RUNTIME, "libcudadevrt.a", "cudadevrt.lib")
_row("static", "cudart_static", RUNTIME, "libcudart_static.a", "cudart_static.lib")
_row("static", "cufft_static", _CUFFT, "libcufft_static.a", "", first_wheel=None)

_row("bitcode", "device", _NVVM, "libdevice.10.bc", "libdevice.10.bc")
_row("bitcode", "nccl_device", _NCCL, "libnccl_device.bc", "")
_row("bitcode", "nvshmem_device", _NVSHMEM, "libnvshmem_device.bc", "", per_architecture=True)

_binary("nvcc", _NVCC, first_wheel=13)
_binary("ptxas", _NVCC)
for _name in ("nvlink", "fatbinary", "bin2c"):
    _binary(_name, _NVCC, first_wheel=13)
_binary("nvdisasm", _NVDISASM, first_wheel=13)
_binary("cuobjdump", _CUOBJDUMP, first_wheel=13)
_binary("tileiras", _TILEIRAS, first_wheel=13)
_binary("nvprune", _NVPRUNE)
_binary("cuda-gdb", _GDB)
_binary("cuda-gdbserver", _GDB)
_binary("compute-sanitizer", _SANITIZER)
_binary("nvprof", _NVPROF)
_binary("nsys", _NSYS)
_binary("nsight-sys", _NSYS)
_binary("ncu", _NCU)
_binary("nsight-compute", _NCU)


def library(name: str) -> Component:
    return COMPONENTS["library", name.lower()]


CUDART = library("cudart")
LIBCUDA = library("cuda")
LIBRARIES = [row for row in COMPONENTS.values() if row.kind == "library"]
#: What people call a library, where that is not its name.
ALIASES = {"tensorrt": "nvinfer", "nvdec": "nvcuvid", "nvidia-encode": "nvenc", "nvidia-ml": "nvml"}
#: The package of a file that no row knows. It may be in any product's place.
UNLISTED = Package(PRODUCT)
UNLISTED.variables = tuple(dict.fromkeys(v for row in LIBRARIES for v in row.package.variables))
