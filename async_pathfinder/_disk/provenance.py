"""Which CUDA a file was built for, and its own version, from what lies around it."""

from __future__ import annotations

import os

from .. import _filenames as filenames
from .. import _versions as versions
from .._catalog import COMPONENTS, CORE, CUDART, DRIVER, FIRST_SHARED_MAJOR, RUNTIME, UNLISTED
from .._versions import ANY_MAJOR, narrow, only
from . import probes
from .layouts import child, contents, prefix_around, wheel_site
from .packages import Dist, conda_packages, recorded, runtime_version, wheels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._catalog import Component, Package
    from .._types import Source
    from .._versions import Version
    from . import Facts
    from .layouts import Candidate

_MAJORS_WITH_OWN_HOMES = range(ANY_MAJOR.start, FIRST_SHARED_MAJOR)
#: In a path, a larger number is some other product's version.
_PLAUSIBLE_MAJORS = range(10, 20)
_DEFINES = (("cuda_runtime_api.h", "#define CUDART_VERSION"), ("cuda.h", "#define CUDA_VERSION"))


class Origin:
    """`cuda` is the install's (major, minor), or (). `shipped_in` names the wheel or package."""

    def __init__(
        self,
        majors: range = ANY_MAJOR,
        cuda: Version = (),
        version: str | None = None,
        shipped_in: str | None = None,
    ) -> None:
        self.majors = majors
        self.cuda = cuda
        self.version = version
        self.shipped_in = shipped_in


def origin(facts: Facts, candidate: Candidate, file: probes.File) -> Origin:
    """Evidence counts from the inside out: the file, its package, its install, its path."""
    component, path, source, prefix = candidate
    majors, version = _own_evidence(component, path, file, facts.platform.windows)
    package = _package_around(path) if component.package is UNLISTED else component.package
    around = _from_wheel(facts, package, source, file, majors) or _from_install(
        facts, component, os.path.dirname(path), prefix, file, majors
    )
    version = version or around.version
    if not component.package.has_major:
        return Origin(version=version)
    majors = narrow(majors, around.majors)
    cuda = around.cuda if around.cuda and around.cuda[0] in majors else ()
    if component.package.role == CORE and component.majors_by_abi is None:
        own = versions.parse(version)[:2]
        cuda = own if len(own) == 2 and own[0] in majors else cuda
    if component.package.role == CORE and cuda:
        version = version or versions.dotted(cuda)
    return Origin(only(cuda[0]) if cuda else majors, cuda, version, around.shipped_in)


def _package_around(path: str) -> Package:
    """The package whose wheel has its home at `path`."""
    path = path.replace(os.sep, "/")
    packages = (row.package for row in COMPONENTS.values())
    return next((one for one in packages if any(f"/{h}/" in path for h in one.homes)), UNLISTED)


def _own_evidence(
    component: Component, path: str, file: probes.File, windows: bool
) -> tuple[range, str | None]:
    if not file.linkage:
        return ANY_MAJOR, None
    majors = ANY_MAJOR
    real_name = file.real.rpartition(os.sep)[2]
    own_names = file.linkage.soname or "", path.rpartition(os.sep)[2], real_name
    for name in dict.fromkeys(own_names + file.linkage.needed):
        if known := filenames.identify_library(name, windows):
            majors = narrow(majors, filenames.majors_of(*known, windows))
            if len(majors) == 1:
                break
    if real_name == file.linkage.soname:
        return majors, None
    suffix = real_name.partition(".so.")[2]
    numbers, role = versions.parse(suffix), component.package.role
    # Some numbers are only an ABI: NVVM's 4.0.0, and the driver's 1.1 under WSL and on Jetson.
    is_abi = (role == CORE and component.majors_by_abi is not None) or (
        role == DRIVER and numbers < (100,)
    )
    return majors, suffix if len(numbers) > 1 and not is_abi else None


def _from_wheel(
    facts: Facts, package: Package, source: Source, file: probes.File, majors: range
) -> Origin | None:
    bare = None
    for path in _spellings(facts, source, file):
        if place := facts.get(wheel_site, path.rpartition(os.sep)[0]):
            site, folder_major = place
            hint = _MAJORS_WITH_OWN_HOMES if package.in_toolkit else ANY_MAJOR
            possible = narrow(majors, only(folder_major) if folder_major else hint)
            installed = facts.derive(wheels, site)
            dists = [
                dist
                for name in package.wheels
                for dist in installed.get(name, ())
                if (
                    dist.major in possible if dist.major else folder_major or not package.in_toolkit
                )
            ]
            if dist := _owner(facts, dists, site, path, file.size):
                its = only(dist.major) if dist.major else possible
                cuda = facts.derive(runtime_version, site, its)
                return Origin(its, cuda, dist.version, f"the {dist.name} wheel")
            if not bare and (source == "wheel" or folder_major):
                bare = Origin(possible, facts.derive(runtime_version, site, possible))
    return bare


def _spellings(facts: Facts, source: Source, file: probes.File) -> Iterator[str]:
    """A wheel may be linked in, file by file or as a folder, from where its metadata is."""
    yield file.path
    if file.real != file.path:
        yield file.real
    elif source == "wheel":
        folder, name = os.path.split(file.path)
        yield child(facts.get(probes.real_path, folder), name)


def _owner(facts: Facts, dists: list[Dist], site: str, path: str, size: int) -> Dist | None:
    """Wheels of two majors overwrite each other's files. The size in a RECORD tells whose won."""
    if len(dists) > 1 and len({dist.major for dist in dists}) > 1:
        entry = path[len(site) + 1 :].replace(os.sep, "/")
        for dist in dists:
            if facts.get(recorded, dist.path).get(entry, ("", ""))[1] == str(size):
                return dist
        return None
    return dists[0] if dists else None


def _from_install(
    facts: Facts,
    component: Component,
    folder: str,
    prefix: str | None,
    file: probes.File,
    majors: range,
) -> Origin:
    if component.package.role == DRIVER:
        return Origin()
    real_folder = os.path.dirname(file.real)
    if prefix is None or file.real != file.path:
        # A link belongs to the install that it leads to, if that one tells anything.
        linked = _from_prefix(facts, component, prefix_around(real_folder), real_folder, majors)
        if linked.majors != ANY_MAJOR or linked.version or file.real == file.path:
            return linked
    return _from_prefix(facts, component, prefix or prefix_around(folder), folder, majors)


def _from_prefix(
    facts: Facts, component: Component, prefix: str, folder: str, majors: range
) -> Origin:
    package = component.package
    if installed := facts.derive(conda_packages, prefix):
        name = next((name for name in package.conda if name in installed), None)
        # `cuda-version` is only a pin, which some channels let drift from what is installed.
        own = [name] if name and package.role == CORE else []
        witnesses = (
            installed.get(one) for one in (*own, *RUNTIME.conda, "cudatoolkit", "cuda-version")
        )
        cuda = versions.parse(next(filter(None, witnesses), None))[:2]
        if name or cuda:
            label = f"conda's {name} package" if name else None
            hint = only(cuda[0]) if cuda else ANY_MAJOR
            return Origin(hint, cuda if len(cuda) == 2 else (), installed.get(name or ""), label)
    if not package.has_major:
        return Origin()
    below = folder.removeprefix(prefix).split(os.sep) if folder.startswith((prefix, "/lib")) else []
    if os.path.dirname(os.path.dirname(prefix)).endswith("comm_libs"):
        below.append(prefix.split(os.sep)[-2])
    if marked := _version_in(below):
        return Origin(only(marked[0]))
    # In /usr, a product is packaged apart from the toolkit, and may be for any major.
    if not package.in_toolkit and prefix.endswith(("/usr", "/usr/local")):
        return Origin()
    toolkit = facts.derive(_toolkit_origin, prefix)
    if component.kind == "library" and len(toolkit.majors) > 1:
        # With two majors in one folder, the headers speak for one of them only.
        return Origin(
            toolkit.majors, toolkit.cuda if len(narrow(majors, toolkit.majors)) == 1 else ()
        )
    return toolkit


def _toolkit_origin(facts: Facts, prefix: str) -> Origin:
    windows = facts.platform.windows
    install = contents(facts, True, "prefix", prefix, "toolkit", prefix)
    named = [
        (row, known[1], majors.start)
        for row, path, _, _ in install.candidates
        if (known := filenames.identify_library(os.path.basename(path), windows))
        and len(majors := filenames.majors_of(*known, windows)) == 1
    ]
    runtimes = [entry for entry in named if entry[0] is CUDART]
    present = {major for _, _, major in runtimes or named}
    cuda = (
        _from_headers(facts, install.folders)
        or _from_version_file(facts, prefix)
        or max((numbers[:2] for _, numbers, _ in runtimes if len(numbers) > 2), default=())
    )
    # A bare number in the name of, say, TensorRT's folder is that product's own.
    name = os.path.basename(prefix)
    if "cuda" in name or any(row.package.in_toolkit for row, *_ in install.candidates):
        cuda = cuda or _version_in([name])
    if present and cuda and cuda[0] not in present:
        cuda = ()
    present = present or set(cuda[:1])
    majors = range(min(present), max(present) + 1) if present else ANY_MAJOR
    return Origin(majors, cuda if len(cuda) == 2 else ())


def _from_headers(facts: Facts, folders: dict[str, probes.Listing]) -> Version:
    for folder, listing in folders.items():
        for name, define in _DEFINES:
            if name in listing.names:
                words = facts.text(child(folder, name), 32768).partition(define)[2].split(None, 1)
                if number := versions.parse(words[0] if words else None):
                    return number[0] // 1000, number[0] % 1000 // 10
    return ()


def _from_version_file(facts: Facts, prefix: str) -> Version:
    if "version.json" not in facts.listing(prefix).names:
        return ()
    import json

    try:
        content = json.loads(
            facts.get(probes.read_start, child(prefix, "version.json"), 1 << 20)[0]
        )
        return versions.parse(str((content.get("cuda") or content["cuda_cudart"])["version"]))[:2]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()


def _version_in(names: list[str]) -> Version:
    """The CUDA version in a name like 12.4, v12.4, cuda-12, nvshmem_12 or x_cuda12-archive."""
    for name in names:
        text = name.rpartition("cuda")[2].removeprefix("nvshmem").lstrip("-_v")
        version = versions.parse(text.removesuffix("-archive"))[:2]
        if version and version[0] in _PLAUSIBLE_MAJORS:
            return version
    return ()
