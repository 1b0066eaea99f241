"""Run by Windows CPython, from test_emulated.py. WHEELS_12 and WHEELS_13 hold real wheels."""

import ast
import os
import shutil
import subprocess
import sys
import textwrap
import winreg
from pathlib import Path

import pytest

import async_pathfinder as ap
from async_pathfinder import sync
from benchmarks.programs import PEER_FIND_ALL

WHEELS = {major: Path(os.environ[f"WHEELS_{major}"]) for major in (12, 13)}
RUNTIME = next(WHEELS[13].rglob("cudart64_13.dll"))
COMPILE = (
    "from benchmarks.kernel import compile_kernel\nptx = compile_kernel(sync.load('nvrtc').cdll)\n"
)


@pytest.fixture(autouse=True)
def fresh_cache():
    ap.clear_cache()


def run(code, *sites, **variables):
    """What `code` prints, as a value, from a fresh process with `sites` as its site folders."""
    folders = list(map(str, sites))
    prelude = f"import site, sys\nsys.path += {folders}\nsite.getsitepackages = lambda: {folders}\n"
    prelude += "import async_pathfinder as ap\nfrom async_pathfinder import sync\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return ast.literal_eval(result.stdout.splitlines()[-1])


def dll(path):
    """A real DLL, under any name."""
    os.makedirs(f"\\\\?\\{path.parent}", exist_ok=True)
    shutil.copyfile(RUNTIME, f"\\\\?\\{path}")
    return str(path)


@pytest.mark.parametrize("major", WHEELS)
async def test_our_answers_are_the_peers(major, monkeypatch):
    theirs = run(
        PEER_FIND_ALL.body + "print({key: path for key, path in answers.items() if path})",
        WHEELS[major],
    )
    monkeypatch.syspath_prepend(WHEELS[major])
    report = await ap.find_all()
    assert len(theirs) >= 8
    assert {key: Path(report.get(key[1], key[0]).path) for key in theirs} == {
        k: Path(p) for k, p in theirs.items()
    }
    assert (report.cuda, report.problems) == (major, ())


@pytest.mark.parametrize("major", WHEELS)
def test_load_and_compile(major):
    code = "import asyncio\nreport = asyncio.run(ap.load_all())\n" + COMPILE
    assert run(
        code + "print((len(report.loaded), report.failed, b'.entry answer' in ptx))", WHEELS[major]
    ) == (3, (), True)


def test_the_peers_copy_is_ours():
    code = """
        import cuda.pathfinder as peer
        theirs = peer.load_nvidia_dynamic_lib("nvrtc")
        from async_pathfinder import compat
        ours = compat.load_nvidia_dynamic_lib("nvrtc")
        print((ours._handle_uint == theirs._handle_uint, ours.was_already_loaded_from_elsewhere))
    """
    assert run(code, WHEELS[12]) == (True, True)


def test_cudnn_parts_come_from_the_chosen_install(tmp_path):
    for folder in ("site/nvidia/cudnn/bin", "other"):
        for name in ("cudnn64_9.dll", "cudnn_ops64_9.dll"):
            dll(tmp_path / folder / name)
    code = """
        import ctypes, _winapi
        sync.load("cudnn")
        print(repr(_winapi.GetModuleFileName(ctypes.CDLL("cudnn_ops64_9.dll", winmode=0)._handle)))
    """
    bound = run(code, tmp_path / "site", PATH=f"{tmp_path / 'other'};{os.environ['PATH']}")
    assert Path(bound) == tmp_path / "site/nvidia/cudnn/bin/cudnn_ops64_9.dll"


def test_a_failure_gives_windows_own_words(tmp_path):
    path = Path(dll(tmp_path / "nvidia/cu13/bin/cudart64_13.dll"))
    path.write_bytes(
        path.read_bytes().replace(b"KERNEL32.dll", b"ABSENT32.dll").replace(b"api-ms-", b"absent-")
    )
    message = run("print(repr(str(sync.load_all().failed[0].error)))", tmp_path)
    assert (str(path) in message, "[WinError 126]" in message) == (True, True)


def test_a_path_over_260_characters(tmp_path):
    toolkit = tmp_path.joinpath(*["long" * 20] * 4)
    path = dll(toolkit / "bin/cudart64_13.dll")
    assert run("print(repr(sync.load('cudart').path))", CUDA_PATH=str(toolkit)) == path


def test_nsight_from_the_registry(tmp_path):
    program = tmp_path / "target-windows-x64/nsys.exe"
    program.parent.mkdir()
    program.touch()
    name = r"SOFTWARE\NVIDIA Corporation\Installed Products\Nsight\Systems"
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
        winreg.SetValueEx(key, "CurrentVersion", 0, winreg.REG_SZ, "2026.1")
        winreg.SetValue(key, "2026.1", winreg.REG_SZ, f"{tmp_path}\\")
        try:
            assert sync.find("nsys", "binary").path == str(program)
        finally:
            winreg.DeleteKey(key, "2026.1")


def test_the_commands_and_a_manifest(tmp_path, monkeypatch, capsys):
    from async_pathfinder._cli import main

    monkeypatch.syspath_prepend(WHEELS[13])
    assert [main(["doctor"]), main(["freeze", "-o", str(tmp_path / "m.json")])] == [0, 0]
    code = COMPILE + "print(repr(sync.find('nvrtc').source))"
    assert run(code, ASYNC_PATHFINDER_MANIFEST=str(tmp_path / "m.json")) == "manifest"
    assert "No conflicts" in capsys.readouterr().out


def test_a_toolkit_without_privileges_serves_a_child(tmp_path):
    code = """
        import os, subprocess
        with sync.warm_start():
            env = sync.environ()
        home, given = env["CUDA_HOME"], sync.cuda_home(os.environ["GIVEN"])
        child = "import ctypes; ctypes.WinDLL('nvrtc64_130_0.dll', winmode=0)"
        status = subprocess.call([sys.executable, "-c", child], env=env)
        names = "include/cuda_runtime.h", "lib/x64/cudart.lib", "bin/cudart64_13.dll"
        there = all(os.path.isfile(f"{top}/{name}") for top in (home, given) for name in names)
        os.environ.update(env)
        print((status, there, sync.environ() == env, sync.cuda_home(given) == given))
    """
    folders = {"ASYNC_PATHFINDER_CACHE_DIR": str(tmp_path), "GIVEN": str(tmp_path / "given")}
    assert run(code, WHEELS[13], **folders) == (0, True, True, True)


def test_run_passes_the_exit_status_on(tmp_path):
    command = [sys.executable, "-m", "async_pathfinder", "run", "--"]
    path = f"{os.environ['PYTHONPATH']};{WHEELS[13]}"
    env = os.environ | {"PYTHONPATH": path, "ASYNC_PATHFINDER_CACHE_DIR": str(tmp_path)}
    assert subprocess.call([*command, sys.executable, "-c", "exit(7)"], env=env) == 7
    assert subprocess.call([*command, "no-such-program"], env=env) == 127


def test_a_package_is_served_from_its_imports_and_dll_names_are_names(tmp_path):
    # A real extension module, with one import renamed.
    module = Path(sys.base_prefix, "DLLs", "_queue.pyd").read_bytes()
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine/_C.pyd").write_bytes(
        module.replace(b"VCRUNTIME140.dll", b"cudart64_12.dll\0")
    )
    code = """
        (loaded,) = sync.load_for("engine").loaded
        print((loaded.path, sync.find("CUDART64_13.DLL").path, sync.doctor("engine").conflicts))
    """
    twelve = str(next(WHEELS[12].rglob("cudart64_12.dll")))
    assert run(code, tmp_path, WHEELS[13], WHEELS[12]) == (twelve, str(RUNTIME), ())
