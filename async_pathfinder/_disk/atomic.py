"""Changes files so that other processes see the old content or the new, and never a part."""

from __future__ import annotations

import os


def scratch_for(target: str) -> str:
    return f"{target}.{os.urandom(6).hex()}.tmp"


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """It replaces what a link leads to, and never a device or a folder."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(0, "it is not a regular file")
    scratch = scratch_for(target)
    try:
        with open(scratch, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    finally:
        if os.path.lexists(scratch):
            os.unlink(scratch)
