import contextlib
import os

import pytest

from async_pathfinder import clear_cache
from benchmarks import installs
from benchmarks.mounts import SlowMount

from .machine import Machine

_REAL_ENVIRONMENT = dict(os.environ)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    yield Machine(tmp_path, monkeypatch)
    clear_cache()


@contextlib.contextmanager
def needing_tools():
    """Runs with the real PATH. A missing tool skips the test, except in CI, which has them all."""
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", _REAL_ENVIRONMENT["PATH"])
            yield
    except installs.UnavailableError as error:
        if os.environ.get("REQUIRE_TOOLS"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def real():
    """Gives the folder of a real install, fetching it the first time."""

    def fetch(name):
        with needing_tools():
            return installs.fetch(name)

    return fetch


@pytest.fixture
def mount():
    """Mounts a mirror of a folder over FUSE, which can be slow or made to hang."""
    with contextlib.ExitStack() as stack:

        def start(source, seconds=0.0, path=None, megabytes=0):
            with needing_tools():
                return stack.enter_context(SlowMount(source, seconds, path, megabytes))

        yield start
