import json
from dataclasses import replace

import pytest

from torchtwin_harness.cli import main
from torchtwin_reports import Library, Result, compare_runs, load_run, write_reports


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
        ({"lu": {"pass": 47, "invalid": 1}}, "mended"),
        ({"gelu": {"pass": 3, "diverge": 1}}, "improved"),
        ({"gelu": {"pass": 1, "invalid": 3}}, "unproven"),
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


def filled(changes):
    return [name for name, found in vars(changes).items() if found and name != "notes"]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ({}, {"selection": ("--axis", "empty")}, "unproven"),
        ({"selection": ("--axis", "nan")}, {"selection": ("--axis", "empty")}, "unproven"),
        ({}, {"selection": ("--generated-only", "-k", "gelu")}, "unproven"),
        ({}, {"seed": 8}, "unproven"),
        ({}, {"sampled": True}, "unproven"),
        ({"corpus": "a1"}, {"corpus": "b2"}, "unproven"),
        ({}, {"selection": ("-k", "gelu"), "corpus": "b2"}, "mended"),
        ({"selection": ("--axis", "nan")}, {}, "mended"),
    ],
)
def test_only_a_run_that_keeps_the_old_cases_mends(run, old, new, kind):
    changes = compare_runs(replace(run, **old), replace(with_counts(run, gelu={"pass": 4}), **new))
    assert (filled(changes), bool(changes.notes)) == ([kind], True)


def test_a_pass_by_the_targets_own_tolerance_mends_nothing(run):
    old, new = (
        replace(run, results=(Result("ops/exp/float32", counts, tolerated=tolerated),))
        for counts, tolerated in (({"diverge": 4}, 0), ({"pass": 4}, 4))
    )
    assert filled(compare_runs(old, new)) == ["unproven"]


@pytest.mark.parametrize(("name", "kind"), [("gelu", "gone"), ("add", "broke")])
def test_what_is_no_longer_offered_has_not_improved(run, name, kind):
    new = replace(with_counts(run, **{name: {"unsupported": 4}}), not_offered={f"ops/{name}/*": "No."})
    assert filled(compare_runs(run, new)) == [kind]


@pytest.mark.parametrize(
    ("errors", "kinds"),
    [
        ({"value: finite for finite": 999.0}, ["broke"]),
        ({"value: NaN for finite": 0.0}, ["broke"]),
        ({"value: finite for finite": 3e-4}, []),
    ],
)
def test_an_error_that_grows_in_the_same_cases_breaks(run, errors, kinds):
    old, new = (
        replace(run, results=(Result("ops/neg/float32", {"diverge": 4}, errors=each),))
        for each in ({"value: finite for finite": 1e-4}, errors)
    )
    assert filled(compare_runs(old, new)) == kinds


def test_merge_does_not_write_over_a_part(run, tmp_path, capsys):
    write_reports(shard := replace(run, shard="1/2"), tmp_path)
    for part in (tmp_path, tmp_path / "report.json"):
        assert main(["merge", str(part), "--out", str(tmp_path)]) == 2
        assert "would replace its part" in capsys.readouterr().err
    assert load_run(tmp_path) == shard


def test_report_draws_nothing_beside_another_runs_json(run, tmp_path, capsys):
    write_reports(run, tmp_path / "a")
    page = write_reports(replace(run, seed=8), tmp_path / "b")
    before = page.read_text()
    assert main(["report", str(tmp_path / "a"), "--out", str(tmp_path / "b")]) == 2
    assert ("is of another run" in capsys.readouterr().err, page.read_text()) == (True, before)


def test_report_renders_a_run_whose_json_was_reformatted(run, tmp_path):
    write_reports(run, tmp_path)
    (path := tmp_path / "report.json").write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    assert main(["report", str(tmp_path)]) == 0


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
