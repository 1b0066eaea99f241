"""What a file's name says: which component it is, and which CUDA majors it can belong to."""

from __future__ import annotations

from . import _versions as versions
from ._catalog import COMPONENTS, DRIVER, LIBRARIES, Component

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from ._versions import Version

_OTHERS = [row for row in COMPONENTS.values() if row.kind != "library"]
_BY_LINUX_STEM = {row.linux: row for row in LIBRARIES}
_BY_WINDOWS_STEM = {row.windows.lower(): row for row in LIBRARIES if row.windows}
_BY_LINUX_NAME = {row.linux.partition("/")[0]: row for row in _OTHERS}
_BY_WINDOWS_NAME = {
    row.windows.lower().partition("/")[0].replace(".exe", ending): row
    for row in _OTHERS
    if row.windows
    for ending in (".exe", ".bat")
}
_PER_ARCHITECTURE = {row.linux[:-3]: row for row in _OTHERS if row.per_architecture}
PROGRAMS = tuple(row.linux for row in _OTHERS if row.kind == "binary")
#: How the name of every library starts: a cheap first cut through a large folder.
_LINUX_PREFIXES = {stem[:5] for stem in _BY_LINUX_STEM}
LINUX_PREFIXES = tuple(_LINUX_PREFIXES)
WINDOWS_PREFIXES = tuple({stem[:4] for stem in _BY_WINDOWS_STEM})
#: How the names start of the libraries that may be NVIDIA's without having a row.
LINUX_NVIDIA = ("libcu", "libnv")
NVIDIA = (*LINUX_NVIDIA, "cu", "nv")
#: How the names of the C library's own files start.
GLIBC = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libutil.so", "ld-linux")
_LINUX_NAMES = frozenset(_BY_LINUX_NAME)


def split_library(name: str, windows: bool) -> tuple[str, Version] | None:
    """A shared library's stem and the numbers after it, or None for any other file."""
    if windows:
        base, _, ending = name.lower().rpartition(".")
        stem = base.rstrip("0123456789_.")
        numbers = base[len(stem) :].removeprefix("64").strip("_").replace("_", ".")
        return (stem, versions.parse(numbers)) if ending == "dll" else None
    stem, so, suffix = name.partition(".so")
    if not suffix:
        return (stem, ()) if so else None
    version = versions.parse(suffix[1:])
    return (stem, version) if suffix.count(".") == len(version) > 0 else None


#: The same few names come up again and again: as files, as SONAMEs and as dependencies.
_identified: dict[tuple[str, bool], tuple[Component, Version]] = {}


def identify_library(name: str, windows: bool) -> tuple[Component, Version] | None:
    if not windows and name.partition(".so")[0] not in _BY_LINUX_STEM:
        return None
    known = _identified.get((name, windows))
    if not known and (split := split_library(name, windows)):
        row = (_BY_WINDOWS_STEM if windows else _BY_LINUX_STEM).get(split[0])
        known = _identified.setdefault((name, windows), (row, split[1])) if row else None
    return known


def _abi(numbers: Version, windows: bool) -> int:
    # A DLL has 12 or 120 for the same major. CUPTI's has a year, which matches no major.
    return numbers[0] // 10 if windows and 100 <= numbers[0] < 1000 else numbers[0]


def majors_of(library: Component, numbers: Version, windows: bool) -> range:
    """The CUDA majors that the numbers in a library's name leave open."""
    if not numbers or not (library.package.in_toolkit or library.majors_by_abi):
        return versions.ANY_MAJOR
    abi = _abi(numbers, windows)
    if library.majors_by_abi is not None:
        return library.majors_by_abi.get(abi, versions.ANY_MAJOR)
    return versions.only(abi) if abi in versions.ANY_MAJOR else versions.ANY_MAJOR


def architecture_of(name: str) -> str | None:
    """The "90a" of `libnvshmem_device_sm_90a.bc`."""
    _, marker, architecture = name.removesuffix(".bc").rpartition("_sm")
    return architecture.removeprefix("_") if marker else None


def is_part(library: Component, name: str, windows: bool, abi: Version = ()) -> bool:
    """Whether `name` is a file that `library`, of version `abi`, opens later."""
    if not library.parts or not name.lower().startswith(library.parts, 0 if windows else 3):
        return False
    stem, numbers = split_library(name, windows) or (".", ())
    if "." in stem or not numbers:
        return False
    return not abi or _abi(numbers, windows) == _abi(abi, windows)


def recognise(names: Collection[str], windows: bool) -> list[tuple[Component, str]]:
    """The components among one folder's names, each one's preferred name first."""
    ranked: list[tuple[tuple[int, ...], str, Component]]
    if windows:
        others = [(name, _BY_WINDOWS_NAME.get(name.lower())) for name in names]
        ranked = [((), name, row) for name, row in others if row]
    else:
        ranked = [((), name, _BY_LINUX_NAME[name]) for name in _LINUX_NAMES.intersection(names)]
        names = [name for name in names if name[:5] in _LINUX_PREFIXES]
    for name in names:
        if identified := identify_library(name, windows):
            # Newest ABI first, and within it the short name, which is the loader's own.
            numbers = identified[1]
            rank = (-numbers[0], len(numbers), *[-n for n in numbers[1:]]) if numbers else (1,)
            if numbers and identified[0].package.role == DRIVER and numbers[0] > 100:
                rank = (2, *rank)  # libcuda.so.550.90 may be left from an earlier driver.
            ranked.append((rank, name, identified[0]))
        elif name.endswith(".bc") and (row := _PER_ARCHITECTURE.get(name.rpartition("_sm")[0])):
            ranked.append(((-len(architecture_of(name) or ""),), name, row))
    return [(row, name) for _, name, row in sorted(ranked)]


def is_file_of(row: Component, path: str, windows: bool) -> bool:
    """Whether a RECORD's `path` is the file that `row` stands for."""
    if row.kind == "library" and not row.file:
        known = identify_library(path.rpartition("/")[2], windows)
        return bool(known and known[0] is row)
    return f"/{path.lower()}".endswith("/" + (row.windows if windows else row.linux).lower())


def describe(component: Component, windows: bool) -> str:
    """The file that a search for `component` looks for; empty where it does not ship."""
    name = component.windows if windows else component.linux
    if name and component.kind == "library" and not component.file:
        return f"{name}*.dll" if windows else f"{name}.so*"
    return name
