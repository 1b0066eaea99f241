"""Coverage-guided fuzzing: `pip install atheris; python -m tests.fuzz READER SECONDS`.

An input that fails is written to tests/data/fuzz/, where test_formats.py replays it.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["async_pathfinder._formats"]):
    from async_pathfinder._flaws import Flaw

    from .readers import READERS, samples


def read(data):
    with contextlib.suppress(Flaw):
        READERS[name](data)


name, seconds = sys.argv[1:]
findings = Path(__file__).with_name("data") / "fuzz"
findings.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as corpus:
    for number, sample in enumerate(samples(name)):
        Path(corpus, str(number)).write_bytes(sample)
    limits = [f"-max_total_time={seconds}", "-timeout=5", "-rss_limit_mb=1024"]
    atheris.Setup([sys.argv[0], corpus, *limits, f"-artifact_prefix={findings}/{name}-"], read)
    atheris.Fuzz()
