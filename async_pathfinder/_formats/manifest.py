"""The manifest: one pinned answer, as readable JSON."""

from __future__ import annotations

import binascii
import json

from .._flaws import UNFIT, Flaw
from .._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._types import Source

FORMAT = 1
MAX_BYTES = 1 << 20
#: A library's headers and build id lie within this, and one request fetches it.
FINGERPRINT_BYTES = 16384


class Pin(Record):
    """One component. `size` and `crc32`, of its first bytes, tell whether it has changed."""

    name: str
    kind: str
    path: str
    source: Source
    version: str | None
    cuda: str | None
    size: int
    crc32: int


class Manifest(Record):
    platform: str
    cuda: int | None
    pins: tuple[Pin, ...]


_TEXT, _NUMBER, _NONE = (str,), (int,), (type(None),)
_PIN_TYPES = (_TEXT, _TEXT, _TEXT, _TEXT, _TEXT + _NONE, _TEXT + _NONE, _NUMBER, _NUMBER)


def fingerprint(start: bytes) -> int:
    return binascii.crc32(start)


def encode(manifest: Manifest) -> bytes:
    content = {
        "format_version": FORMAT,
        "platform": manifest.platform,
        "cuda": manifest.cuda,
        "components": [vars(pin) for pin in manifest.pins],
    }
    return json.dumps(content, indent=2).encode() + b"\n"


def _number(text: str) -> int | float:
    """Some JSON tools write 12 back as 12.0."""
    return int(number) if (number := float(text)).is_integer() else number


def _field(content: object, name: str, types: tuple[type, ...]) -> Any:
    if not isinstance(content, dict) or type(content.get(name, ...)) not in types:
        raise Flaw(UNFIT, f"not a manifest: {name!r} is missing or has the wrong type")
    return content[name]


def decode(data: bytes) -> Manifest:
    if len(data) > MAX_BYTES:
        raise Flaw(UNFIT, f"over the limit of {MAX_BYTES >> 20} MiB")
    try:
        content = json.loads(data, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise Flaw(UNFIT, f"not valid JSON ({error})") from None
    if (version := _field(content, "format_version", _NUMBER)) != FORMAT:
        age = "a newer" if version > FORMAT else "an unknown"
        raise Flaw(UNFIT, f"in {age} format ({version}); this release reads format {FORMAT}")
    pins = tuple(
        Pin(
            *(_field(row, name, types) for name, types in zip(Pin._fields, _PIN_TYPES, strict=True))
        )
        for row in _field(content, "components", (list,))
    )
    return Manifest(
        _field(content, "platform", _TEXT), _field(content, "cuda", _NUMBER + _NONE), pins
    )
