"""Runs that say nothing, or not all, about the target."""

import os
import subprocess
import sys

import pytest
import torch as pytorch

from torchtwin_cases import Builder, Case, codec, host, torch
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.sources import corpus
from torchtwin_harness.testing import compare

ADAPTER = """
import torchtwin
from torchtwin_cases import Adapter
class Blind(Adapter):
    unobservable = frozenset({!r})
    def __init__(self, device=None):
        super().__init__(torchtwin, device)
"""


def own_case(project, b):
    (project.folder / "corpus").mkdir()
    (project.folder / "corpus/case.json").write_text(codec.dumps("case", id="own/one/case", case=Case(b.program())))
    return ["check", "-k", "^own/", "--corpus", "corpus"]


def test_a_run_without_a_valid_case_does_not_pass(project):
    b = Builder()
    b.observe("refused", torch.ones(2) + torch.ones(3))
    check, merge = own_case(project, b), ["merge", "report", "--out", "merged"]
    for words in (check, [*check, "--expectations", "k.toml", "--update-expectations"], merge):
        done = project.run(*words)
        assert (done.returncode, "no valid case ran" in done.stderr) == (2, True)
    assert project.run("diff", "report", "report").returncode == 2


def negation():
    b = Builder()
    b.observe("result", torch.neg(torch.ones(2)))
    return b


def test_a_target_that_offers_no_selected_id_passes_neither_check_nor_pytest(project):
    check = own_case(project, negation())
    (project.folder / "corpus/other.json").write_text(
        codec.dumps("case", id="own/two/case", case=Case(negation().program()))
    )
    (project.folder / "choosy.py").write_text(ADAPTER.format([]) + "    not_offered = {'own/one/*': 'No.'}")
    done = project.run(*check, "--target", "choosy.py", "-k", "^own/one")
    assert (done.returncode, "no selected id is offered" in done.stderr) == (2, True)
    (project.folder / "test_mine.py").write_text(
        "from torchtwin_harness.testing import conformance_tests\n"
        "test_none = conformance_tests('choosy.py', select='^own/one', corpus=['corpus'])\n"
        "test_some = conformance_tests('choosy.py', select='^own/', corpus=['corpus'])\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project.folder, capture_output=True, text=True)
    assert "FAILED test_mine.py::test_none" in done.stdout
    assert "1 failed, 1 passed, 1 xfailed" in done.stdout


def test_a_run_from_an_export_tells_what_the_export_left_out(project):
    selection = [*own_case(project, negation())[1:], "--without-axis", "nan"]
    assert project.run("export", "cases", *selection, "--shard", "1/1").returncode == 0
    assert project.run("check", "--from", "cases", "-k", "one").returncode == 0
    report = project.report()
    assert (report["selection"], report["shard"]) == (["-k", "^own/", "--without-axis", "nan", "-k", "one"], "1/1")
    assert report["corpus"] == corpus.digest([project.folder / "corpus"]) != ""
    assert "partial, selected" in (project.folder / "report/badge.svg").read_text()


def test_a_corpus_must_hold_a_case_and_may_link_to_it(project):
    own_case(project, negation())
    (mine := project.folder / "mine").mkdir()
    (mine / "finding.py").touch()
    with pytest.raises(CannotRun, match="holds no case"):
        corpus.load([mine])
    (mine / "linked").symlink_to(project.folder / "corpus")
    (mine / "loop").symlink_to(mine)
    assert len(corpus.load([mine])["own/one/case"]) == 1


@pytest.mark.parametrize("signal", ["SIGPROF", "SIGKILL"])  # the first is how a case's time runs out
def test_a_reference_that_was_stopped_is_asked_again_in_the_next_run(project, signal):
    (project.folder / "busy").touch()
    b = Builder()
    b.do(host.exec(f"import os, signal\nif os.path.exists('busy'): signal.raise_signal(signal.{signal})"))
    b.observe("result", torch.neg(torch.ones(2)))
    check = [*own_case(project, b), "--target", project.target("wrong", "return x")]
    environment = os.environ | {"TORCHTWIN_CACHE": str(project.folder / "cache")}
    assert project.run(*check, env=environment).returncode == 2
    (project.folder / "busy").unlink()
    assert project.run(*check, "--shrink-time", "0", env=environment).returncode == 1


def test_an_id_whose_gradients_were_not_observed_does_not_pass_and_every_output_says_so(project):
    (project.folder / "blind.py").write_text(ADAPTER.format(["gradient"]))
    done = project.run("check", "--target", "blind.py", "-k", "^ops/neg/(float32|int16)")
    assert (done.returncode, "1 of 2" in done.stdout) == (0, True)
    out = project.folder / "report"
    for text in (done.stdout, *((out / name).read_text() for name in ("report.md", "report.html", "junit.xml"))):
        assert "Not observed, as the target does not tell: gradient. For that reason 1 id does not pass." in text
    assert "gradient not observed" in (out / "badge.svg").read_text()


def test_a_target_that_hides_its_memory_passes_no_lifetime(project):
    (project.folder / "blind.py").write_text(ADAPTER.format(["leak", "live_tensors", "native_bytes"]))
    assert project.run("check", "--target", "blind.py", "-k", "^lifetimes/SGD/step").returncode == 2
    assert [set(counts) for counts in project.counts().values()] == [{"unobserved"}]


def test_a_named_dtype_runs_at_quick_depth(project):
    def listed(pattern):
        return project.run("check", "--depth", "quick", "--list", "-k", pattern).stdout.split()

    names = ["abs", "add", "cos", "exp", "log", "mul", "neg", "sin"]
    assert listed(f"^ops/({'|'.join(names)})/float64") == [f"ops/{name}/float64" for name in names]
    assert len(listed("^ops/neg/")) == 3


def seven(*args, **kwargs):
    return pytorch.tensor(7)


def floor_divide(x, y, rounding_mode):
    return pytorch.div(x, y, rounding_mode=rounding_mode)


def contiguous(x, **kwargs):
    return x.contiguous(**kwargs)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("expand", "diverge"), ("uniform", "nothing vouches for it")],
)
def test_compare_passes_no_function_that_was_wrong_or_never_called(name, complaint):
    with pytest.raises(AssertionError, match=complaint):
        compare(name, seven, dtypes=["float64"], depth="quick")


def test_compare_passes_a_right_variant_and_a_right_method():
    compare("div.floor_rounding", floor_divide, dtypes=[pytorch.int16], depth="quick")
    compare("contiguous", contiguous, dtypes=["int16"], depth="quick")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("neg", {"dtypes": ["float32", "flaot64"]}),
        ("neg", {"dtypes": ["bool"]}),
        ("neg", {"dtypes": []}),
        ("neg", {"ignore": ["stride"]}),
        ("linalg", {}),
    ],
)
def test_compare_refuses_what_it_does_not_know(name, options):
    with pytest.raises(ValueError, match="compare: "):
        compare(name, seven, **options)
