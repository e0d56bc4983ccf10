import json
import math
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from torchtwin_reports import (
    Accuracy,
    Benchmark,
    ReportError,
    Result,
    from_json,
    load_benchmark,
    load_run,
    schema,
    to_json,
    write_benchmark,
    write_reports,
)


def test_a_run_reads_back_whole(run, tmp_path):
    write_reports(run, tmp_path)
    assert load_run(tmp_path) == run
    assert {p.name for p in tmp_path.iterdir()} == {"report.json", "report.html", "report.md", "junit.xml", "badge.svg"}


def test_json_keeps_a_targets_text_exactly(hostile_run, tmp_path):
    write_reports(hostile_run, tmp_path)
    assert load_run(tmp_path).results == hostile_run.results


def test_files_follow_their_schemas(run, benchmark_run, tmp_path):
    write_reports(run, tmp_path)
    write_benchmark(benchmark_run, tmp_path)
    assert load_benchmark(tmp_path) == benchmark_run
    jsonschema.validate(json.loads((tmp_path / "bench.json").read_text()), schema(Benchmark))
    document = json.loads((tmp_path / "report.json").read_text())
    jsonschema.validate(document, schema())
    document["results"][0]["counts"] = {"fine": 1}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema())


def test_a_report_with_only_the_first_versions_required_fields_opens(tmp_path):
    (tmp_path / "old.json").write_text(
        '\ufeff{"format": "torchtwin-report", "version": 1, "target": {"name": "a"}, "reference": {"name": "b"},\r\n'
        ' "results": [{"id": "ops/add/bool", "counts": {"pass": 2}}]}',
        encoding="utf-8",
    )
    assert load_run(tmp_path / "old.json").results == (Result("ops/add/bool", {"pass": 2}),)


def test_a_report_of_version_1_has_the_selection_of_its_command(run, tmp_path):
    command = ["torchtwin", "check", "-k", "^ops/", "--seed", "7", "--axis=nan", "--generated-only", "--", "-k", "own"]
    document = {"format": "torchtwin-report", "version": 1, **to_json(run), "command": command}
    del document["selection"]
    (tmp_path / "report.json").write_text(json.dumps(document))
    assert load_run(tmp_path).selection == ("-k", "^ops/", "--axis", "nan", "--generated-only")


@pytest.mark.parametrize("name", ["report.md", "report.html", "junit.xml", "badge.svg", "report.json"])
def test_a_file_that_was_edited_is_kept_under_a_free_name(run, tmp_path, capsys, name):
    write_reports(run, tmp_path)
    path, edits = tmp_path / name, {}
    ours = path.read_bytes()
    for number, place in enumerate([len(ours), len(ours) - 60], 1):  # after the seal, and before it
        path.write_bytes(ours[:place] + b"My notes" + ours[place:])
        edits[f"{path.stem}.kept-{number}{path.suffix}"] = path.read_bytes()
        write_reports(run, tmp_path)
    assert {kept.name: kept.read_bytes() for kept in tmp_path.glob("*.kept-*")} == edits
    assert capsys.readouterr().err.count("is kept as") == 2


def test_no_copy_is_kept_of_a_file_that_only_has_other_line_ends(hostile_run, tmp_path):
    write_reports(hostile_run, tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write_reports(hostile_run, tmp_path)
    assert not list(tmp_path.glob("*.kept-*"))


@pytest.mark.parametrize("format", ["case", "benchmark", "export"])
def test_a_file_in_another_of_our_formats_is_not_replaced(run, tmp_path, format):
    (path := tmp_path / "report.json").write_text(text := json.dumps({"format": f"torchtwin-{format}", "version": 1}))
    with pytest.raises(ReportError, match="is not replaced"):
        write_reports(run, tmp_path)
    assert path.read_text() == text


def test_numpy_scalars_and_infinities_become_strict_json():
    assert from_json(Accuracy, to_json(Accuracy(math.inf, np.float32(0.5)))) == Accuracy(None, 0.5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": "torchtwin-rep', "cut short"),
        ("[1]", "not a report.json"),
        ("[" * 100_000, "nested too deeply"),
        ('{"format": "torchtwin-report", "version": 1, "seconds": 1e999}', "not a finite number"),
        ('{"format": "torchtwin-report", "version": 99}', "version 99.*upgrade"),
        ('{"format": "torchtwin-report", "version": 1, "target": {"name": 3}}', r"damaged.*target\.name"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, complaint):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(ReportError, match=complaint):
        load_run(tmp_path)


def test_a_full_disk_leaves_the_old_report_whole(run, tmp_path, monkeypatch):
    write_reports(run, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    write = Path.write_bytes

    def fill_up(path, data):
        write(path, data[:10] if b"<testsuite" in data else data)
        if b"<testsuite" in data:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(ReportError, match="No space left"):
        write_reports(replace(run, seed=8), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_report_takes_in_the_benchmark_of_its_own_target_only(run, benchmark_run, tmp_path):
    page = write_reports(run, tmp_path)
    write_benchmark(replace(benchmark_run, target=run.reference), tmp_path)
    assert "Small ops" not in write_reports(run, tmp_path).read_text()
    write_benchmark(benchmark_run, tmp_path)
    assert "Small ops" in page.read_text()
    assert "Small ops" in write_reports(run, tmp_path).read_text()
