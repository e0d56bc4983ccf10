import os
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest

from torchtwin_cases import Builder, Case, codec, host, torch
from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.planted import catalogue
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec

NEG = ["-k", "^ops/neg/int16$"]


def counting(project, wrong):
    """A target whose `neg` is off by one in the calls whose number `n` meets a condition."""
    neg = f"calls.append(1)\nn = len(calls)\nreturn real(x) + int({wrong})"
    return ["check", "--target", project.target("racy", neg, "calls = []"), *NEG]


@pytest.mark.parametrize(("wrong", "first", "rate"), [("n >= 200", 200, 0.8), ("n % 50 == 0", 50, 0.02)])
def test_a_fault_that_needs_many_calls_fails_the_run_with_its_rate_and_values(project, wrong, first, rate):
    done = project.run(*counting(project, wrong))
    [finding] = project.report()["findings"]
    flakiness = finding["flakiness"]
    assert (done.returncode, finding["status"], flakiness["first"]) == (1, "flaky", first)
    assert flakiness["failures"] / flakiness["runs"] == pytest.approx(rate, rel=0.2)
    [(answer, count)] = flakiness["seen"].items()
    out = project.folder / "report"
    junit = ElementTree.parse(out / "junit.xml").find(".//failure")
    assert all(
        f"{count} times: {answer}" in text for text in (done.stdout, (out / "report.md").read_text(), junit.text)
    )
    assert junit.get("type") == "flaky"

    script = out / "findings/ops-neg-int16-flaky-value.py"
    assert project.run("replay", script, "--target", "racy").returncode == 1
    if first == 200:
        path = os.pathsep.join([str(project.folder), *sys.path])
        ran = subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": path}, capture_output=True)
        assert b"AssertionError" in ran.stderr


def test_a_failure_that_never_comes_back_fails_the_run(project):
    once = "if x.numel() and not os.path.exists('failed'):\n    open('failed', 'w').close()\n    return real(x) + 1"
    done = project.run("check", "--target", project.target("once", f"{once}\nreturn real(x)"), *NEG)
    [finding] = project.report()["findings"]
    assert (done.returncode, finding["flakiness"]["failures"], finding["flakiness"]["first"]) == (1, 1, None)


def test_a_steady_fault_beside_a_flaky_one_is_confirmed(project):
    assert project.run(*counting(project, "n == 3 or bool((x == 7).any())")).returncode == 1
    assert ("diverge", True) in [(each["status"], each["confirmed"]) for each in project.report()["findings"]]


def test_a_flaky_fault_can_be_known_and_excuses_no_steady_one(project):
    known = ["--expectations", "known.toml"]
    assert project.run(*counting(project, "n >= 200"), *known, "--update-expectations").returncode == 0
    assert project.run(*counting(project, "n >= 200"), *known).returncode == 0
    assert project.run(*counting(project, "True"), *known, "--shrink-time", "0").returncode == 1


def test_what_varies_in_pytorch_too_is_not_flaky(project):
    b = Builder()
    calls = b.let("calls", host.vars(host.sys.modules["torch"]).setdefault("calls", []))
    b.do(calls.append(1))
    b.observe("late", torch.tensor(host.operator.mod(host.len(calls), 10) > 8))
    (project.folder / "corpus").mkdir()
    (project.folder / "corpus/case.json").write_text(codec.dumps("case", id="own/varies/case", case=Case(b.program())))
    project.run("check", "--target", "torch", "-k", "^own/", "--corpus", "corpus", "--no-cache")
    assert project.counts() == {"own/varies/case": {"invalid": 1}}


def test_the_planted_races_are_found():
    with closing(Checker(Settings(TargetSpec("torch"), select="^ops/(sinh|exp2)/"))) as checker:
        for name in ("sinh_of_halves_is_wrong_once_in_50_calls", "exp2_loses_its_gradient_once_in_50_passes"):
            assert hunt(catalogue()[name], checker).flakiness.failures > 1
