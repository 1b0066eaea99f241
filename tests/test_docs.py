import os
import re
import subprocess
import sys

import pytest

from async_pathfinder._catalog import COMPONENTS
from benchmarks.installs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
SAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"(?s)```(python|console)\n(.*?)```", page.read_text())
    )
]


@pytest.mark.parametrize(("language", "code"), SAMPLES)
def test_samples_run(language, code, real, tmp_path):
    env = {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin",
        "PYTHONPATH": f"{REPOSITORY}:{real('small-cu13')}",
        "HOME": str(tmp_path),
    }
    command = (
        [sys.executable, "-c", code]
        if language == "python"
        else ["sh", "-ec", code.replace("$ ", "")]
    )
    assert subprocess.check_output(command, env=env, cwd=tmp_path, text=True).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_names_and_variables_are_the_catalogs():
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| (.*) \|$",
        (REPOSITORY / "docs/api.md").read_text().split("## Names")[1],
    )
    listed = [(kind, name.strip("`")) for kind, names in rows for name in names.split(", ")]
    assert listed == [(row.kind, row.name) for row in COMPONENTS.values()]
    order = (REPOSITORY / "docs/search-order.md").read_text()
    assert [
        v for row in COMPONENTS.values() for v in row.package.variables if f"`{v}`" not in order
    ] == []
