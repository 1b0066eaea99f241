"""Each example as a real process; servers listen on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

from benchmarks.installs import REPOSITORY

from .machine import build

_CLIENT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def env(real, tmp_path):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    sites = f"{REPOSITORY}:{real('compiler')}"
    return {"PATH": path, "PYTHONPATH": sites, "ASYNC_PATHFINDER_CACHE_DIR": str(tmp_path)}


@contextlib.contextmanager
def server(env, *words):
    """Gives a function that GETs a path from the server, waiting until it answers with `status`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, "-m", *(word.format(port) for word in words)], env=env
    )

    def get(path, status=200):
        for _ in range(1200):
            assert process.poll() is None
            try:
                response = _CLIENT.open(f"http://127.0.0.1:{port}{path}", timeout=30)
            except urllib.error.HTTPError as error:
                response = error
            except urllib.error.URLError:
                response = None
            if response and response.status == status:
                return json.load(response)
            time.sleep(0.05)
        raise AssertionError(f"{path} never gave {status}")

    try:
        yield get
    finally:
        process.terminate()
        process.wait()


def test_fastapi_is_not_ready_for_a_package_that_cannot_be_served(env):
    env["PACKAGE"] = str(build("engine.so", ("libcublasLt.so.11",)))
    with server(env, "uvicorn", "examples.fastapi_app:app", "--port={}") as get:
        while not (state := get("/ready", 503))["errors"]:
            time.sleep(0.05)
    assert "libcublasLt.so.11" in state["errors"][0]


def test_fastapi_answers_while_cuda_warms_up(env, real, mount):
    env["PACKAGE"] = str(build("engine.so", ("libcudart.so.13", "libnvrtc.so.13")))
    wheels = mount(real("small-cu13") / "nvidia/cu13")
    wheels.hang()
    env["CUDA_PATHFINDER_CUDART_PATH_OVERRIDE"] = str(wheels.path / "lib")
    with server(env, "uvicorn", "examples.fastapi_app:app", "--port={}") as get:
        assert get("/health") == {"alive": True}
        assert get("/ready", 503)["done"] == 0
        wheels.resume()
        state = get("/ready")
    assert state["done"] == state["total"] == 2


def test_aiohttp(env, real):
    with server(env, "examples.aiohttp_app", "{}") as get:
        assert get("/")["nvrtc"].startswith(str(real("compiler")))


def test_gunicorn_with_preload(env, real):
    with server(
        env, "gunicorn", "--preload", "-w2", "-b127.0.0.1:{}", "examples.gunicorn_app:app"
    ) as get:
        assert get("/") == {
            "nvrtc": f"{real('compiler')}/nvidia/cu13/lib/libnvrtc.so.13",
            "inherited": True,
        }


def test_the_plain_script(env, real):
    script = REPOSITORY / "examples/compile_kernel.py"
    result = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert ".entry twice" in result.stdout
    assert f"libdevice: {real('compiler')}" in result.stderr


@pytest.mark.parametrize("wheels", ["compiler", "small-cu13"])
def test_the_build_script(env, real, tmp_path, wheels):
    if wheels != "compiler" and not os.path.exists("/usr/local/cuda-13.0/bin/nvcc"):
        pytest.skip("needs a system toolkit of another release than the wheels")
    env["PYTHONPATH"] = f"{REPOSITORY}:{real(wheels)}"
    source, output = tmp_path / "a kernel.cu", tmp_path / "kernel.ptx"
    source.write_text(
        '#include <cub/cub.cuh>\nextern "C" __global__ void k(cuda::std::int32_t *) {}'
    )
    subprocess.run([REPOSITORY / "examples/build.sh", source, output], env=env, check=True)
    assert ".entry k" in output.read_text()
