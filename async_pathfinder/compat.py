"""`cuda.pathfinder`'s public names on our search: switching is a change of import."""

from __future__ import annotations

import os
import warnings

from . import __version__ as __version__
from ._cache import cache
from ._catalog import COMPONENTS, Component
from ._errors import LoadError, NotFoundError
from ._find import find
from ._load import warmup
from ._model import Found, Loaded
from ._platforms import host_name
from ._record import Record
from ._request import DEFAULT_TIMEOUT
from ._run import run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._jobs import T


class DynamicLibNotFoundError(RuntimeError):
    """The library cannot be found or loaded."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """The library is not made for this platform."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The name is not a library's."""


class StaticLibNotFoundError(RuntimeError):
    """The static library cannot be found."""


class BitcodeLibNotFoundError(RuntimeError):
    """The bitcode library cannot be found."""


class UnsupportedBinaryError(Exception):
    """The name is not a program's."""


class UnsupportedArchError(RuntimeError):
    """Kept for `except` clauses. Importing on such a platform works here, and finds nothing."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(f"CUDA does not run on {platform_tag!r}")
        self.platform_tag = platform_tag


class _DataclassFields:
    """What `dataclasses` knows a class by, made on demand. Its import outlasts a search."""

    def __get__(self, _: object, owner: type[Record]) -> object:
        from dataclasses import make_dataclass

        return vars(make_dataclass(owner.__name__, owner._fields))["__dataclass_fields__"]


class _Result(Record):
    __dataclass_fields__ = _DataclassFields()


class _MutableResult(_Result):
    def __setattr__(self, name: str, value: object) -> None:
        vars(self)[name] = value


class LoadedDL(_MutableResult):
    abs_path: str | None
    was_already_loaded_from_elsewhere: bool
    _handle_uint: int
    found_via: str


class LocatedHeaderDir(_MutableResult):
    abs_path: str | None
    found_via: str


class _LocatedFile(_Result):
    name: str
    abs_path: str
    filename: str
    found_via: str


class LocatedStaticLib(_LocatedFile):
    """A static library on disk."""


class LocatedBitcodeLib(_LocatedFile):
    """A bitcode library on disk."""


def _file(row: Component) -> str:
    if row.name == "cudla" and host_name() == "windows-x86_64":
        return ""
    return row.windows if os.name == "nt" else row.linux


def _shipped(kind: str) -> list[Component]:
    return [row for row in COMPONENTS.values() if row.kind == kind and _file(row)]


SUPPORTED_NVIDIA_LIBNAMES = tuple(row.name for row in _shipped("library") if row.package.in_toolkit)
SUPPORTED_HEADERS_CTK = {
    row.name: _file(row) for row in _shipped("header") if row.package.in_toolkit
}
SUPPORTED_BINARY_UTILITIES = tuple(row.name for row in _shipped("binary"))
SUPPORTED_STATIC_LIBS = tuple(sorted(row.name for row in _shipped("static")))
SUPPORTED_BITCODE_LIBS = tuple(sorted(row.name for row in _shipped("bitcode")))

_FOUND_VIA = {
    "loaded": "was-already-loaded-from-elsewhere",
    "wheel": "site-packages",
    "CUDA_HOME": "CUDA_PATH",
    **dict.fromkeys(("LD_LIBRARY_PATH", "ld.so.cache", "system", "PATH"), "system-search"),
    **dict.fromkeys(("toolkit", "nvcc"), "system-ctk-root"),
    "well-known": "ProgramFiles" if os.name == "nt" else "supported_install_dir",
}
#: The major from before a stray copy was loaded, which must not change the later answers.
_chosen: dict[object, int | None] = {}
_loaded: dict[Loaded, LoadedDL] = {}
_warned: list[bool] = []


def _row(name: str, kind: str) -> Component | None:
    return COMPONENTS.get((kind, str(name).lower()))


def _in_any_major(attempt: Callable[[int | None], T]) -> T:
    """Where only a copy of another major exists, the peer returns it, and so do we."""
    try:
        return attempt(_chosen.get(cache.epoch))
    except NotFoundError as miss:
        if not miss.other_majors:
            raise
        _chosen.setdefault(cache.epoch, miss.major)
        return attempt(miss.other_majors[0])


def _find(name: str, kind: str, sm_arch: str | int | None = None) -> tuple[Found, str, str]:
    # The peer remembers a miss that it reports as None, so those need no fresh look each time.
    afresh = kind not in ("header", "binary")
    found = _in_any_major(
        lambda cuda: run(find(name, kind, cuda, sm_arch, DEFAULT_TIMEOUT, afresh=afresh))
    )
    if afresh and not os.path.exists(found.path):
        cache.clear()
        return _find(name, kind, sm_arch)
    return found, os.path.realpath(found.path), _FOUND_VIA.get(found.source, found.source)


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Load a library with its symbols in the global scope."""
    if (row := _row(libname, "library")) is None:
        known = ", ".join(row.name for row in _shipped("library"))
        raise DynamicLibUnknownError(f"unknown library {libname!r}; known names: {known}")
    if not _file(row):
        raise DynamicLibNotAvailableError(f"{libname} is not made for {host_name()}")

    def load(cuda: int | None) -> Loaded:
        known: Loaded | None = cache.answer(("load", libname, cuda, True), DEFAULT_TIMEOUT)
        return known or run(warmup.load(libname, cuda, DEFAULT_TIMEOUT, shared=True))

    try:
        loaded = _in_any_major(load)
    except (NotFoundError, LoadError) as error:
        raise DynamicLibNotFoundError(str(error)) from error
    via = _FOUND_VIA.get(loaded.source, loaded.source)
    return _loaded.setdefault(
        loaded, LoadedDL(loaded.path, loaded.source == "loaded", loaded.handle, via)
    )


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    if _row(libname, "header") is None:
        raise RuntimeError(f"UNKNOWN {libname=}")
    try:
        return LocatedHeaderDir(*_find(libname, "header")[1:])
    except NotFoundError:
        return None


def find_nvidia_header_directory(libname: str) -> str | None:
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    if _row(utility_name, "binary") is None:
        known = ", ".join(SUPPORTED_BINARY_UTILITIES)
        raise UnsupportedBinaryError(f"unknown program {utility_name!r}; known names: {known}")
    try:
        return _find(utility_name, "binary")[1]
    except NotFoundError:
        return None


def _locate(
    name: str, kind: str, miss: type[Exception], sm_arch: str | int | None = None
) -> tuple[str, str, str, str]:
    row = _row(name, kind)
    if row is None or (kind == "static" and not _file(row)):
        known = ", ".join(row.name for row in _shipped(kind))
        raise ValueError(f"Unknown {kind} library {name!r} on {host_name()}; known names: {known}")
    try:
        found, path, via = _find(name, kind, sm_arch)
    except NotFoundError as error:
        raise miss(str(error)) from error
    return found.name, path, os.path.basename(found.path), via


def locate_static_lib(name: str) -> LocatedStaticLib:
    return LocatedStaticLib(*_locate(name, "static", StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str, *, sm_arch: str | int | None = None) -> LocatedBitcodeLib:
    return LocatedBitcodeLib(*_locate(name, "bitcode", BitcodeLibNotFoundError, sm_arch))


def find_bitcode_lib(name: str, *, sm_arch: str | int | None = None) -> str:
    return locate_bitcode_lib(name, sm_arch=sm_arch).abs_path


def get_cuda_path_or_home() -> str | None:
    path, home = os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")
    if path and home and os.path.realpath(path) != os.path.realpath(home) and not _warned:
        _warned.append(True)
        warnings.warn(
            f"CUDA_PATH={path} and CUDA_HOME={home} differ; using CUDA_PATH", stacklevel=2
        )
    return path or home or None


def install() -> None:
    """Make `cuda.pathfinder`'s public functions give our answers, in this process.

    Call it before importing the packages that use them. A second call changes nothing.
    """
    from ._takeover import take_over

    take_over(globals())
