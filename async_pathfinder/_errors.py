"""The exceptions that callers see."""

from __future__ import annotations


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a path cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class PathfinderError(RuntimeError):
    """The base of every error here. Each argument is one line of the message."""

    def __str__(self) -> str:
        return "\n  ".join(printable(str(line)) for line in self.args)


class NotFoundError(PathfinderError):
    """No usable copy exists."""

    #: The CUDA major that was searched for.
    major: int | None = None
    #: The CUDA majors of the copies that were passed over for their major alone, in search order.
    other_majors: tuple[int, ...] = ()


class UnknownNameError(PathfinderError):
    """The name is not in the catalog."""


class LoadError(PathfinderError):
    """A library was found, and would not load."""


class SearchTimeoutError(PathfinderError):
    """A place that could hold the answer did not answer."""


class ManifestError(PathfinderError):
    """A manifest cannot be read or written, or no longer matches the disk."""


class DriverError(PathfinderError):
    """The driver is there, and cannot run the chosen CUDA on a device."""


class ToolkitError(PathfinderError):
    """The toolkit of links cannot be made: its pieces do not match, or its folder will not do."""
