"""Runs a plan: the caller's thread opens each library as soon as its pages are in."""

from __future__ import annotations

from .._choose import messages
from .._errors import LoadError, PathfinderError
from .._search.session import timed_out
from .._waiting import Turn
from . import loader
from .plan import in_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .._waiting import Steps
    from .fetches import Fetches
    from .plan import Step
    from .profiles import Lesson


class FileChangedError(LoadError):
    """A file is no longer the one that the search checked."""


class Schedule:
    def __init__(self, steps: list[Step], fetches: Fetches, *, shared: bool) -> None:
        self._todo = in_order(steps)
        self._fetches = fetches
        self._shared = shared
        self.outcomes: dict[Step, int | PathfinderError] = {}
        self.lessons: list[Lesson] = []
        fetches.add(step.file for step in self._todo if not step.error)

    def is_finished(self, step: Step) -> bool:
        """Whether `step` has failed, or is loaded with its parts."""
        if step not in self.outcomes:
            return False
        failed = isinstance(self.outcomes[step], PathfinderError)
        return failed or all(part in self.outcomes for part in step.parts)

    def _ready(self) -> Step | None:
        """The next to open. A heavy one goes last, since it and the fetches slow each other.

        After a guess, which reads far more, it even waits: its dlopen is the loop's longest stall.
        """
        fetches, heavy = self._fetches, None
        ahead: set[Step] = set()
        for step in self._todo:
            if fetches.is_over(step.file) and ahead.isdisjoint(step.needs + step.opens):
                if not fetches.is_heavy(step.file):
                    return step
                if not fetches.result(step.file).unlearned:
                    heavy = heavy or step
            ahead.add(step)
        return heavy

    def run(self, after_each: Callable[[], None]) -> Steps[None]:
        while self._todo:
            self._fetches.top_up()
            if (step := self._ready()) is None:
                yield from self._fetches.wait()
                continue
            self._todo.remove(step)
            try:
                self.outcomes[step] = self._load(step)
            except FileChangedError:
                raise
            except PathfinderError as error:
                self.outcomes[step] = error
                messages.debug(error)
            after_each()
            yield Turn()

    def _load(self, step: Step) -> int:
        name, path = step.owner.name, step.file.path
        if step.error:
            raise step.error
        if silence := self._fetches.silent.get(path):
            raise timed_out(f"the library {name}", silence)
        for need in step.needs:
            if isinstance(cause := self.outcomes.get(need), PathfinderError):
                raise type(cause)(
                    f"cannot load {name} from {path}: it needs {need.file.path}.", *cause.args
                )
        job = self._fetches.finished.get(path)
        if job and job.error:
            messages.debug(job.error)
        fetched = self._fetches.result(step.file)
        if fetched.changed:
            raise FileChangedError(f"{path} changed while it was being loaded.", "Try again.")
        handle = loader.load(step, shared=self._shared)
        if fetched.unlearned:
            key, segments = fetched.unlearned
            self.lessons.append((key, segments, loader.base_address(handle)))
        return handle
