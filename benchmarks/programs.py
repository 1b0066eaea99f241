"""The code that is timed. Each program runs in a fresh process, and its imports count."""

from dataclasses import dataclass
from textwrap import indent


@dataclass(frozen=True)
class Program:
    """`body` is timed. `setup` is what the application has done before; `loop` runs both in one."""

    body: str
    setup: str = ""
    loop: bool = False

    def source(self, site: str, libraries: dict[str, str]) -> str:
        timed = f"{self.setup}\n_start = time.perf_counter()\n{self.body}\n{_STOP}"
        if self.loop:
            timed = (
                f"import asyncio\nasync def main():\n{indent(timed, '    ')}\nasyncio.run(main())"
            )
        return _FRAME.format(site=site, libraries=libraries, timed=timed)


# The wheels are made a site folder, which is the only place where the peer looks for them.
# Saving profiles is left to finish; the libraries' destructors, equal for all, are skipped.
_FRAME = """
import os, site, sys, time
SITE, LIBRARIES, extra = {site!r}, {libraries!r}, {{}}
def installed(path):
    sys.path.append(path)
    site.getsitepackages = lambda: [path]
def kilobytes(field):
    if os.name != "posix": return 0
    return int(open("/proc/self/status").read().partition(field)[2].partition("kB")[0] or 0)
if SITE: installed(SITE)
{timed}
print("\\nresult", repr(extra), flush=True)
import atexit; atexit._run_exitfuncs(); os._exit(0)
"""
_STOP = """
extra.setdefault("ms", (time.perf_counter() - _start) * 1e3)
extra["peak_mb"] = kilobytes("VmHWM:") / 1024
if os.name == "posix": extra["read_mb"] = int(open("/proc/self/io").read().split()[9]) / 1e6
"""

_USES_ANYIO = "import anyio; await anyio.sleep(0)"
_PEER_SEARCH = """
import cuda.pathfinder as peer
from cuda.pathfinder._dynamic_libs import search_platform, search_steps as steps
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS
from cuda.pathfinder._utils.platform_aware import current_platform
def peer_find(name):
    context = search_platform.search_context(LIB_DESCRIPTORS[name], current_platform())
    early = steps.run_find_steps(context, steps.EARLY_FIND_STEPS)
    return early if early.found else steps.run_find_steps(context, steps.LATE_FIND_STEPS)
"""
_PEER_FIND_ALL = f"""{_PEER_SEARCH}
answers = {{("library", n): getattr(peer_find(n), "abs_path", None) for n in LIB_DESCRIPTORS}}
for kind, find, names in (
    ("header", peer.find_nvidia_header_directory, HEADER_DESCRIPTORS),
    ("binary", peer.find_nvidia_binary_utility, peer.SUPPORTED_BINARY_UTILITIES),
    ("static", peer.find_static_lib, peer.SUPPORTED_STATIC_LIBS),
    ("bitcode", peer.find_bitcode_lib, peer.SUPPORTED_BITCODE_LIBS),
):
    for name in names:
        try: answers[kind, name] = find(name)
        except RuntimeError: pass
"""
_SYNC = "from async_pathfinder import sync\n"
_ASYNC = "import async_pathfinder as ap\n"
_COMMAND = "from async_pathfinder._cli import main\n"
_PEER_LOAD = "from cuda.pathfinder import load_nvidia_dynamic_lib as load\n"
_PEER_LOAD_ALL = "[load(name) for name in LIBRARIES]"
# We load cuDNN's parts with it, so the others get them to load too.
_PARTS = """[
    __import__("ctypes").CDLL(f"{folder}/{name}")
    for folder in [os.path.dirname(path) for name, path in LIBRARIES.items() if name == "cudnn"]
    for name in sorted(os.listdir(folder)) if name.startswith("libcudnn_")
]"""
_PEER_WORK = f"({_PEER_LOAD_ALL}, {_PARTS})"
_FLOOR = f"import ctypes\n[ctypes.CDLL(path) for path in LIBRARIES.values()]\n{_PARTS}"

LIST_LIBRARIES = Program(
    _SYNC + "extra['libraries'] = {one.name: one.path for one in sync.load_all().loaded}"
)
PEER_FIND_ALL = Program(_PEER_FIND_ALL)
PEER_FIND_ALL_ANYIO = Program(_PEER_FIND_ALL, _USES_ANYIO, loop=True)
PEER_FIND_ALL_ASYNCIO = Program(_PEER_FIND_ALL, loop=True)
PEER_FIND_ONE = Program(_PEER_SEARCH + "assert peer_find('nvrtc').found")
FIND_ALL = Program(
    _SYNC + "sync.find_all()\nextra['added_mb'] = (kilobytes('VmRSS:') - before) / 1024",
    "before = kilobytes('VmRSS:')",
)
FIND_ALL_ANYIO = Program(_ASYNC + "await ap.find_all()", _USES_ANYIO, loop=True)
FIND_ALL_ASYNCIO = Program(_ASYNC + "await ap.find_all()", loop=True)
FIND_ONE = Program(_SYNC + "sync.find('nvrtc')")
LIST_COMMAND = Program(_COMMAND + "main(['list'])")
FREEZE = Program(_COMMAND + "main(['freeze', '-o', os.environ['MANIFEST']])")
# A thousand calls: the milliseconds are microseconds per call.
FIND_AGAIN = Program("for _ in range(1000): sync.find('nvrtc')", _SYNC + "sync.find('nvrtc')")
FIND_AGAIN_ASYNC = Program(
    "for _ in range(1000): await ap.find('nvrtc')", _ASYNC + "await ap.find('nvrtc')", loop=True
)

_MANY_ROOTS = """
sys.path[-1:] = roots = [f"{SITE}/{name}" for name in os.environ["ROOTS"].split()] + [SITE]
site.getsitepackages = lambda: roots
"""
FIND_ALL_MANY_ROOTS = Program(FIND_ALL_ANYIO.body, _USES_ANYIO + _MANY_ROOTS, loop=True)
PEER_FIND_ALL_MANY_ROOTS = Program(_PEER_FIND_ALL, _USES_ANYIO + _MANY_ROOTS, loop=True)

LOAD_ONE = Program(_SYNC + "sync.load('nvrtc')")
PEER_LOAD_ONE = Program(_PEER_LOAD + "load('nvrtc')")
FLOOR_ONE = Program("import ctypes\nctypes.CDLL(LIBRARIES['nvrtc'])")
_BUSY = """
import threading
def spin():
    while True: pass
[threading.Thread(target=spin, daemon=True).start() for _ in range(4)]
"""
LOAD_ONE_BUSY = Program(
    "sync.load('cublas')", _SYNC + "sync.load_all([]); sync.clear_cache()" + _BUSY
)
PEER_LOAD_ONE_BUSY = Program("load('cublas')", _PEER_LOAD + _BUSY)
LOAD_ALL = Program(_SYNC + "assert len(sync.load_all().loaded) == len(LIBRARIES)")
WARM_COMMAND = Program(_COMMAND + "assert main(['warm']) == 0")
PEER_LOAD_ALL = Program(_PEER_LOAD + _PEER_WORK)
COMPAT_LOAD_ALL = Program(
    _PEER_LOAD.replace("cuda.pathfinder", "async_pathfinder.compat") + _PEER_LOAD_ALL
)
FLOOR = Program(_FLOOR)
_TWELVE = (
    "cudart nvrtc nvJitLink cublasLt cublas cufft curand cusparse cusolver nccl cusparseLt cufile"
)
LOAD_TWELVE = Program(_SYNC + f"sync.load_all({_TWELVE!r}.split())")
PEER_LOAD_TWELVE = Program(_PEER_LOAD + f"[load(name) for name in {_TWELVE!r}.split()]")

_WATCH_THE_LOOP = f"""{_USES_ANYIO}
async def watch():
    while True:
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        extra["stall_ms"] = max(extra.get("stall_ms", 0), (time.perf_counter() - before) * 1e3)
watcher = asyncio.create_task(watch())
await asyncio.sleep(0)
"""
_LET_IT_SEE = "\nextra['ms'] = (time.perf_counter() - _start) * 1e3\nawait asyncio.sleep(0.005)"
LOAD_ALL_ASYNC = Program(_ASYNC + "await ap.load_all()" + _LET_IT_SEE, _WATCH_THE_LOOP, loop=True)
PEER_LOAD_ALL_IN_THREAD = Program(
    f"{_PEER_LOAD}await asyncio.to_thread(lambda: {_PEER_WORK}){_LET_IT_SEE}",
    _WATCH_THE_LOOP,
    loop=True,
)

_INIT = "\nif code := cuda.cuInit(0): extra['stopped'] = f'cuInit gave error {code}'"
_KERNEL = """
from benchmarks import kernel
if 'stopped' in extra: kernel.compile_kernel(nvrtc); extra['stopped'] += '; compiled, not launched'
else: assert kernel.first_kernel(nvrtc, cuda) == 42
"""
_OURS_SET = (
    _SYNC + "report = sync.load_all(init_driver=True)\n"
    "cuda, nvrtc = sync.load('cuda').cdll, sync.load('nvrtc').cdll\n"
    "if not report.driver.devices: extra['stopped'] = 'cuInit found no device'"
)
_PEER_DRIVER = f"""import ctypes
{_PEER_LOAD}
def cdll(name): return ctypes.CDLL(name, handle=load(name)._handle_uint)
cuda = cdll('cuda')"""
_PEER_SET = f"{_PEER_DRIVER}{_INIT}\n{_PEER_WORK}\nnvrtc = cdll('nvrtc')"
_FLOOR_DRIVER = "import ctypes\ncuda = ctypes.CDLL(LIBRARIES['cuda'])"
_FLOOR_SET = f"{_FLOOR_DRIVER}{_INIT}\n{_FLOOR}\nnvrtc = ctypes.CDLL(LIBRARIES['nvrtc'])"
_OURS_DRIVER = _SYNC + "cuda = sync.load('cuda').cdll"
#: Each stage includes the ones before it: ours, the peer's, and the floor's.
DRIVER_STAGES = {
    "find and load libcuda": (_OURS_DRIVER, _PEER_DRIVER, _FLOOR_DRIVER),
    "+ cuInit": (_OURS_DRIVER + _INIT, _PEER_DRIVER + _INIT, _FLOOR_DRIVER + _INIT),
    "+ the full set": (_OURS_SET, _PEER_SET, _FLOOR_SET),
    "+ the first kernel": (_OURS_SET + _KERNEL, _PEER_SET + _KERNEL, _FLOOR_SET + _KERNEL),
}
