"""The work of a verb is written once, as a generator of these requests. A driver serves them."""

from __future__ import annotations

import time

from ._jobs import Job, pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Generator
    from typing import TypeAlias, TypeVar

    T = TypeVar("T")
    Steps: TypeAlias = Generator["Wait | Spawn | Turn", None, T]

FOREVER = float("inf")


class Wait:
    """Resume when one of `jobs` is done or `deadline` has passed, on time.monotonic's clock."""

    def __init__(self, jobs: Collection[Job], deadline: float) -> None:
        self.jobs = jobs
        self.deadline = deadline


class Spawn:
    """Run `steps` concurrently, for as long as the verb runs."""

    def __init__(self, steps: Steps[None]) -> None:
        self.steps = steps


class Turn:
    """Let other tasks run."""


def wait(jobs: Collection[Job], deadline: float) -> Wait:
    """Wait for jobs that the verb cannot go on without."""
    pool.hurry(jobs)
    return Wait(jobs, deadline)


def wait_for(job: Job, deadline: float) -> Steps[bool]:
    """Whether `job` is done by `deadline`."""
    while not job.done and time.monotonic() < deadline:
        yield wait([job], deadline)
    return job.done
