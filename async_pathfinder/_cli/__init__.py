"""The `async-pathfinder` command. Exit status: 0 found, 1 not found or broken, 2 bad usage."""

from __future__ import annotations

import argparse
import os
import sys

from .. import __version__
from .._errors import PathfinderError, UnknownNameError, printable
from .._model import KINDS
from .._request import DEFAULT_TIMEOUT
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

_SUMMARIES = {
    "list": "show every component that is found (the default)",
    "find": "print the path of one component",
    "explain": "show every candidate for one component, and what became of it",
    "doctor": "tell what will fail for the installed packages, why, and how to mend it",
    "warm": "load libraries or import modules, and save the profiles that speed up later starts",
    "freeze": "pin the answer in a manifest",
    "home": "make a toolkit of links for builds, and print its path",
    "env": "print the variables that lead to that toolkit, for eval",
    "run": "run a command with those variables",
    "names": "list what can be asked for",
}
_SHELLS = ("sh", "bash", "zsh", "fish", "pwsh", "powershell")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Asking for the terminal's width would import shutil, which takes a fifth of a search.
        super().__init__(
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80), **options
        )

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser(command: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="async-pathfinder",
        description="Find and load NVIDIA's CUDA libraries, headers and tools.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _SUMMARIES.items():
        # Making a parser takes as long as a tenth of a search.
        if command in _SUMMARIES and command != name:
            continue
        add = choices.add_parser(name, help=summary, description=summary).add_argument
        if name in ("find", "explain"):
            add("name", metavar="NAME", help="a name such as cublas, or a file name")
            add("--sm-arch", metavar="ARCH", help="for bitcode: sm_90, 90a or native")
        if name in ("list", "warm", "freeze"):
            add("names", metavar="NAME", nargs="*", help="default: all")
        if name in ("list", "find", "explain", "freeze", "names"):
            add("--kind", type=str.lower, choices=KINDS)
        if name not in ("find", "explain", "names"):
            about = "what this package or binary needs; may be repeated"
            add("--for", dest="targets", metavar="TARGET", action="append", help=about)
        if name == "freeze":
            add("-o", "--output", metavar="FILE", required=True)
        if name == "warm":
            about = "learn the start of this import, as warm_start would; may be repeated"
            add("--import", dest="modules", metavar="MODULE", action="append", help=about)
            add("--name", help="with --import: the name that is given to warm_start")
        if name == "doctor":
            add("-v", "--verbose", action="store_true", help="also print the tables")
        if name != "names":
            add("--cuda", metavar="V", help="a major (12) or a specifier ('>=12.4,<13')")
            add("--timeout", metavar="SECONDS", type=float, default=DEFAULT_TIMEOUT)
        if name == "home":
            add("folder", metavar="DIR", nargs="?", help="default: in the cache folder")
        if name == "env":
            add("--shell", type=str.lower, choices=_SHELLS, default=_SHELLS[-(os.name == "nt")])
        if name == "run":
            add("words", metavar="-- COMMAND ...", nargs=argparse.REMAINDER)
        else:
            add("--json", action="store_true", help="print JSON")
    return parser


def _with_command_first(words: list[str]) -> list[str]:
    if words and (not words[0].startswith("-") or words[0] in ("-h", "--help", "--version")):
        return words
    for at, word in enumerate(words):
        if word in _SUMMARIES and words[at - 1] != "--for":
            return [word, *words[:at], *words[at + 1 :]]
    return ["list", *words]


def _module(command: str) -> object:
    """Each is imported only when it is needed, since `run` is on the path of every start."""
    if command == "warm":
        from . import warm

        return warm
    if command in ("home", "env", "run"):
        from . import handing

        return handing
    from . import commands

    return commands


def main(argv: Sequence[str] | None = None) -> int:
    words = _with_command_first(list(sys.argv[1:] if argv is None else argv))
    options = _parser(words[0]).parse_args(words)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    try:
        if getattr(options, "targets", None) and (
            getattr(options, "names", None) or getattr(options, "kind", None)
        ):
            raise ValueError("--for chooses the libraries itself: give it no NAME and no --kind")
        status: int = getattr(_module(options.command), f"run_{options.command}")(options)
        sys.stdout.flush()
    except (PathfinderError, ValueError) as error:
        output.failure(error, as_json=getattr(options, "json", False))
        return 2 if isinstance(error, UnknownNameError | ValueError) else 1
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            output.failure(error, as_json=False)
        return 1
    except KeyboardInterrupt:
        return 130
    if options.command == "warm" and argv is None:
        # The libraries' destructors fault in more pages than loading did: seconds, on a network.
        sys.stderr.flush()
        os._exit(status)
    return status
