"""The manual's examples run, and its links lead somewhere."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from torchtwin_harness.findings import expectations
from torchtwin_harness.sources import corpus

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(source, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, source in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), 1)
]


@pytest.mark.parametrize("source", EXAMPLES)
def test_an_example_runs(source, tmp_path):
    (tmp_path / "mylib.py").write_text("from torchtwin import *\n")
    (tmp_path / "known.toml").write_text("version = 1\n")
    (tmp_path / "example.py").write_text(source)
    if "load_run" in source:
        check = [sys.executable, "-m", "torchtwin_harness", "check", "-k", "^ops/neg/int8$", "-j", "1"]
        subprocess.run(check, cwd=tmp_path, check=True, capture_output=True)
    finished = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(("language", "read"), [("toml", expectations.load), ("json", corpus.read_case)])
def test_an_example_of_a_format_reads(language, read, tmp_path):
    [text] = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs/formats.md").read_text(), re.M | re.S)
    (tmp_path / "example").write_text(text)
    assert read(tmp_path / "example")


@pytest.mark.parametrize("module", ["torchtwin_harness.testing", "torchtwin_cases", "torchtwin_reports"])
def test_the_manual_lists_the_harnesss_public_names(module):
    [row] = re.findall(rf"^\| `{module}` \|(.*)", (ROOT / "docs/cli.md").read_text(), re.M)
    assert sorted(re.findall(r"`(\w+)`", row)) == sorted(importlib.import_module(module).__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
