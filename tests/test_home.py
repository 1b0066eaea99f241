"""`cuda_home`, `environ` and their commands, on made-up installs. `test_builds.py` compiles."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import async_pathfinder as ap
from async_pathfinder import sync
from benchmarks.installs import require

from .conftest import needing_tools
from .machine import search_path

ODD = 'it\'s a "$HOME" `x` \\ \u2019; #'


def links(folder):
    return {
        str(p.relative_to(folder)): os.readlink(p)
        for p in Path(folder).rglob("*")
        if p.is_symlink()
    }


async def test_the_tree_has_the_usual_layout(machine):
    runtime = machine.runtime(12)
    files = [
        f"nvidia/cudnn/{f}"
        for f in ("lib/libcudnn.so.9", "lib/libcudnn_ops.so.9", "include/cudnn.h")
    ]
    machine.wheel("nvidia-cudnn-cu12", "9.1", *files)
    machine.library("site/nvidia/cu13/lib/libnvrtc.so.13")
    driver = machine.driver("usr/lib64", "550.90.07")
    home = await ap.cuda_home()
    assert sorted(links(home)) == [
        *("include/cuda_runtime.h", "include/cudnn.h", "lib/libcudart.so", "lib/libcudart.so.12"),
        *("lib/libcudnn.so", "lib/libcudnn.so.9", "lib/libcudnn_ops.so", "lib/libcudnn_ops.so.9"),
        *("lib/stubs/libcuda.so", "lib64"),
    ]
    assert os.path.samefile(f"{home}/lib64/libcudart.so", runtime)
    assert os.path.samefile(f"{home}/lib64/stubs/libcuda.so", driver)
    result = machine.command("home")
    assert result.stdout == f"{home}\n"
    assert "it has no compiler" in result.stderr


def test_nothing_else_of_a_shared_folder_is_linked(machine):
    machine.toolkit("usr", "12.4")
    for name in ("lib64/libcurl.so.4", "lib64/libz.so.1"):
        machine.library(f"usr/{name}")
    for name in ("include/stdio.h", "include/curses.h", "bin/python3"):
        machine.file(f"usr/{name}")
    stub = machine.file("usr/lib64/stubs/libcuda.so")
    env = sync.environ()
    made = links(env["CUDA_HOME"])
    assert {os.path.basename(path).partition(".")[0] for path in made} == {
        *("libcudart", "libcuda", "cuda_runtime", "cuda_runtime_api", "nvcc", "lib64")
    }
    assert made["lib/stubs/libcuda.so"] == stub
    assert env["LD_LIBRARY_PATH"] == f"{env['CUDA_HOME']}/lib"


def test_one_complete_toolkit_is_the_home(machine):
    toolkit = machine.toolkit("usr/local/cuda", "12.4")
    assert sync.cuda_home() == str(toolkit)
    assert sync.environ()["LD_LIBRARY_PATH"] == f"{toolkit}/lib64"
    assert not (machine.root / "cache").exists()
    machine.library("usr/lib64/libnccl.so.2")
    assert "lib/libnccl.so" in links(sync.cuda_home())


def test_it_is_rebuilt_after_an_upgrade_and_mended_after_a_cleaner(machine):
    machine.runtime(12, "12.4.1")
    old = sync.cuda_home()
    os.unlink(f"{old}/lib/libcudart.so")
    assert "lib/libcudart.so" in links(sync.cuda_home())
    shutil.rmtree(next(machine.site.glob("*.dist-info")))
    machine.runtime(12, "12.9.1")
    assert sync.cuda_home() != old


@pytest.mark.parametrize("folder", [None, "given"])
def test_many_processes_ask_at_once(machine, folder):
    machine.runtime(12)
    for number in range(100):
        machine.file(f"site/nvidia/cuda_runtime/include/{number}.h")
    place = folder and str(machine.root / folder)
    code = f"home = sync.cuda_home({place!r}, timeout=100)\n"
    code += "print(home, len(os.listdir(home + '/include')))"
    processes = [subprocess.Popen(machine.python(code), stdout=subprocess.PIPE) for _ in range(64)]
    (output,) = {process.communicate()[0].decode() for process in processes}
    assert output == f"{sync.cuda_home(place)} 101\n"
    assert folder or len(os.listdir(machine.root / "cache/toolkits")) == 1


def test_a_given_folder_is_updated_and_never_loses_what_is_not_ours(machine):
    machine.runtime(12)
    machine.runtime(13)
    folder = machine.root / "toolkit"
    assert sync.cuda_home(folder, cuda=12) == str(folder)
    machine.set(CUDA_HOME=folder)
    sync.cuda_home(folder, cuda=13)
    assert sorted(os.listdir(folder / "lib")) == ["libcudart.so", "libcudart.so.13"]
    os.unlink(folder / "lib/libcudart.so")
    for name in ("lib/libcudart.so", "notes.txt"):
        mine, before = machine.file(folder / name, "mine"), links(folder)
        with pytest.raises(ap.ToolkitError, match=f"holds {name}"):
            sync.cuda_home(folder, cuda=12)
        assert (Path(mine).read_text(), links(folder)) == ("mine", before)
        os.unlink(mine)
    with pytest.raises(ap.ToolkitError, match="cannot make the toolkit"):
        sync.cuda_home(machine.file("a file"))


def test_compiler_pieces_come_from_one_release_or_are_refused(machine):
    machine.runtime(13, "13.2.51")
    machine.wheel("nvidia-cuda-nvcc", "13.5.79", "nvidia/cu13/bin/nvcc")
    with pytest.raises(ap.ToolkitError, match=r'pip install "nvidia-cuda-nvcc==13\.2\.\*"'):
        sync.cuda_home()
    toolkit = machine.toolkit("usr/local/cuda", "13.0")
    made = links(sync.cuda_home())
    assert made["bin/nvcc"] == f"{toolkit}/bin/nvcc"
    assert made["include/cuda_runtime.h"] == f"{toolkit}/include/cuda_runtime.h"
    assert made["lib/libcudart.so"] == sync.find("cudart").path


def test_no_cuda_and_a_target(machine):
    with pytest.raises(ap.NotFoundError, match="pip install"):
        sync.cuda_home()
    machine.runtime(13)
    twelve = machine.runtime(12)
    binary = machine.library("engine.so", needs=["libcudart.so.12"])
    assert links(sync.cuda_home(target=binary))["lib/libcudart.so"] == twelve


def test_own_entries_are_kept_and_a_second_application_changes_nothing(machine):
    machine.library("site/nvidia/nccl/lib/libnccl.so.2")
    toolkit = machine.toolkit("mine", "12.4")
    machine.file("mine/nvvm/libdevice/libdevice.10.bc")
    machine.driver("usr/lib64-nvidia")
    machine.set(CUDA_HOME=toolkit, LD_LIBRARY_PATH="/a::/b", XLA_FLAGS="--x=1")
    before, env = dict(os.environ), sync.environ()
    home = env["CUDA_HOME"]
    assert dict(os.environ) == before
    assert env["LD_LIBRARY_PATH"] == f"{home}/lib:/a::/b:{machine.root}/usr/lib64-nvidia"
    assert env["PATH"] == f"{home}/bin:{before['PATH']}"
    assert env["XLA_FLAGS"] == f"--x=1 --xla_gpu_cuda_data_dir={home}"
    assert (env["CUDACXX"], env["CUDAToolkit_ROOT"]) == (f"{home}/bin/nvcc", home)
    machine.set(**env)
    assert sync.environ() == env


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_odd_paths_stay_text_in_a_shell(machine, shell):
    with needing_tools():
        program, printenv = require(shell), require("printenv")
    machine.runtime(12)
    machine.set(ASYNC_PATHFINDER_CACHE_DIR=machine.root / ODD, LD_LIBRARY_PATH="/a\nb")
    script = machine.command("env", "--shell", shell).stdout + f"{printenv} LD_LIBRARY_PATH"
    wanted = json.loads(machine.command("env", "--json").stdout)["LD_LIBRARY_PATH"]
    assert ODD in wanted
    assert subprocess.check_output([program, "-c", script], text=True) == f"{wanted}\n"


def test_powershell_doubles_every_kind_of_quote(machine):
    machine.runtime(12)
    machine.set(ASYNC_PATHFINDER_CACHE_DIR=machine.root / ODD)
    script = machine.command("env", "--shell", "PowerShell").stdout
    assert script.count(
        f"$env:CUDA_HOME = '{machine.root}/it''s a \"$HOME\" `x` \\ \u2019\u2019; #"
    )


def test_run_becomes_the_command(machine):
    machine.runtime(12)
    result = machine.command(
        "run", "--", "sh", "-c", 'echo "$CUDA_HOME" "$@"; exit 7', "-", "--json", "--"
    )
    assert (result.returncode, result.stdout) == (7, f"{sync.cuda_home()} --json --\n")
    assert machine.command("run", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    absent = machine.command("run", "--", "no-such-program")
    assert (absent.returncode, absent.stderr) == (
        127,
        "async-pathfinder: no-such-program: command not found\n",
    )
    assert machine.command("run", "--", machine.file("plain")).returncode == 126
    assert machine.command("run").returncode == 2


def test_run_takes_a_script_without_a_first_line(machine):
    machine.runtime(12)
    script = machine.file("build it", 'echo "$1"; exit 3', mode=0o755)
    result = machine.command("run", "--", script, "$(a word)")
    assert (result.returncode, result.stdout) == (3, "$(a word)\n")


def test_a_librarys_headers_beat_another_releases_in_the_toolkit(machine):
    machine.toolkit("usr/local/cuda", "12.8")
    machine.file("usr/local/cuda/include/cudnn.h")
    files = "nvidia/cudnn/include/cudnn.h", "nvidia/cudnn/lib/libcudnn.so.9"
    header = machine.wheel("nvidia-cudnn-cu12", "9.1", *files)
    assert links(sync.cuda_home())["include/cudnn.h"] == header


def test_a_child_gets_our_major_and_what_only_a_librarys_own_folder_has(machine):
    machine.file("prefix/conda-meta/history")
    machine.library("prefix/lib/libhelper.so.1")
    needs = ["libhelper.so.1"]
    machine.library("prefix/lib/libcudnn.so.9", needs=needs, flags=search_path("$ORIGIN"))
    machine.runtime(13)
    machine.runtime(12)
    env = sync.environ(cuda=12)
    code = "import ctypes; show(ctypes.CDLL('libcudnn.so.9').answer(), sync.find_all().cuda)"
    assert machine.run(code, env=env) == [42, 12]
    machine.set(**env)
    assert sync.environ() == env


def test_another_answer_leaves_nothing_of_the_first(machine):
    for version in ("12.4", "13.0"):
        machine.toolkit(f"usr/local/cuda-{version}", version)
        machine.file(f"usr/local/cuda-{version}/nvvm/libdevice/libdevice.10.bc")
    wanted = sync.environ(cuda=13)
    machine.set(**sync.environ(cuda=12))
    assert sync.environ(cuda=13) == wanted


def test_a_prefix_with_other_software_is_not_the_home(machine):
    machine.set(CUDA_HOME=machine.toolkit("view", "12.4"))
    machine.library("view/lib64/libstdc++.so.6")
    machine.file("view/include/zlib.h")
    assert {"lib/libstdc++.so.6", "include/zlib.h"}.isdisjoint(made := links(sync.cuda_home()))
    assert "lib/libcudart.so" in made


def test_a_tree_that_the_search_itself_finds_is_not_linked_to_itself(machine):
    toolkit, folder = machine.toolkit("opt/cuda", "12.4"), machine.root / "tree"
    sync.cuda_home(folder)
    machine.link("usr/local/cuda", folder)
    sync.cuda_home(folder)
    assert os.path.samefile(folder / "lib/libcudart.so", toolkit / "lib64/libcudart.so.12")


def test_plugins_stay_beside_their_library(machine):
    machine.runtime(12)
    files = "libnvimgcodec.so.0", "extensions/libnvbmp_ext.so.0", "include/nvimgcodec.h"
    machine.wheel("nvidia-nvimgcodec-cu12", "0.9", *(f"nvidia/nvimgcodec/{f}" for f in files))
    assert os.path.isfile(f"{sync.cuda_home()}/lib/{files[1]}")


def test_without_a_driver_wheels_borrow_a_stub_or_say_that_there_is_none(machine):
    machine.runtime(13)
    machine.wheel("nvidia-cuda-nvcc", "13.4.1", "nvidia/cu13/bin/nvcc")
    assert "-lcuda will not link" in machine.command("home").stderr
    stub = machine.file(machine.toolkit("usr/local/cuda", "13.0") / "lib64/stubs/libcuda.so")
    result = machine.command("home")
    assert "-lcuda" not in result.stderr
    assert os.path.samefile(f"{result.stdout.strip()}/lib/stubs/libcuda.so", stub)
