import json
import shutil
import subprocess
import sys

from torchtwin_harness.findings.expectations import bundled
from torchtwin_harness.workers.worker import python_command
from torchtwin_reports import load_run

SCRIPT = """\
import sys
import torch
from torch import nn
if torch.cuda.is_available():
    torch.cuda.nvtx.mark("never runs")
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
for step in range(int(sys.argv[1])):
    optimizer.zero_grad()
    loss = torch.tanh(model(torch.full((2, 4), float(step)))).sum()
    loss.backward()
    optimizer.step()
    late = torch.sqrt(torch.tensor([float(step)]))
print(f"{loss:.3f}", torch.erfc(loss))
"""

PORT = """
import torch
from torchtwin_cases import Adapter, Unsupported

class Port(Adapter):
    def __init__(self, device=None):
        super().__init__(torch, device)
    def lookup(self, path, package="torch"):
        if path in ("erfc", "cuda.nvtx.mark"):
            raise Unsupported(f"torch.{path} is missing")
        if path == "sqrt":
            return lambda x: torch.sqrt(x.clamp(max=5))
        return super().lookup(path, package)
"""


def check(folder, *words):
    command = python_command(None, "torchtwin_harness.cli:main", ["check", "--out", "out", *words])
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_what_is_missing_and_the_first_call_that_diverges_are_named_with_their_line(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "port.py").write_text(PORT)
    done = check(tmp_path, "--target", "port.py", "--script", "train.py", "--", "12")
    assert "train.py would not run" in done.stdout, done.stderr
    run = load_run(tmp_path / "out")
    assert (run.script.missing, run.script.first_location, run.script.unchecked) == (("erfc",), "train.py:13", {})
    [wrong] = [finding for finding in run.findings if finding.status != "unsupported"]
    assert wrong.id.startswith("script/sqrt/train.py:13#") and "expected 3.0" in wrong.message
    steps = [result for result in run.results if result.id.startswith("script/optim.SGD.step/train.py:12#")]
    assert [result.status for result in steps] == ["pass", "pass"]
    # Both layers are called from one line. Each gives its first call and its tenth.
    assert sum(result.id.startswith("script/nn.functional.linear/") for result in run.results) == 4


def test_a_long_script_leaves_few_cases_and_its_own_results(tmp_path):
    (tmp_path / "long.py").write_text(
        "import torch\ntorch.manual_seed(0)\ndata = torch.zeros(10_000_000)\n"
        "for step in range(1, 1500):\n    x = torch.rand(step) * (step / 7)\n"
        "print(x.sum().item(), data.sum().item())\n"
    )
    command = python_command(None, "torchtwin_oracle.script.recorder:record", str(tmp_path), "long.py")
    printed = subprocess.check_output(command, cwd=tmp_path)
    assert printed == subprocess.check_output([sys.executable, "long.py"], cwd=tmp_path)
    index = json.loads((tmp_path / "index.json").read_text())
    assert index["calls"] > 2_990
    assert sum(case["name"] == "Tensor.mul" for case in index["cases"]) == 24 + 2
    assert "38 MB" in index["unchecked"]["Tensor.sum"]


def test_a_call_that_became_no_case_counts_against_the_score(tmp_path):
    (tmp_path / "large.py").write_text("import torch\ntorch.ones(2).abs()\ntorch.neg(torch.ones(9_000_000))\n")
    done = check(tmp_path, "--script", "large.py", "-k", "abs|neg")
    assert "Not checked: neg (its inputs hold 34 MB" in done.stdout, done.stdout + done.stderr
    statuses = {result.id: result.status for result in load_run(tmp_path / "out").results}
    assert statuses["script/neg/unchecked"] == "unobserved"
    assert "some calls not checked" in (tmp_path / "out/badge.svg").read_text()


def test_a_script_that_fails_on_pytorch_or_is_absent_cannot_be_checked(tmp_path):
    (tmp_path / "port.py").write_text("Tensor = int")
    (tmp_path / "bad.py").write_text("raise SystemExit(3)")
    assert "status 3 on PyTorch itself" in check(tmp_path, "--target", "port.py", "--script", "bad.py").stderr
    assert "there is no file" in check(tmp_path, "--script", "absent.py").stderr
    assert "for --script" in check(tmp_path, "ops/add").stderr


def test_a_script_that_agrees_would_run_and_leaves_the_expectations_alone(tmp_path):
    (tmp_path / "fine.py").write_text("import torch\nfrom torch import Tensor\nprint(torch.ones(2).exp())\n")
    shutil.copy(bundled("torchtwin"), tmp_path / "known.toml")
    done = check(tmp_path, "--script", "fine.py", "--expectations", "known.toml", "--update-expectations")
    assert "fine.py would run, and every call that was checked agrees" in done.stdout, done.stdout + done.stderr
    assert "0 added, 0 removed" in done.stdout
