import json
from dataclasses import replace

import pytest

from torchtwin_harness.cli import main
from torchtwin_reports import Library, Result, compare_runs, write_reports


def with_counts(run, **changes):
    results = [replace(r, counts=changes.get(r.id.split("/")[1], r.counts)) for r in run.results]
    return replace(run, results=tuple(results))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"add": {"diverge": 1}}, "broke"),
        ({"lu": {"crash": 1}}, "broke"),
        ({"sort": {"crash": 3}}, "broke"),
        ({"gelu": {"pass": 4}}, "mended"),
        ({"gelu": {"pass": 3, "diverge": 1}}, "improved"),
        ({"div": {"diverge": 1}}, "new"),
        ({"gelu": {"invalid": 4}}, "gone"),
    ],
)
def test_a_change_lands_in_one_list(run, change, kind):
    changes = compare_runs(run, with_counts(run, **change))
    assert [name for name, found in vars(changes).items() if found] == [kind]


def test_counts_of_cases_are_not_compared_across_seeds(run):
    changes = compare_runs(run, replace(with_counts(run, sort={"crash": 3}), seed=8))
    assert not changes.broke
    assert "seeds differ" in changes.notes[0]


def test_diff_exits_1_only_on_a_regression(run, tmp_path, capsys):
    worse = with_counts(run, add={"diverge": 1})
    write_reports(run, tmp_path / "a")
    write_reports(replace(worse, results=(*worse.results, Result("ops/new/bool", {"crash": 1}))), tmp_path / "b")
    assert main(["diff", str(tmp_path / "a"), str(tmp_path / "b")]) == 1
    output = capsys.readouterr().out
    assert "ops/add/int16 pass → diverge (1 of 1 fail)" in output
    assert "2 broke, 0 mended, 0 improved, 1 new" in output
    assert main(["diff", str(tmp_path / "b"), str(tmp_path / "a" / "report.json")]) == 0
    assert main(["diff", str(tmp_path / "a"), str(tmp_path / "absent")]) == 2


def test_report_renders_a_saved_run_again(run, tmp_path):
    page = write_reports(run, tmp_path)
    before = page.read_text()
    page.unlink()
    assert main(["report", str(tmp_path / "report.json")]) == 0
    assert page.read_text() == before


def test_report_sets_several_runs_side_by_side(run, tmp_path):
    write_reports(run, tmp_path / "a")
    write_reports(replace(run, target=Library("other"), results=run.results[:2], findings=()), tmp_path / "b")
    assert main(["report", str(tmp_path / "a"), str(tmp_path / "b"), "--out", str(tmp_path)]) == 0
    table = (tmp_path / "scoreboard.md").read_text()
    assert "| `ops` | 22.2% (2 of 9) | 100% (2 of 2) |" in table
    assert "| `optimizers` | 0.0% (0 of 1) | not run |" in table
    assert "other" in (tmp_path / "scoreboard.html").read_text()


def test_report_prints_the_schema(capsys):
    assert main(["report", "--schema"]) == 0
    assert json.loads(capsys.readouterr().out)["properties"]["version"] == {"const": 2}


def test_a_flaky_id_breaks_and_one_that_is_no_longer_observed_is_not_mended(run):
    flaky = with_counts(run, add={"pass": 9, "flaky": 1})
    assert len(compare_runs(run, flaky).broke) == 2
    assert not compare_runs(flaky, with_counts(run, add={"pass": 7, "flaky": 3})).broke
    changes = compare_runs(run, replace(with_counts(run, gelu={"unobserved": 4}), unobservable=("gradient",)))
    assert (changes.mended, len(changes.gone), changes.notes) == ([], 1, ["The new run did not observe: gradient."])


def test_a_fleeting_failure_of_version_1_is_still_told(run, tmp_path, capsys):
    write_reports(replace(run, results=(Result("ops/add/bool", {"pass": 2}, fleeting="got 1"),)), tmp_path)
    (path := tmp_path / "report.json").write_text(path.read_text().replace('"version":2', '"version":1'))
    assert main(["report", str(tmp_path)]) == 0
    assert "Failed once, and was not counted: ops/add/bool: got 1" in capsys.readouterr().out
