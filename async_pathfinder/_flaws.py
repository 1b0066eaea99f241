"""Why a file or folder is no use. Code tests the kind; the sentence is only for people."""

from __future__ import annotations

ABSENT = "absent"
NOT_A_FOLDER = "not a folder"
NOT_EXECUTABLE = "not executable"
UNREADABLE = "unreadable"
#: The loader would map it, and the first touch past its end would kill the process.
CUT_SHORT = "cut short"
DAMAGED = "damaged"
#: Whole, but not what was wanted: another format or processor, or a link that leads nowhere.
UNFIT = "unfit"
STUB = "stub"
OTHER_CUDA = "other CUDA"
#: The right library, in another version than the file name that was asked for.
OTHER_ABI = "other ABI"
OTHER_ARCHITECTURE = "other architecture"


class Flaw(Exception):  # noqa: N818 - raised by readers, and kept as a value by everyone else
    """Its text completes "the file is ..."."""

    def __init__(self, kind: str, text: str = "") -> None:
        super().__init__(text or kind)
        self.kind = kind


def is_kind(flaw: Flaw | None, *kinds: str) -> bool:
    return flaw is not None and flaw.kind in kinds
