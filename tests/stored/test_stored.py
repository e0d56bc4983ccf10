"""What a release stored opens, whole. Each folder here was written by `make_files.py` at the commit of its name."""

import gzip
import importlib
import operator
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import torchtwin as torch
from torchtwin_cases import codec
from torchtwin_harness.findings import expectations
from torchtwin_harness.sources import corpus
from torchtwin_reports import load_benchmark, load_run

HERE = Path(__file__).parent
MADE = runpy.run_path(str(HERE / "make_files.py"))


@pytest.fixture(params=[path.parent for path in sorted(HERE.glob("*/report.json"))], ids=lambda path: path.name)
def folder(request):
    return request.param


def read(path):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else torch.load(path, weights_only=False)


def command(folder, *words):
    return subprocess.run([sys.executable, "-m", "torchtwin_harness", *words], cwd=folder, capture_output=True)


@pytest.mark.parametrize("name", ["values.pt", "values-legacy.pt", "values.pickle"])
def test_tensors(folder, name):
    stored = read(folder / name)
    assert repr(stored) == repr(MADE["values"]())
    assert stored["views"][1].stride() == (1, 4)


@pytest.mark.parametrize("name", ["module.pt", "module.pickle"])
def test_a_whole_module(folder, name):
    x = MADE["model_input"]()
    torch.testing.assert_close(read(folder / name)(x), MADE["model"]()(x))


def test_a_state_dict(folder):
    torch.testing.assert_close(torch.load(folder / "state.pt"), MADE["model"]().state_dict())


def test_other_objects(folder):
    stored, made = read(folder / "objects.pickle"), MADE["objects"]()
    assert stored.keys() == made.keys()
    for name in ("ops", "format", "limits", "named result", "distribution", "buffer"):
        assert repr(stored[name]) == repr(made[name])
    assert (stored["untyped"].tolist(), stored["typed"].tolist()) == ([0, 1, 2, 3], [1.0, 2.0])
    assert torch.equal(stored["generator"].get_state(), made["generator"].get_state())
    assert stored["dataset"][2] == (2,)
    assert stored["scheduler"].get_last_lr() == [0.25]
    torch.testing.assert_close(*(each["scheduler"].optimizer.state_dict()["state"] for each in (stored, made)))


def test_every_public_function_and_class(folder):
    for name, stored in pickle.loads(gzip.decompress((folder / "names.pickle.gz").read_bytes())).items():
        current = operator.attrgetter(name.partition(".")[2])(importlib.import_module("torchtwin"))
        assert pickle.dumps(pickle.loads(stored)) == pickle.dumps(current), name


def test_a_case_still_shows_its_fault(folder, tmp_path):
    [path] = (folder / "findings").glob("*.json")
    (tmp_path / "faulty.py").write_text(MADE["FAULTY"])
    assert corpus.read_case(path)[0] == "ops/neg/float32"
    assert [command(tmp_path, "replay", path, "--target", name).returncode for name in ("faulty", "torchtwin")] == [
        1,
        0,
    ]


def test_an_export_still_judges(folder, tmp_path):
    (tmp_path / "faulty.py").write_text(MADE["FAULTY"].replace("torchtwin.neg", "torchtwin.abs"))
    for target, status in (("faulty", 1), ("torchtwin", 0)):
        assert command(tmp_path, "check", "--from", folder / "export", "--target", target).returncode == status
    assert sum(result.counts["pass"] for result in load_run(tmp_path / "report").results) == 18


def test_a_case_keeps_what_its_axes_told_the_judge(folder):
    lines = [line for path in folder.rglob("*.jsonl.gz") for line in gzip.decompress(path.read_bytes()).splitlines()]
    cases = [codec.loads("recording", line)["case"] for line in lines]
    for axis, field in {"out": "writes_out", "nan": "extreme", "bad_shape": "misshapen"}.items():
        assert {getattr(case, field) for case in cases if axis in case.axes} == {True}


def test_expectations(folder):
    known = expectations.load(folder / "known.toml")
    assert [(each.pattern, each.symptoms) for each in known] == [
        (f"ops/neg/{d}", ("value",)) for d in ("float32", "int8")
    ]


def test_a_report_and_a_benchmark(folder, tmp_path):
    [finding] = load_run(folder / "report.json").findings
    assert (finding.ids, finding.symptom) == (("ops/neg/float32", "ops/neg/int8"), "value")
    assert len(load_benchmark(folder / "bench.json").timings) == 6
    assert command(tmp_path, "report", folder / "report.json", "--out", "again").returncode == 0
