import contextlib
import os
import re
import struct
import subprocess
from pathlib import Path

import pefile
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from async_pathfinder._flaws import Flaw
from async_pathfinder._formats import ld_cache, manifest, page_profiles, pe

from .conftest import needing_tools
from .readers import READERS, read_elf, samples, source

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the samples are x86-64")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def test_elf_agrees_with_pyelftools(real):
    paths = [path for name in ("small-cu13", "small-cu11") for path in real(name).rglob("*.so.*")]
    paths += [path for path in real("small-conda12").glob("lib/lib*.so.*") if not path.is_symlink()]
    assert len(paths) > 10
    for path in paths:
        build_id, segments, linkage, sections, _ = read_elf(path.read_bytes())
        with path.open("rb") as file:
            theirs = ELFFile(file)
            tags = list(next(theirs.iter_segments("PT_DYNAMIC")).iter_tags())
            fields = ("needed", "soname", "rpath", "runpath")
            needed, soname, rpath, runpath = (
                [getattr(t, f) for t in tags if hasattr(t, f)] for f in fields
            )
            assert (list(linkage.needed), [linkage.soname or ""]) == (needed, soname or [""])
            assert linkage.search_path == (runpath or rpath or [""])[0]
            loads = [
                (s["p_offset"], s["p_filesz"])
                for s in theirs.iter_segments("PT_LOAD")
                if s["p_filesz"]
            ]
            assert [segment[:2] for segment in segments] == loads
            text = theirs.get_section_by_name(".text")
            assert (b".text", text["sh_offset"], text["sh_size"]) in sections
            if build_id:
                assert theirs.get_section_by_name(".note.gnu.build-id").data().endswith(build_id)


def test_pe_agrees_with_pefile(real):
    paths = list(real("windows-cu12").rglob("*.dll"))
    assert len(paths) >= 4
    for path in paths:
        data = path.read_bytes()
        theirs = pefile.PE(data=data, fast_load=True)
        theirs.parse_data_directories([1, 13])
        tables = (
            getattr(theirs, f"DIRECTORY_ENTRY_{kind}", []) for kind in ("IMPORT", "DELAY_IMPORT")
        )
        assert list(pe.Pe(source(data), 0x8664).linkage().needed) == [
            e.dll.decode() for t in tables for e in t
        ]
        with pytest.raises(Flaw, match=r"another processor \(x64\)"):
            pe.Pe(source(data), 0xAA64).linkage()
        with pytest.raises(Flaw, match="cut short"):
            pe.Pe(source(data[: len(data) // 2]), 0x8664)


@pytest.mark.parametrize("layout", ["old", "new", "compat"])
def test_the_loaders_cache_agrees_with_ldconfig(machine, layout):
    plain = machine.library("lib/libcudart.so.12")
    tuned = machine.library("lib/glibc-hwcaps/x86-64-v4/libcudart.so.12")
    cache = machine.loader_cache("lib", layout=layout)
    printed = subprocess.check_output(["/sbin/ldconfig", "-p", "-C", cache], text=True)
    entries = ld_cache.entries(cache.read_bytes(), 62)
    assert sorted(entries) == sorted(re.findall(r"\t(\S+) \(libc6,x86-64.*\) => (.*)", printed))
    if layout != "old":
        assert [path for name, path in entries if name == "libcudart.so.12"] == [plain, tuned]


EXTREMES = [struct.pack("<Q", n) for n in (0, 1, 2**16 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1)]


@pytest.mark.parametrize("name", READERS)
def test_a_mutated_file_is_read_or_refused(name):
    with needing_tools():
        originals = samples(name)
    assert all(READERS[name](original) for original in originals)
    patch = st.tuples(
        st.integers(0, 700) | st.integers(0, 20_000),
        st.sampled_from(EXTREMES) | st.binary(max_size=4),
    )

    @seeded
    @given(
        st.sampled_from(originals), st.lists(patch, max_size=4), st.none() | st.integers(0, 9000)
    )
    def check(original, patches, length):
        data = bytearray(original)
        for offset, value in patches:
            data[offset % len(data) : offset % len(data) + len(value)] = value
        with contextlib.suppress(Flaw):
            assert READERS[name](bytes(data[:length])) is not None

    check()
    for finding in Path(__file__).parent.glob(f"data/fuzz/{name}-*"):
        with contextlib.suppress(Flaw):
            assert READERS[name](finding.read_bytes()) is not None


def test_every_prefix_of_a_library_is_refused():
    (whole,) = samples("elf")
    for length in range(len(whole)):
        with pytest.raises(Flaw):
            read_elf(whole[:length])


@seeded
@given(
    st.dictionaries(
        st.binary(max_size=72), st.lists(st.tuples(*[st.integers(0, 2**32 - 1)] * 2), max_size=5)
    )
)
def test_profiles_round_trip(runs_by_key):
    profiles = {key: page_profiles.pack_runs(runs) for key, runs in runs_by_key.items()}
    assert page_profiles.decode(page_profiles.encode(profiles)) == profiles


@seeded
@given(
    st.lists(
        st.builds(
            manifest.Pin, *[st.text()] * 4, *[st.none() | st.text()] * 2, *[st.integers()] * 2
        ),
        max_size=3,
    )
)
def test_manifests_round_trip(pins):
    content = manifest.Manifest("linux-x86_64", None, tuple(pins))
    assert manifest.decode(manifest.encode(content)) == content
