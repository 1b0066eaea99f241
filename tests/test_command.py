import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from async_pathfinder._catalog import COMPONENTS


def test_list_is_an_aligned_table(machine):
    runtime = machine.runtime(12)
    result = machine.command()
    header, library, headers, count = result.stdout.splitlines()
    assert header.split() == ["name", "kind", "version", "source", "path"]
    assert library.split() == ["cudart", "library", "12.4.1", "wheel", runtime]
    assert header.index("path") == library.index("/") == headers.index("/")
    assert (count, result.returncode) == (f"CUDA 12: 2 found, {len(COMPONENTS) - 2} absent", 0)
    assert json.loads(machine.command("--json").stdout)["found"][0]["path"] == runtime


def test_a_machine_without_cuda(machine):
    result = machine.command("list")
    assert (result.returncode, "No CUDA" in result.stdout, "pip install" in result.stdout) == (
        1,
        True,
        True,
    )


def test_find_prints_the_bare_path(machine):
    toolkit = machine.toolkit("usr/local/cuda", "12.4")
    assert machine.command("find", "NVCC").stdout == f"{toolkit}/bin/nvcc\n"
    assert (
        machine.command("find", "cudart", "--kind", "header", "--cuda", 12).stdout
        == f"{toolkit}/include\n"
    )
    assert json.loads(machine.command("--json", "find", "cudart").stdout)["version"] == "12.4.99"


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["find", "nccl"], 1, "pip install"),
        (["explain", "nccl"], 1, "candidates: none"),
        (["list", "nccl"], 1, "no libnccl.so* was found"),
        (["warm", "nccl"], 1, "pip install"),
        (["find", "cublass"], 2, "cublas"),
        (["find", "cudart", "--cuda", "new"], 2, "specifier"),
        (["find", "cudart", "--timeout", "-1"], 2, "timeout"),
        (["find", "cudart", "--kind", "dll"], 2, "library"),
        (["freeze", "-o", "/no/such/folder/file"], 1, "No such file"),
        (["frobnicate"], 2, "usage"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(machine, words, status, text):
    machine.runtime(12)
    result = machine.command(*words)
    assert (result.returncode, text in result.stdout + result.stderr) == (status, True)
    assert "Traceback" not in result.stderr


def read_terminal(descriptor):
    """A terminal holds only a few pages, and ends with an error."""
    data = b""
    with suppress(OSError), open(descriptor, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            data += piece
    return data.decode()


@pytest.mark.parametrize(
    "words", ["list", "find cudart", "find nccl", "explain cudart", "doctor", "warm", "list --json"]
)
def test_control_characters_never_reach_the_terminal(machine, words):
    odd = machine.root / "\x1b[31m\x07\x9b\udcff"
    runtime = machine.runtime(12, site=odd)
    machine.file(odd / "nvidia/nccl/lib/libnccl.so.2")
    machine.library(odd / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", needs=["libabsent.so.1"])
    machine.search(odd)
    reader, terminal = pty.openpty()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_terminal, reader)
        machine.command(*words.split(), stdout=terminal, stderr=terminal)
        os.close(terminal)
    shown = reading.result()
    assert "[31m" in shown
    assert shown.replace("\r\n", "").isprintable()
    assert (
        machine.command("find", "cudart", capture_output=True).stdout
        == os.fsencode(runtime) + b"\n"
    )


def test_warm_shows_progress_and_leaves_profiles(machine):
    machine.runtime(12)
    machine.library("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    result = machine.command("warm")
    first, second, total = result.stdout.splitlines()
    assert (first[:5], second[:5], second[-2:], total[:18]) == (
        "[1/2]",
        "[2/2]",
        "ms",
        "2 loaded, 0 failed",
    )
    assert (result.returncode, os.listdir(machine.root / "cache")) == (0, ["page-profiles"])
    assert list(json.loads(machine.command("warm", "nvrtc", "--json").stdout)["seconds"]) == [
        "nvrtc"
    ]


def test_a_full_disk_is_no_traceback(machine):
    with open("/dev/full", "w") as full:
        result = machine.command("list", stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n"), "No space" in result.stderr) == (
        1,
        1,
        True,
    )
