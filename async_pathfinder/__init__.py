"""Find and load NVIDIA's CUDA libraries, headers and tools.

The verbs here are async. Each has a twin in `async_pathfinder.sync`.
"""

from __future__ import annotations

from ._cache import clear_cache
from ._errors import (
    DriverError,
    LoadError,
    ManifestError,
    NotFoundError,
    PathfinderError,
    SearchTimeoutError,
    ToolkitError,
    UnknownNameError,
)
from ._model import (
    Device,
    Diagnosis,
    DriverInfo,
    Explanation,
    Failed,
    Found,
    Loaded,
    LoadReport,
    Missing,
    Progress,
    Report,
    Verdict,
)

__version__ = "0.2.0"
__all__ = [
    "Device",
    "Diagnosis",
    "DriverError",
    "DriverInfo",
    "Explanation",
    "Failed",
    "Found",
    "LoadError",
    "LoadReport",
    "Loaded",
    "ManifestError",
    "Missing",
    "NotFoundError",
    "PathfinderError",
    "Progress",
    "Report",
    "SearchTimeoutError",
    "ToolkitError",
    "UnknownNameError",
    "Verdict",
    "clear_cache",
    "cuda_home",
    "doctor",
    "driver_info",
    "environ",
    "explain",
    "find",
    "find_all",
    "find_for",
    "load",
    "load_all",
    "load_for",
    "read_manifest",
    "save_manifest",
    "warm_start",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import sync as sync
    from ._verbs import (
        cuda_home,
        doctor,
        driver_info,
        environ,
        explain,
        find,
        find_all,
        find_for,
        load,
        load_all,
        load_for,
        read_manifest,
        save_manifest,
        warm_start,
    )
else:

    def __getattr__(name: str) -> object:
        # On first use only, so that sync callers never pay for anyio.
        if name == "sync":
            import sys

            from .sync import find  # noqa: F401 - `from . import sync` would come back here

            return sys.modules[f"{__name__}.sync"]
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _verbs as verbs

        verb = globals()[name] = getattr(verbs, name)
        return verb

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "sync"})
