"""Only what we wrote is replaced or deleted."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from torchtwin_harness.cli import main
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.findings.output import publish
from torchtwin_harness.reference import cache
from torchtwin_reports import load_run
from torchtwin_reports.marks import is_foreign

NEG = ["-k", "^ops/neg/int16$", "--shrink-time", "0"]
STORED = Path(__file__).parents[2] / "stored/7990168"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("report.md", ["check", *NEG, "--out"]),
        ("junit.xml", ["merge", STORED, "--out"]),
        ("report.html", ["report", STORED, "--out"]),
        ("scoreboard.md", ["report", STORED, STORED, "--out"]),
        ("bench.json", ["bench", "--out"]),
        ("index.json", ["export", *NEG[:2]]),
    ],
)
def test_a_command_refuses_to_replace_a_users_file(tmp_path, capsys, name, words):
    (tmp_path / name).write_text("## Mine\n")
    assert main([*map(str, words), str(tmp_path)]) == 2
    assert f"{name} was not written by torchtwin" in capsys.readouterr().err
    assert contents(tmp_path) == {name: b"## Mine\n"}


def test_our_own_files_are_known_again(tmp_path):
    for runs in ([STORED], [STORED, STORED]):
        assert main(["report", *map(str, runs), "--out", str(tmp_path)]) == 0
    assert not any(map(is_foreign, [*tmp_path.iterdir(), *STORED.rglob("*.json")]))


def test_findings_are_removed_unless_they_are_a_corpus_or_the_users(project):
    wrong, findings = (
        ["check", "--target", project.target("wrong", "return real(x) + 1"), *NEG],
        project.folder / "report/findings",
    )
    project.run(*wrong)
    written = contents(findings)
    assert project.run("check", *NEG, "--corpus", "report/findings").returncode == 0
    assert contents(findings) == written != {}

    shutil.rmtree(findings)
    project.run(*wrong)
    (findings / "ops-neg-int16-value.py").write_text("# My notes")
    shutil.copy(findings / "ops-neg-int16-value.json", findings / "kept.json")
    assert "ops-neg-int16-value-2.py" in project.run(*wrong).stdout
    assert project.run("check", *NEG).returncode == 0
    assert contents(findings) == {
        "ops-neg-int16-value.py": b"# My notes",
        "kept.json": written["ops-neg-int16-value.json"],
    }


@pytest.mark.parametrize("link", ["", "ops-neg-float32-value.json"], ids=["folder", "file"])
def test_a_finding_to_which_a_corpus_links_is_not_removed(tmp_path, link):
    run, out, corpus = load_run(STORED), tmp_path / "report", tmp_path / "corpus"
    publish(run, out, 1)
    [case] = (out / "findings").glob("*.json")
    corpus.mkdir()
    (corpus / (link or "all")).symlink_to(out / "findings" / link)
    publish(replace(run, findings=()), out, 1, [str(corpus)])
    assert list((out / "findings").iterdir()) == [case]


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHTWIN_CACHE", str(tmp_path))
    ours = [tmp_path / "results" / name / cache.digest(name) for name in "abc"]
    theirs = [tmp_path / "results/a/table.csv", tmp_path / "results" / cache.digest("theirs")]
    for path in ours:
        cache.write(path, bytes(1000))
    for path in theirs:
        path.write_text("mine")
    for age, path in enumerate(theirs + ours):
        os.utime(path, (age, age))
    assert cache.read(ours[0])
    cache.trim(2100)
    assert [path.exists() for path in ours + theirs] == [True, False, True, True, True]
    monkeypatch.setenv("TORCHTWIN_CACHE_GB", "2GB")
    with pytest.raises(CannotRun, match="number of gigabytes"):
        cache.size_limit()


def test_a_run_that_overflows_the_cache_loses_its_largest_answers_and_not_its_first(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHTWIN_CACHE", str(tmp_path))
    sizes = {"run/first": 100, "run/large": 1000, "run/last": 100, "other/recent": 100}
    paths = [tmp_path / "results" / name.partition("/")[0] / cache.digest(name) for name in sizes]
    for age, (path, size) in enumerate(zip(paths, sizes.values())):
        cache.write(path, bytes(size))
        os.utime(path, (age, age))
    cache.trim(500, (str(tmp_path / "results/run"),))
    assert [path.exists() for path in paths] == [True, False, True, False]


def test_a_run_keeps_the_cache_within_its_size(project):
    (mine := project.folder / "cache/results/mine/table.csv").parent.mkdir(parents=True)
    mine.write_text("mine")
    environment = os.environ | {"TORCHTWIN_CACHE": str(project.folder / "cache"), "TORCHTWIN_CACHE_GB": "0"}
    assert project.run("check", "-k", "^random/randperm/global$", env=environment).returncode == 0
    assert [path for path in (project.folder / "cache").rglob("*") if path.is_file()] == [mine]
