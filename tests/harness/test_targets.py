import os
import subprocess
import sys

import pytest

from torchtwin_cases import Builder, Data, torch
from torchtwin_harness.cli import main
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_harness.workers.worker import Worker
from torchtwin_reports import load_run

ADAPTER = """
import numpy
from torchtwin_cases import Adapter

class Mine(Adapter):
    version = "7.7"
    def __init__(self, device=None):
        super().__init__(numpy, device)
"""


def test_an_adapter_is_found_by_entry_point_or_file_and_a_broken_one_says_why(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(ADAPTER)
    (metadata := tmp_path / "mine-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[torchtwin.adapters]\ngood = mine:Mine\nbad = absent_library:X\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["targets", "good", str(tmp_path / "mine.py")]) == 0
    assert main(["targets", "bad"]) == 1
    good, file, bad = capsys.readouterr().out.splitlines()
    assert "from mine" in good and "ready, version 7.7" in good and "ready, version 7.7" in file
    assert "No module named 'absent_library'" in bad


def test_another_interpreter_needs_only_numpy_and_its_library(tmp_path, capsys):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "only_there.py").write_text("Tensor = int\n__version__ = '3.3'\n")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path / "theirs"} exec {sys.executable} "$@"\n')
    os.chmod(python, 0o755)
    assert main(["targets", "only_there"]) == 1
    assert main(["targets", "only_there", "--target-python", str(python)]) == 0
    assert "ready, version 3.3" in capsys.readouterr().out


def test_tensors_are_made_on_the_device_and_an_absent_one_ends_the_run():
    b = Builder()
    b.observe("devices", [torch.neg(Data.of([1.0])).device, torch.ones(1).device])
    with Worker(TargetSpec("torch", device="meta")) as worker:
        assert [device.name for device in worker.run([b.program()])[0].observations[0].value] == ["meta", "meta"]
    with (
        Worker(TargetSpec("torch", device="nowhere")) as worker,
        pytest.raises(CannotRun, match=r"nowhere.*another --device"),
    ):
        worker.run([b.program()])


def check(folder, *words):
    environment = os.environ | {"TORCHTWIN_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "torchtwin_harness", "check", "--depth", "quick", *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_fault_of_one_device_is_found_there_and_its_script_goes_there(tmp_path):
    (tmp_path / "backend.py").write_text(
        "import torch\n"
        "def neg(x, **kwargs):\n    return torch.neg(x, **kwargs).to(torch.float64 if x.is_meta else x.dtype)\n"
        "def __getattr__(name):\n    return getattr(torch, name)\n"
    )
    check(tmp_path, "--target", "backend", "--device", "meta", "-k", "^ops/(neg|t)/float32", "--axis", "database")
    run = load_run(tmp_path / "report")
    assert (run.target.device, [result.status for result in run.results]) == ("meta", ["diverge", "unobserved"])
    [finding] = run.findings
    ran = subprocess.run([sys.executable, "-c", finding.script], cwd=tmp_path, capture_output=True, text=True)
    assert finding.symptom == "dtype" and "AssertionError" in ran.stderr


def test_a_back_end_has_its_own_version_and_its_findings_name_their_overloads(tmp_path):
    (tmp_path / "chip.py").write_text(
        "import sys, torch\nfrom torchtwin_cases import Adapter\n__version__ = '4.2'\n"
        "class Chip(Adapter):\n"
        "    def __init__(self, device):\n"
        "        torch.meta = sys.modules[__name__]\n"
        "        super().__init__(torch, device)\n"
        "    def lookup(self, path, package='torch'):\n"
        "        return super().lookup('isnan' if path == 'neg' else path)\n"
    )
    check(tmp_path, "--target", "chip.py", "--device", "meta", "-k", "^ops/neg/int16", "--axis", "database")
    run = load_run(tmp_path / "report")
    assert run.target.version.startswith("4.2 (chip, with torch 2.")
    assert [finding.overloads for finding in run.findings] == [("aten::neg",)]
    assert "aten::exp" in run.unreached and "aten::neg" not in run.unreached


def test_the_answers_come_from_the_reference_python_and_are_cached_apart(tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    (metadata := theirs / "torch-9.9.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: torch\nVersion: 9.9\n")
    (theirs / "sitecustomize.py").write_text("import torch\ntorch.optim.SGD.step = lambda self, closure=None: None\n")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={theirs} exec {sys.executable} "$@"\n')
    os.chmod(python, 0o755)
    words = ["-k", "^optimizers/SGD/options", "--shrink-time", "0"]
    assert check(tmp_path, *words).returncode == 0
    done = check(tmp_path, *words, "--reference-python", str(python))
    assert done.returncode == 1 and "against torch 9.9" in done.stdout, done.stdout + done.stderr
    assert "cannot start absent" in check(tmp_path, *words, "--reference-python", "absent").stderr
