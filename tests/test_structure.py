import ast
import graphlib
import subprocess
import sys
import tarfile
import zipfile
from importlib.util import resolve_name

import pytest

from benchmarks.installs import REPOSITORY

#: Lowest first. A module imports only from its own layer and those before it.
LAYERS = [
    "_types _hints _record _errors _flaws _platforms _versions",
    "_catalog _filenames _file_rows _model _request",
    "_formats",
    "_threads _jobs _waiting _run _tasks",
    "_disk",
    "_choose",
    "_cache",
    "_session",
    "_serve _fetch",
    "_start",
    "_load",
    "_find",
    "_doctor _toolkit _async_files _takeover",
    "sync _verbs compat __init__",
    "_cli __main__",
]
PACKAGE = REPOSITORY / "async_pathfinder"


def imports():
    """Each module, and those of ours that it imports anywhere: late and for typing too."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                here = f"top.{name}".rpartition(".")[0]
                base = resolve_name("." * node.level + (node.module or ""), here)[4:]
                for alias in node.names:
                    inner = f"{base}.{alias.name}"
                    spellings = inner, f"{inner}.__init__", base, f"{base}.__init__"
                    graph[name].add(
                        next(s.lstrip(".") for s in spellings if s.lstrip(".") in paths)
                    )
    return graph


def test_imports_point_one_way():
    rank = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    graph = imports()
    upward = [
        (module, target)
        for module, targets in graph.items()
        for target in targets
        if rank[target.split(".")[0]] > rank[module.split(".")[0]]
    ]
    assert upward == []
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_only_the_documented_modules_are_public():
    assert {path.stem for path in PACKAGE.glob("[!_]*.py")} == {"sync", "compat"}
    assert list(PACKAGE.glob("[!_]*/")) in ([], [PACKAGE / "py.typed"])


@pytest.mark.packaging
def test_frozen_with_pyinstaller(tmp_path, real):
    script = tmp_path / "app.py"
    script.write_text("import async_pathfinder as ap\nprint(ap.sync.load('nvrtc').path)\n")
    freeze = [sys.executable, "-m", "PyInstaller", "--paths", REPOSITORY, "--log-level=ERROR"]
    heavy = [f"--exclude-module={name}" for name in ("anyio", "aiofiles", "cuda", "packaging")]
    subprocess.run([*freeze, *heavy, script], cwd=tmp_path, check=True)
    toolkit = real("small-cu13") / "nvidia/cu13"
    output = subprocess.check_output([tmp_path / "dist/app/app"], env={"CUDA_HOME": str(toolkit)})
    assert output.decode() == f"{toolkit}/lib/libnvrtc.so.13\n"


@pytest.mark.packaging
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_command_runs_when_installed_elsewhere(way, tmp_path, real):
    def run(*command):
        env = (
            None
            if "pip" in command or "build" in command
            else {"PYTHONPATH": str(real("small-cu13"))}
        )
        return subprocess.check_output(command, cwd=tmp_path, text=True, env=env)

    if way == "wheel":
        run(sys.executable, "-m", "build", REPOSITORY, "-o", tmp_path)
        source = next(tmp_path.glob("*.whl"))
        assert {"py.typed", "LICENSE"} <= {
            n.split("/")[-1] for n in zipfile.ZipFile(source).namelist()
        }
        with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
            assert any(name.endswith("tests/conftest.py") for name in sdist.getnames())
    elif (REPOSITORY / ".git").exists():
        source = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "-q", source)
    assert run(tmp_path / "venv/bin/async-pathfinder", "find", "nvrtc").endswith("libnvrtc.so.13\n")
