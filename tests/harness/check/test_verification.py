import pickle
from types import SimpleNamespace

import pytest

from torchtwin_cases import Builder, Case, Data, torch
from torchtwin_cases.observations import Observation, Outcome
from torchtwin_cases.program import Lib, substitute
from torchtwin_harness.findings.scripts import script
from torchtwin_harness.findings.verification import verified
from torchtwin_harness.judging.verdict import Verdict
from torchtwin_harness.workers.rehearsal import dies_alone, on_reference, on_target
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
        info={"script_import": "target = 1", "respells": False},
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


def rehearsing(binding, respells=False):
    """Sides that run scripts in this process, and in new interpreters, for a target in another Python."""

    def call(address, source):
        return pickle.dumps((dies_alone if address.endswith("alone") else on_target)(source))

    def ask(program):
        return Outcome((Observation("expected", on_reference(program.steps[0].value.args[0]), 0),))

    info = {"script_import": binding, "respells": respells, "remote": False}
    target = SimpleNamespace(info=info, spec=TargetSpec("port", python="python"), call=call, refresh=lambda: None)
    return SimpleNamespace(target=target, ask=ask)


@pytest.mark.parametrize(("calls", "loops", "is_arguable"), [(1, False, False), (3, True, False), (10**6, False, True)])
def test_the_script_of_a_crash_gets_a_loop_if_it_needs_one_and_ranks_lower_if_it_never_crashes(
    calls, loops, is_arguable
):
    native = (
        f"# title\nimport os\nos.calls = getattr(os, 'calls', 0) + 1\nif os.calls == {calls}: os.kill(os.getpid(), 9)\n"
    )
    finding = Finding("a/b/c", "flaky", "crash", "crash", "killed by SIGABRT", script="plain", native_script=native)
    got = verified(finding, rehearsing("target = 1"))
    assert ("range(" in got.native_script, bool(got.arguable)) == (loops, is_arguable)


def test_a_respelled_script_holds_only_the_librarys_own_words():
    b = Builder()
    b.observe("result", torch.sqrt(Data.of(4.0)).item())
    verdict = Verdict("diverge", "value", "wrong", observation=0, expected=2.0, actual=16.0)
    binding, expected = "import torchtwin as target", Outcome((Observation("result", 2.0, 0),))

    def respell(program):
        return substitute(program, Lib("sqrt"), Lib("square"))

    text = script("a/b/c", Case(b.program()), verdict, expected, binding, respell=respell)
    got = verified(
        Finding("a/b/c", "diverge", "value", "value", "wrong", script=text), rehearsing(binding, True)
    ).script
    assert "torchtwin.square(" in got and "expected = 2.0" in got and "sqrt" not in got and "target" not in got
    with pytest.raises(AssertionError):
        exec(got, {})
