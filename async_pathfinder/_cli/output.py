"""Writes results for people and for programs. No path reaches a terminal raw."""

from __future__ import annotations

import os
import re
import sys

from .._errors import PathfinderError, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


NO_CUDA = (
    "No CUDA was found on this machine. To install the runtime and the compiler library:\n"
    "  pip install nvidia-cuda-runtime nvidia-cuda-nvrtc\n"
    "Or point CUDA_HOME at a toolkit. `async-pathfinder explain cudart` shows where we looked."
)
#: Our hints name arguments of the verbs. Each is known by the word before it, so paths stay whole.
_ARGUMENT = re.compile(r"(?:\b(?:pass|with|longer|which|by) |^)(cuda=|sm_arch=|timeout=)(\d?)")


def as_flags(text: str) -> str:
    def flag(hint: re.Match[str]) -> str:
        before = hint[0][: hint.start(1) - hint.start()]
        return f"{before}--{hint[1][:-1].replace('_', '-')} {hint[2]}".rstrip()

    return _ARGUMENT.sub(flag, re.sub(r"^(sm_arch|timeout) must", r"\1= must", text))


def say(text: object, stream: TextIO | None = None) -> None:
    """Print text whose paths are escaped already, in whatever encoding the stream has."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(
        as_flags(str(text)).encode(encoding, "backslashreplace").decode(encoding),
        file=stream,
        flush=True,
    )


def line(text: str, stream: TextIO | None = None) -> None:
    say(printable(text), stream)


def verbatim(text: str) -> None:
    """As `ls` does: escaped for a terminal, and byte for byte for a script."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        line(text)
    else:
        sys.stdout.buffer.write(os.fsencode(text) + b"\n")


def json(value: object) -> None:
    import json

    print(
        json.dumps(value, indent=2, default=lambda record: record.to_dict()).replace(
            "\x7f", "\\u007f"
        )
    )


def failure(error: Exception, *, as_json: bool) -> None:
    message = as_flags(str(error) if isinstance(error, PathfinderError) else printable(str(error)))
    if as_json:
        json({"error": type(error).__name__, "message": message})
    say(f"async-pathfinder: {message}", sys.stderr)
