import platform
import re
from contextlib import closing

import pytest

from torchtwin_cases import Builder, torch
from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.judging import reruns
from torchtwin_harness.planted import Fault, catalogue, runs
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_harness.workers.worker import Worker

# One for each way in which a script asks its question. `torchtwin faults` runs them all.
SAMPLE = [
    "neg_subtracts_from_zero",
    "mul_misses_an_element_between_threads",
    "topk_repeats_an_index_among_ties",
    "split_copies",
    "relu_forgets_channels_last",
    "transpose_raises_the_wrong_type",
    "relu_passes_the_gradient_at_zero",
    "rand_with_a_generator_also_advances_the_global_one",
]


@pytest.fixture(scope="module")
def checker():
    with closing(Checker(Settings(TargetSpec("torch"), select="^(ops|random)/", shrink_time=20))) as checker:
        yield checker


@pytest.fixture(scope="module")
def python():
    with Worker(TargetSpec("torch")) as worker:
        yield worker


@pytest.mark.parametrize("name", SAMPLE)
def test_a_fault_is_found_with_a_short_script_that_fails_only_while_it_is_there(checker, python, tmp_path, name):
    finding = hunt(catalogue()[name], checker)
    assert finding.confirmed
    assert len(finding.script.splitlines()) <= 10

    def run(script):
        (tmp_path / "script.py").write_text(script)
        python.refresh()
        python.call("builtins:exec", f"import runpy; runpy.run_path({str(tmp_path / 'script.py')!r})")

    run(re.sub(r"from torchtwin_harness.*", "import torch as target", finding.script))
    with pytest.raises(CannotRun) as failure:
        run(finding.script)
    assert "AssertionError" in str(failure.value.__cause__)


def test_the_catalogue_takes_five_runs_with_one_fault_of_a_name_in_each():
    own = {name: fault for name, fault in catalogue().items() if not fault.report and fault.target == "torch"}
    groups = runs(own.values())
    assert len(groups) <= 5
    assert sorted(fault.name for group in groups for fault in group) == sorted(own)
    assert all(len({fault.where for fault in group}) == len(group) for group in groups)


def test_a_fault_gets_no_credit_for_what_another_does(checker, python):
    both = ("neg_subtracts_from_zero", "split_copies")
    python.prepare("torchtwin_harness.planted:plant_in_worker", *both, script_import="")
    try:
        assert hunt(Fault("split_copies", "ops/neg/float32", ("zero_sign",), None), checker, python) is None
        assert hunt(catalogue()["neg_subtracts_from_zero"], checker, python).confirmed
    finally:
        python.prepare("builtins:int", script_import="")


def test_where_pytorch_fails_or_contradicts_itself_the_case_is_invalid(checker):
    checker.target.prepare("builtins:int", script_import="import torch as target")
    for id, symptom in {
        "ops/fmod/float32": "inconsistent",
        "ops/div.trunc_rounding/int64": "crash",
    }.items():
        checked = checker.check(id)
        assert checked.result.status == "pass"
        assert [(finding.status, finding.symptom) for finding in checked.findings] == [("invalid", symptom)]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc fills new memory on request")
def test_a_disturbed_rerun_decides_what_unwritten_memory_holds(checker):
    b = Builder()
    b.observe("bytes", torch.empty(4, dtype=torch.uint8).tolist())
    with checker.source.open("ops/empty/uint8"):
        outcomes = map(checker.sides.ask, reruns.repeated(b.program()))
        assert [outcome.observations[0].value for outcome in outcomes] == [[0x4A] * 4, [0] * 4]
