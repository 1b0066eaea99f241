"""The commands that hand the answer on: `home`, `env` and `run`."""

from __future__ import annotations

import errno
import os
import sys

from .._run import run
from .._toolkit.handing import Handover, hand_over
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

#: PowerShell takes typographic quotes for plain ones.
_POWERSHELL_QUOTES = "'\u2018\u2019\u201a\u201b"


def _hand_over(options: Namespace, folder: str | None = None) -> Handover:
    return run(hand_over(folder, options.targets, options.cuda, options.timeout))


def run_home(options: Namespace) -> int:
    home = _hand_over(options, options.folder).home
    if options.json:
        output.json({"path": home.path, "nvcc": home.nvcc or None, "notes": home.notes})
        return 0
    for note in home.notes:
        output.line(f"note: {note}", sys.stderr)
    output.verbatim(home.path)
    return 0


def _statement(shell: str, name: str, value: str | None) -> str:
    if shell == "fish":
        quoted = (value or "").replace("\\", "\\\\").replace("'", "\\'")
        return f"set -e {name};" if value is None else f"set -gx {name} '{quoted}';"
    if shell in ("powershell", "pwsh"):
        quoted = "".join(char * 2 if char in _POWERSHELL_QUOTES else char for char in value or "")
        return f"$env:{name} = $null;" if value is None else f"$env:{name} = '{quoted}';"
    quoted = (value or "").replace("'", "'\\''")
    return f"unset {name};" if value is None else f"export {name}='{quoted}';"


def run_env(options: Namespace) -> int:
    handover = _hand_over(options)
    changes = handover.changes()
    if options.json:
        output.json(changes)
        return 0
    # An earlier tree may have set what this one does not.
    after = handover.own | changes
    undone = {name: after.get(name) for name in os.environ if after.get(name) != os.environ[name]}
    for name, value in (undone | changes).items():
        output.verbatim(_statement(options.shell, name, value))
    return 0


def run_run(options: Namespace) -> int:
    command = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not command or not command[0]:
        raise ValueError("run needs a command: async-pathfinder run -- COMMAND ...")
    handover = _hand_over(options)
    try:
        return _become(command, handover.own | handover.changes())
    except OSError as error:
        is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        why = "command not found" if is_absent else error.strerror
        output.line(f"async-pathfinder: {command[0]}: {why}", sys.stderr)
        return 127 if is_absent else 126


def _become(command: list[str], env: dict[str, str]) -> int:
    import signal

    if sys.platform == "win32":
        import shutil
        import subprocess

        # Windows has no exec. Ctrl-C reaches the child by itself, and it decides.
        signal.signal(signal.SIGINT, lambda *_: None)
        program = shutil.which(command[0], path=env["PATH"]) or command[0]
        return subprocess.call([program, *command[1:]], env=env)
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without a #! line. The shell runs it, as it would for `env`.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], env)
