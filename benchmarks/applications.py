"""Whole applications' starts, each with and without us."""

from textwrap import indent

from .programs import Program

_CUPY = """import cupy
from cupy.cuda import compiler
source = 'extern "C" __global__ void k(float *x) { *x = 1; }'
compiler._NVRTCProgram(source).compile(("-arch=compute_80",))
"""
_JAX = """import jax, jax.numpy as jnp
assert jax.jit(lambda x: (x @ x).sum())(jnp.ones((8, 8))) == 512
"""
_SERVER = """import http.client, socket, threading
import fastapi, torch, uvicorn
model = torch.nn.TransformerEncoderLayer(64, 4).eval()
app = fastapi.FastAPI()
app.get("/")(lambda: model(torch.ones(8, 1, 64)).sum().item())
listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
threading.Thread(target=server.run, args=([listener],), daemon=True).start()
client = http.client.HTTPConnection(*listener.getsockname())
client.request("GET", "/")
assert client.getresponse().status == 200
"""
#: For each application: its install, and its start.
STARTS = {
    "import torch": ("clients", "import torch"),
    "import cupy, first compile": ("clients", _CUPY),
    "import jax, first jit": ("jax", _JAX),
    "FastAPI with a model, first answer": ("clients", _SERVER),
}
#: All of the application's packages come from the disk that is measured, and none from ours.
_FIRST_ON_THE_PATH = "sys.path.insert(0, sys.path.pop())"
_SYNC = "from async_pathfinder import sync\n"


def plain(start: str) -> Program:
    return Program(start, _FIRST_ON_THE_PATH)


def warmed(name: str, start: str) -> Program:
    return plain(f"{_SYNC}with sync.warm_start({name!r}):\n{indent(start, '    ')}")


AFTER_LOAD_FOR = plain(f"{_SYNC}sync.load_for('torch')\nimport torch")
FIND_FOR = plain(f"{_SYNC}assert sync.find_for('torch')")
DOCTOR = Program(f"{_SYNC}assert sync.doctor().ok", "sys.path.append(os.environ['OTHER_PACKAGES'])")
