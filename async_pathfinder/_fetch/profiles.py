"""The one store of profiles, in the user's cache folder.

Profiles are hints. Nothing that goes wrong here reaches the caller or changes a result.
"""

from __future__ import annotations

from .._disk import probes
from .._disk.environment import setting
from .._flaws import Flaw
from .._formats import page_profiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._disk.environment import Environment


def store_path(env: Environment) -> str | None:
    """None where profiles are switched off, or have no home."""
    switch = setting(env.variables.get("ASYNC_PATHFINDER_PROFILES")).lower()
    if switch not in ("", "1", "on", "true", "yes", "0", "off", "false", "no"):
        raise ValueError(f"ASYNC_PATHFINDER_PROFILES must be 'on' or 'off'; got {switch!r}")
    if switch in ("0", "off", "false", "no") or env.platform.windows:
        return None
    return f"{folder}/page-profiles" if (folder := env.cache_folder()) else None


def read(path: str) -> dict[bytes, bytes]:
    try:
        return page_profiles.decode(probes.read_start(path, page_profiles.MAX_BYTES + 1)[0])
    except (OSError, Flaw):
        return {}
