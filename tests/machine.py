"""A made-up machine in a temporary folder, furnished with real ELF files."""

import functools
import inspect
import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from async_pathfinder import clear_cache
from async_pathfinder._disk import environment
from benchmarks.installs import REPOSITORY

_BUILDS = tempfile.TemporaryDirectory()
_PRELUDE = """
import os, site, sys
sys.path[:] = {path!r}
sys.prefix = sys.base_prefix = {prefix!r}
site.getsitepackages, site.ENABLE_USER_SITE = lambda: {sites!r}, False
import async_pathfinder as ap
from async_pathfinder._disk import environment
from async_pathfinder import sync
environment.SYSTEM_ROOT = {root!r}
from tests.inside import attempt, mapped, settled_threads, show, threads
"""


@functools.cache
def build(soname, needs=(), code="", flags=()):
    """A real shared object. Every one has a function `answer`."""
    output = Path(tempfile.mkdtemp(dir=_BUILDS.name), "library.so")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", output, "-Wl,--no-as-needed"]
    command += ["-Wl,--build-id", *(build(name) for name in needs), *flags]
    command += [f"-Wl,-soname,{soname}"] if soname else []
    source = code if "answer(" in code else f"{code}\nint answer(void) {{ return 42; }}"
    subprocess.run(command, input=source, text=True, check=True)
    return output


def search_path(folders, tag="RPATH"):
    """The linker's flags for a DT_RPATH or a DT_RUNPATH."""
    return [f"-Wl,--{'disable' if tag == 'RPATH' else 'enable'}-new-dtags,-rpath,{folders}"]


def holding(*names):
    """C code that holds library names, as for a later dlopen."""
    return "const char *names[] = {" + ", ".join(f'"{name}"' for name in names) + "};"


@functools.cache
def without_wheels(folder):
    """`folder`, or a view of it without NVIDIA's wheels, so that they cannot answer a test."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    kept = [name for name in names if not name.startswith(("nvidia", "cutensor", "cutlass"))]
    if kept == names:
        return folder
    view = tempfile.mkdtemp(dir=_BUILDS.name)
    for name in kept:
        os.symlink(os.path.join(folder, name), os.path.join(view, name))
    return view


class Machine:
    """The system's fixed places are under `root`. `site` is on sys.path; `prefix` is sys.prefix."""

    def __init__(self, folder, monkeypatch):
        self.root = folder
        self.site = folder / "site"
        self.prefix = folder / "prefix"
        self.sites = []
        self._patch = monkeypatch
        self._python_path = [str(REPOSITORY), *map(without_wheels, filter(None, sys.path))]
        for name in list(os.environ):
            if name.startswith(
                ("CUD", "CONDA", "ASYNC_PATH", "LD_", "NCCL", "NVSHMEM", "NVHPC", "XDG_")
            ):
                monkeypatch.delenv(name)
        tools = folder / "tools"
        tools.mkdir()
        for name in (
            "cc",
            "as",
            "ld",
            "sh",
            "umount",
            "readelf",
            "micromamba",
            "git",
            "head",
            "true",
            "sleep",
        ):
            if path := shutil.which(name):
                (tools / name).symlink_to(path)
        self.set(PATH=tools, ASYNC_PATHFINDER_CACHE_DIR=folder / "cache")
        monkeypatch.setattr(environment, "SYSTEM_ROOT", str(folder))
        monkeypatch.setattr(site, "getsitepackages", lambda: list(map(str, self.sites)))
        monkeypatch.setattr(site, "ENABLE_USER_SITE", False)
        monkeypatch.setattr(sys, "prefix", str(self.prefix))
        monkeypatch.setattr(sys, "base_prefix", str(self.prefix))
        self.search(self.site)

    def search(self, *folders):
        """Make `folders` the entries of sys.path that may hold wheels."""
        self._patch.setattr(sys, "path", [*self._python_path, *map(str, folders)])
        clear_cache()

    def set(self, **variables):
        for name, value in variables.items():
            self._patch.setenv(name, str(value))
        clear_cache()

    def file(self, path, content="", mode=0o644):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return str(path)

    def program(self, path):
        return self.file(path, "#!/bin/sh\n", 0o755)

    def link(self, path, target):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
        return str(path)

    def library(self, path, soname=None, needs=(), code="", flags=()):
        built = build(soname or Path(path).name, tuple(needs), code, tuple(flags))
        return self.file(path, built.read_bytes(), 0o755)

    def versioned(self, path, version, **how):
        """A library as a toolkit has it: `path` links to the file with the whole version."""
        name = Path(path).name
        real = f"{name.partition('.so')[0]}.so.{version}"
        self.library(Path(path).with_name(real), name, **how)
        return self.link(path, real)

    def wheel(self, name, version, *files, site=None, **how):
        """Install a wheel's metadata and files. Gives the path of the first file."""
        site = site or self.site
        paths = [
            self.library(site / file, **how)
            if ".so" in file
            else self.file(site / file, mode=0o755)
            for file in files
        ]
        record = "".join(f"{f},,{os.path.getsize(p)}\n" for f, p in zip(files, paths, strict=True))
        self.file(site / f"{name.replace('-', '_')}-{version}.dist-info/RECORD", record)
        return paths[0]

    def package(self, name, binaries, requires=(), version="1.0", site=None):
        """Install a package that uses CUDA. `binaries` has the arguments of `library` by path."""
        site = site or self.site
        paths = [self.library(site / path, **how) for path, how in binaries.items()]
        top = next(iter(binaries), name.replace("-", "_")).partition("/")[0]
        self.file(site / top / "__init__.py", "raise SystemExit('imported')")
        metadata = site / f"{name.replace('-', '_')}-{version}.dist-info"
        self.file(
            metadata / "RECORD", "".join(f"{f},,\n" for f in [f"{top}/__init__.py", *binaries])
        )
        lines = [f"Name: {name}", *(f"Requires-Dist: {one}" for one in requires)]
        self.file(metadata / "METADATA", "\n".join(lines) + "\n\nRequires-Dist: nvidia-npp-cu11\n")
        return paths[0] if paths else None

    def runtime(self, major, version=None, site=None):
        version = version or f"{major}.4.1"
        name, home = (f"-cu{major}", "cuda_runtime") if major < 13 else ("", f"cu{major}")
        files = f"nvidia/{home}/lib/libcudart.so.{major}", f"nvidia/{home}/include/cuda_runtime.h"
        return self.wheel(f"nvidia-cuda-runtime{name}", version, *files, site=site)

    def toolkit(self, path, version, lib="lib64"):
        """A toolkit with a runtime, its headers and nvcc."""
        major, minor = map(int, version.split("."))
        self.versioned(f"{path}/{lib}/libcudart.so.{major}", f"{version}.99")
        self.file(f"{path}/include/cuda_runtime.h")
        self.file(
            f"{path}/include/cuda_runtime_api.h", f"#define CUDART_VERSION {major}0{minor}0\n"
        )
        self.program(f"{path}/bin/nvcc")
        return self.root / path

    def driver(self, folder, version="580.65.06", **how):
        return self.versioned(f"{folder}/libcuda.so.1", version, **how)

    def loader_cache(self, *folders, layout="new"):
        """Write /etc/ld.so.cache with the real ldconfig."""
        config = self.file("etc/ld.so.conf", "\n".join(str(self.root / f) for f in folders))
        cache = self.root / "etc/ld.so.cache"
        subprocess.run(
            ["/sbin/ldconfig", "-X", "-i", "-c", layout, "-f", config, "-C", cache], check=True
        )
        return cache

    def python(self, code, before=""):
        """The command that runs `code` on this machine, in a fresh process."""
        places = {"path": sys.path, "prefix": str(self.prefix), "root": str(self.root)}
        prelude = _PRELUDE.format(sites=list(map(str, self.sites)), **places)
        return [sys.executable, "-c", before + prelude + textwrap.dedent(code)]

    def run(self, code, *args, before="", **options):
        """What `code` last passed to show(), or what a function returns, in a fresh process.

        A function sees `ap`, `sync`, `os`, `sys` and the helpers of `tests/inside.py`. Loading
        happens only here, never in pytest itself.
        """
        if callable(code):
            code = textwrap.dedent(inspect.getsource(code)) + f"\nshow({code.__name__}(*{args!r}))"
        result = subprocess.run(
            self.python(code, before), capture_output=True, text=True, timeout=120, **options
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout.splitlines()[-1])

    def command(self, *words, **options):
        code = "from async_pathfinder._cli import main; sys.exit(main())"
        options = options or {"capture_output": True, "text": True}
        return subprocess.run([*self.python(code), *map(str, words)], timeout=120, **options)
