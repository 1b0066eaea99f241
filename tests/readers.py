"""Each format's reader as a function of bytes. It may raise Flaw and nothing else."""

from async_pathfinder._formats import (
    Bytes,
    elf_sections,
    ld_cache,
    manifest,
    page_profiles,
    pe,
    start_profiles,
)


def source(data):
    return Bytes(lambda count, offset: data[offset : offset + count], len(data))


def read_elf(data):
    parsed = elf_sections.ElfSections(source(data), 62)
    return (
        parsed.build_id(),
        parsed.segments(),
        parsed.linkage(),
        parsed.sections(),
        parsed.touched_at_load(),
    )


def read_profiles(data):
    # With a right checksum too, since no mutation would ever get past it.
    body = data[12:]
    sealed = page_profiles.encode({})[:8] + page_profiles.crc32(body).to_bytes(4, "little") + body
    for runs in page_profiles.decode(sealed).values():
        assert sum(size for _, size in page_profiles.unpack_runs(runs, 1 << 30)) <= 1 << 30
    return page_profiles.decode(data)


READERS = {
    "elf": read_elf,
    "pe": lambda data: pe.Pe(source(data), 0x8664).linkage(),
    "ld_cache": lambda data: ld_cache.entries(data, 62),
    "profiles": read_profiles,
    "start": lambda data: (start_profiles.decode_sample(data), start_profiles.decode(data)),
    "manifest": manifest.decode,
}


def samples(name):
    """Well-formed inputs to mutate."""
    import subprocess
    import tempfile
    from pathlib import Path

    from benchmarks import installs

    from .machine import build

    if name == "elf":
        small = ("-Wl,-rpath,$ORIGIN", "-Wl,-z,noseparate-code,-z,norelro", "-s")
        return [build("libcublas.so.12", ("libcublasLt.so.12",), "", small).read_bytes()]
    if name == "pe":
        return [
            min(
                installs.fetch("windows-python").glob("DLLs/*.pyd"), key=lambda p: p.stat().st_size
            ).read_bytes()
        ]
    if name == "profiles":
        return [
            page_profiles.encode({b"key": page_profiles.pack_runs([(0, 2), (9, 1)]), b"k": b""})
        ]
    if name == "start":
        return [
            start_profiles.encode([start_profiles.Entry(4, "/site", "/site/a.so", 9, bytes(8))])
        ]
    if name == "manifest":
        return [Path(__file__).with_name("data").joinpath("manifest-v1.json").read_bytes()]
    caches = []
    with tempfile.TemporaryDirectory() as root:
        Path(root, "lib").mkdir()
        Path(root, "lib/libcudart.so.12").write_bytes(build("libcudart.so.12").read_bytes())
        for layout in ("old", "new", "compat"):
            subprocess.run(
                ["/sbin/ldconfig", "-r", root, "-i", "-c", layout, "-C", "/cache"],
                check=True,
                capture_output=True,
            )
            caches.append(Path(root, "cache").read_bytes())
    return caches
