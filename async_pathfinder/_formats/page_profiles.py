"""The profile store: what each library's load touched, and what each application's start did.

    "APFP0002" | CRC-32 of the rest | entries
    entry: key length (u8), value length (u32), key, value

A library's value is runs of 4 KiB pages: each run's first page and length (u32 each). A start's
value is in `start_profiles`. It is a disposable cache: another format simply does not decode.
"""

from __future__ import annotations

from binascii import crc32
from struct import iter_unpack, pack, unpack_from

from .._flaws import CUT_SHORT, UNFIT, Flaw

MAX_BYTES = 8 << 20
PAGE = 4096
_MAGIC = b"APFP0002"


def pack_runs(runs: list[tuple[int, int]]) -> bytes:
    return b"".join(pack("<II", first, count) for first, count in runs)


def unpack_runs(packed: bytes, file_size: int) -> list[tuple[int, int]]:
    """The runs as (offset, size) in bytes. Together they never exceed the file."""
    extents, end = [], 0
    for first, count in iter_unpack("<II", packed[: len(packed) & ~7]):
        start, stop = max(first * PAGE, end), min((first + count) * PAGE, file_size)
        if start < stop:
            extents.append((start, stop - start))
            end = stop
    return extents


def encode(profiles: dict[bytes, bytes]) -> bytes:
    """The profiles that fit the limit, earlier ones first."""
    body = bytearray()
    for key, value in profiles.items():
        entry = pack("<BI", len(key), len(value)) + key + value
        if 12 + len(body) + len(entry) <= MAX_BYTES:
            body += entry
    return _MAGIC + pack("<I", crc32(body)) + body


def decode(data: bytes) -> dict[bytes, bytes]:
    if len(data) > MAX_BYTES or data[:12] != _MAGIC + pack("<I", crc32(data[12:])):
        raise Flaw(UNFIT, "not a profile store")
    profiles, at = {}, 12
    while at + 5 <= len(data):
        key_size, size = unpack_from("<BI", data, at)
        value = at + 5 + key_size
        key, at = data[at + 5 : value], value + size
        profiles[key] = data[value:at]
    if at != len(data):
        raise Flaw(CUT_SHORT)
    return profiles
