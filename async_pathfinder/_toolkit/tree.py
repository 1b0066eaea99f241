"""Writes a tree of links. It changes only what its own record in that folder lists."""

from __future__ import annotations

import json
import os
import sys
from binascii import crc32
from contextlib import suppress

from .._disk import atomic
from .._disk.layouts import child
from .._errors import ToolkitError
from .._jobs import each

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

RECORD = ".async-pathfinder.json"
#: Windows allows symbolic links only with privileges. There, files are hard links or copies.
_HAS_LINKS = sys.platform != "win32"
_LONGEST_TURN = 60.0


def is_ours(folder: str) -> bool:
    return os.path.isfile(child(folder, RECORD))


def _files(folder: str, below: str = "") -> Iterator[str]:
    """All but the folders, without following links."""
    with suppress(FileNotFoundError), os.scandir(child(folder, below)) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(folder, f"{below}{entry.name}/")
            elif not entry.name.startswith(RECORD):
                yield below + entry.name


def _spelled_out(links: dict[str, str]) -> dict[str, str]:
    if _HAS_LINKS:
        return links
    return {
        path + below: os.path.normpath(target + below)
        for path, target in links.items()
        for below in ([f"/{one}" for one in _files(target)] if os.path.isdir(target) else [""])
    }


def _link(folder: str, path: str, target: str) -> None:
    place = child(folder, path)
    with suppress(FileExistsError):  # Another process is making the same tree.
        if _HAS_LINKS:
            os.symlink(target, place)
            return
        try:
            os.link(target, place)
        except FileExistsError:
            raise
        except OSError:  # It is on another volume.
            import shutil

            shutil.copyfile(target, place)


def _add_absent(folder: str, links: dict[str, str]) -> None:
    absent = sorted(links.keys() - set(_files(folder)))
    for parent in {os.path.dirname(path) for path in absent}:
        os.makedirs(child(folder, parent), exist_ok=True)
    each(lambda path: _link(folder, path, links[path]), absent)


def _write_record(folder: str, links: dict[str, list[str]]) -> None:
    atomic.write(child(folder, RECORD), json.dumps(links, indent=0).encode())


def in_cache(parent: str, links: dict[str, str], contents: str) -> str:
    """The tree below `parent` that is named for its `links` and `contents`. It appears whole."""
    # Importing hashlib would take a tenth of the time of `run`, and nobody forges these.
    text = repr([sorted(links.items()), contents]).encode()
    folder, links = child(parent, f"{crc32(text):08x}{crc32(text[::-1]):08x}"), _spelled_out(links)
    if not os.path.isdir(folder):
        import shutil

        os.makedirs(scratch := atomic.scratch_for(folder))
        try:
            _add_absent(scratch, links)
            _write_record(scratch, {path: [target] for path, target in links.items()})
            os.rename(scratch, folder)
        except OSError:
            if not is_ours(folder):  # Otherwise another process was first.
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    # A cleaner of old files may have been here.
    _add_absent(folder, links)
    return folder


def at(folder: str, links: dict[str, str]) -> str:
    """Make `folder` that tree. It must be absent, empty, or an earlier tree with nothing added."""
    from .._disk.turns import Turn

    os.makedirs(folder, exist_ok=True)
    with Turn(folder, _LONGEST_TURN):
        inside = os.path.realpath(folder) + os.sep
        _update(folder, _spelled_out({path: _beyond(inside, to) for path, to in links.items()}))
    return folder


def _beyond(inside: str, target: str) -> str:
    """The search may have found the tree's own links, if /usr/local/cuda leads to it."""
    if os.path.isabs(target) and (os.path.realpath(os.path.dirname(target)) + os.sep).startswith(
        inside
    ):
        return os.path.realpath(target)
    return target


def _refusal(folder: str, path: str) -> ToolkitError:
    return ToolkitError(
        f"{folder} holds {path}, which is not one of our links. Nothing was changed.",
        "Give a folder that is empty or does not exist.",
    )


def _update(folder: str, links: dict[str, str]) -> None:
    present = {path: _target_of(folder, path) for path in _files(folder)}
    try:
        with open(child(folder, RECORD), "rb") as file:
            made = {path: list(targets) for path, targets in json.load(file).items()}
    except FileNotFoundError:
        made = {}
    except (ValueError, AttributeError, TypeError):
        raise _refusal(folder, RECORD) from None
    for path, target in present.items():
        if path not in made or (_HAS_LINKS and target not in made[path]):
            raise _refusal(folder, path)
    for path in links.keys() - present.keys():
        if os.path.isdir(child(folder, path)) and not any(
            p.startswith(f"{path}/") for p in present
        ):
            raise _refusal(folder, path)
    # Until the end, the record lists both. So an update that is cut short can be done again.
    both = {path: [*made.get(path, ()), links.get(path, "")] for path in (*made, *links)}
    _write_record(folder, both)
    for path, target in present.items():
        if target != links.get(path) and not _is_same_file(child(folder, path), links.get(path)):
            os.unlink(child(folder, path))
            # A folder of ours, such as `nvvm`, may have to become a link.
            with suppress(OSError):
                while path := os.path.dirname(path):
                    os.rmdir(child(folder, path))
    _add_absent(folder, links)
    _write_record(folder, {path: [target] for path, target in links.items()})


def _target_of(folder: str, path: str) -> str:
    return os.readlink(place) if os.path.islink(place := child(folder, path)) else ""


def _is_same_file(place: str, target: str | None) -> bool:
    return not _HAS_LINKS and target is not None and os.path.samefile(place, target)
