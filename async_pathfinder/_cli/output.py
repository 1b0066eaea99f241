"""Writes results for people and for programs. No path reaches a terminal raw."""

from __future__ import annotations

import os
import sys

from .._errors import PathfinderError, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


def say(text: object, stream: TextIO | None = None) -> None:
    """Print text whose paths are escaped already, in whatever encoding the stream has."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(str(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def line(text: str, stream: TextIO | None = None) -> None:
    say(printable(text), stream)


def bare_path(path: str) -> None:
    """As `ls` does: escaped for a terminal, and byte for byte for a script."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        line(path)
    else:
        sys.stdout.buffer.write(os.fsencode(path) + b"\n")


def json(value: object) -> None:
    import json

    print(
        json.dumps(value, indent=2, default=lambda record: record.to_dict()).replace(
            "\x7f", "\\u007f"
        )
    )


def failure(error: Exception, *, as_json: bool) -> None:
    message = str(error) if isinstance(error, PathfinderError) else printable(str(error))
    if as_json:
        json({"error": type(error).__name__, "message": message})
    say(f"async-pathfinder: {message}", sys.stderr)
