import pickle
from types import SimpleNamespace

import pytest

from torchtwin_cases import Builder, Case, Data, torch
from torchtwin_cases.observations import Observation, Outcome
from torchtwin_harness.findings.scripts import script
from torchtwin_harness.findings.verification import verified
from torchtwin_harness.judging.verdict import Verdict
from torchtwin_harness.workers.rehearsal import on_target
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_reports import Finding

RAISES = "raise KeyError('no kernel')"


@pytest.mark.parametrize(
    ("plain", "native", "chosen"),
    [
        ("pass", RAISES, "native"),
        ("pass", "raise OSError", "replay"),
        (RAISES + " # long" * 20, RAISES, "native"),
        (RAISES, RAISES + " # long" * 20, "plain"),
    ],
)
def test_a_native_script_that_shows_the_error_stands_in_for_a_replay_or_a_far_longer_one(plain, native, chosen):
    target = SimpleNamespace(
        info={"script_import": "target = 1"},
        spec=TargetSpec("port"),
        call=lambda address, source: pickle.dumps(on_target(source)),
        refresh=lambda: None,
    )
    sides = SimpleNamespace(target=target, ask=lambda program: Outcome((Observation("expected", "None", 0),)))
    text = f"#\nimport torch\n0\ntarget = 1\n{plain}"
    finding = Finding("a/b/c", "diverge", "exception", "exception", "KeyError", script=text, native_script=native)
    got = verified(finding, sides).script
    assert ("replay" if "'replay'" in got else {text: "plain", native: "native"}[got]) == chosen


def test_the_script_of_a_flaky_crash_on_a_refused_call_passes_on_pytorch():
    b = Builder()
    b.observe("result", torch.chunk(Data.of([1.0]), 0))
    verdict = Verdict("flaky", "crash")
    assert on_target(script("a/b/c", Case(b.program()), verdict, Outcome(end="raised"), "target = torch")) is None
