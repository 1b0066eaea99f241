"""What is on the disk and in this process. Plain blocking code, which only workers run.

`Facts` is what has been read so far, as a table of jobs: each thing is read once.
"""

from __future__ import annotations

from .._jobs import Job, each
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable
    from typing import Any

    from .._jobs import T
    from .._platforms import Platform


class Facts:
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.jobs: dict[object, Job[Any]] = {}

    # These only name a job. A caller awaits it.

    def probe(self, function: Callable[..., T], *args: Hashable) -> Job[T]:
        """The job for `function(*args)`."""
        key = function, args
        return self.jobs.get(key) or self.jobs.setdefault(key, Job(function, *args, key=key))

    def study(self, function: Callable[..., T], *args: Hashable) -> Job[T]:
        """The job for `function(self, *args)`, which builds on other facts."""
        key = function, args
        return self.jobs.get(key) or self.jobs.setdefault(key, Job(function, self, *args, key=key))

    def afresh(self, function: Callable[..., T], *args: Hashable) -> Job[T]:
        """Like `study`, but it shares only a job that has not finished."""
        if self.study(function, *args).done:
            self.jobs.pop((function, args), None)
        return self.study(function, *args)

    # The rest block, and are for use inside jobs.

    def get(self, function: Callable[..., T], *args: Hashable) -> T:
        return self.probe(function, *args).result()

    def derive(self, function: Callable[..., T], *args: Hashable) -> T:
        return self.study(function, *args).result()

    def listing(self, folder: str) -> probes.Listing:
        return self.probe(probes.list_folder, folder, self.platform.windows).result()

    def listings(self, folders: Iterable[str]) -> list[probes.Listing]:
        return each(self.listing, folders)

    def library(self, path: str) -> probes.File:
        return self.probe(probes.check_library, path, self.platform).result()

    def text(self, path: str, limit: int) -> str:
        return self.get(probes.read_start, path, limit)[0].decode("utf-8", "replace")
