import math
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Builder, Case, Data, TensorValue, run, torch
from torchtwin_cases.builder import probe
from torchtwin_cases.observations import Raised
from torchtwin_cases.program import Lib, Rule, walk
from torchtwin_harness.findings.arguable import why_arguable
from torchtwin_harness.findings.causes import cause
from torchtwin_harness.findings.examples import with_options
from torchtwin_harness.findings.shrinking import shrink
from torchtwin_harness.judging.trials import Trial
from torchtwin_harness.judging.verdict import PASS, Verdict
from torchtwin_harness.run.repeats import Persistent
from torchtwin_harness.workers.wire import pack_outcome


def ask(program):
    return run(program, Adapter(pytorch))


def failure(b, symptom, got):
    """A trial in which the target gave this number for the program's one observation."""
    expected = ask(b.program()).observations[0].value
    actual = TensorValue("float32", (1,), np.float32(got).tobytes())
    verdict = Verdict("diverge", symptom, observation=0, expected=expected, actual=actual, differing=np.ones(1, bool))
    return Trial(Case(b.program()), verdict, (b"", b""))


@pytest.mark.parametrize(
    ("op", "x", "got", "word"),
    [
        (lambda x: torch.polygamma(1, x), -87.0, math.inf, "float64"),
        (torch.nn.functional.tanhshrink, 5.731406e-4, 1.7e-10, "float64"),
        (torch.nn.functional.tanhshrink, 5.731406e-4, 1.0, ""),
        (torch.log, -1.0, -math.inf, "finite"),
        (torch.exp, 88.5, math.inf, ""),
        (torch.exp, 90.0, 3e38, ""),
        (torch.exp, -200.0, 1.0, ""),
        (torch.round, 0.5, 1.0, ""),
        (torch.sin, 3e19, 0.0, "huge"),
        (torch.sqrt, 3e19, math.inf, ""),
        (torch.exp, -100.0, 0.0, "subnormal"),
    ],
)
def test_a_value_is_arguable_only_where_pytorchs_is_no_better(op, x, got, word):
    b = Builder()
    b.observe("result", op(b.let("x", Data.of([x]))))
    reason = why_arguable(failure(b, "value", got), ask)
    assert word in reason and bool(reason) == bool(word)


@pytest.mark.parametrize(
    ("op", "got", "is_kink"),
    [
        (torch.abs, 1.0, True),
        (torch.linalg.vector_norm, math.nan, True),
        (lambda x: torch.maximum(x, Data.of([0.0])), 0.0, True),
        (torch.nn.functional.celu, 0.0, False),
        (torch.square, 1.0, False),
        (torch.square, math.nan, False),
    ],
)
def test_a_gradient_is_arguable_at_a_kink_and_not_where_the_function_is_smooth(op, got, is_kink):
    b = Builder()
    x = b.let("x", Data.of([0.0], requires_grad=True))
    b.do(op(x).sum().backward())
    b.observe("x.grad", x.grad)
    assert why_arguable(failure(b, "gradient", got), ask) == "the function has no derivative at this point" * is_kink


def test_a_slow_start_does_not_use_up_the_time_for_shrinking_and_the_upstream_becomes_ones():
    b = Builder()
    x = b.let("x", Data.of(np.arange(40), "float32", requires_grad=True))
    b.do((result := b.let("result", x * 2)).backward(probe("upstream", result, 0)))
    b.observe("x.grad", x.grad)
    pauses = [0.6]

    def failing(case):
        time.sleep(pauses.pop() if pauses else 0)
        outcome = ask(case.program)
        fails = outcome.end == "done" and outcome.observations and outcome.observations[0].value is not None
        return Trial(case, Verdict("diverge", "gradient") if fails else PASS, (pack_outcome(outcome),) * 2)

    case = Case(b.program())
    start = Trial(case, Verdict("diverge", "gradient"), (pack_outcome(ask(case.program)),) * 2)
    sides = SimpleNamespace(run=lambda cases: list(map(failing, cases)), ask=ask)
    nodes = list(walk(shrink(start, sides, 0.5).case.program))
    assert Lib("ones_like") in nodes and [node.numel for node in nodes if type(node) is Data] == [1]


@pytest.mark.parametrize(
    ("symptom", "dtypes", "is_arguable"),
    [("accepted", (), True), ("dtype", ("int64", "uint32"), True), ("dtype", ("int64", "float32"), False)],
)
def test_leniency_and_the_width_of_an_integer_are_arguable(symptom, dtypes, is_arguable):
    sides = dict(zip(("expected", "actual"), (TensorValue(dtype, (), None) for dtype in dtypes)))
    trial = Trial(Case(Builder().program()), Verdict("diverge", symptom, **sides), (b"", b""))
    assert bool(why_arguable(trial, ask)) == is_arguable


def test_shrinking_does_not_trade_a_wrong_number_for_a_nan():
    def failing(case):
        values = next(node for node in walk(case.program) if type(node) is Data).array()
        actual = TensorValue("float32", (), np.float32(1 if values.std() else math.nan).tobytes())
        verdict = Verdict("diverge", "value", step=1, actual=actual, differing=np.array(True))
        return Trial(case, verdict, (pack_outcome(ask(case.program)),) * 2)

    b = Builder()
    b.observe("result", b.let("x", Data.of([1.5, 2.5, 7.0])) * 2)
    sides = SimpleNamespace(run=lambda cases: list(map(failing, cases)), ask=ask)
    [data] = [node for node in walk(shrink(failing(Case(b.program())), sides, 5).case.program) if type(node) is Data]
    assert len(set(data.array())) == data.numel == 2


@pytest.mark.parametrize(("x", "got", "is_arguable"), [(-2.8, -0.00684, True), (-2.8, 0.1, False), (-6e4, 1.0, False)])
def test_an_error_of_a_few_roundings_to_16_bits_is_arguable(x, got, is_arguable):
    b = Builder()
    b.observe("result", torch.nn.functional.gelu(b.let("x", Data.of([x], "float16"))))
    assert ("16 bits" in why_arguable(failure(b, "value", got), ask)) == is_arguable


@pytest.mark.parametrize(
    ("op", "x", "dtype", "got", "word"),
    [
        (torch.sign, math.nan, "float32", math.nan, "passes on"),
        (torch.relu, math.nan, "float32", 0.0, ""),
        (torch.exp, 3.0, "bfloat16", 22.0, "16 bits"),
        (torch.exp, 3.0, "bfloat16", 40.0, ""),
        (torch.exp, 3.0, "float32", 22.0, ""),
    ],
)
def test_a_convention_is_arguable_only_for_a_library_that_has_its_own(op, x, dtype, got, word):
    b = Builder()
    b.observe("result", op(b.let("x", Data.of([x], dtype))))
    trial = failure(b, "value", got)
    reason = why_arguable(trial, ask, has_own_conventions=True)
    assert word in reason and bool(reason) == bool(word) and not why_arguable(trial, ask)


def test_a_refused_call_may_be_a_convention_and_an_error_in_its_backward_pass_is_not():
    b = Builder()
    b.do(b.let("result", torch.exp(Data.of(1.0, requires_grad=True))).backward())
    trials = [Trial(Case(b.program()), Verdict("diverge", "exception", step=step), (b"", b"")) for step in (0, 1)]
    assert [bool(why_arguable(trial, ask, True)) for trial in trials] == [True, False]
    lacking = replace(trials[1].verdict, message="raised ValueError: Not implemented for SVD.")
    assert "lacks" in why_arguable(replace(trials[1], verdict=lacking), ask, True)


def test_a_mean_of_nothing_is_arguable():
    b = Builder()
    b.observe("result", torch.mean(b.let("x", Data.of(np.zeros(0), "float32")), 0, True))
    trial = failure(b, "value", 0.0)
    assert "NaN" in why_arguable(replace(trial, case=replace(trial.case, rule=Rule("reduction"))), ask)


@pytest.mark.parametrize(
    ("op", "x", "got", "word"),
    [
        (torch.expm1, 1e-8, 0.0, "near zero"),
        (torch.nn.functional.softplus, -16.0, 1.19e-7, "near zero"),
        (torch.exp, -79.0, 1.6e-28, ""),
        (torch.exp, -5.0, 0.0, ""),
        (torch.relu, math.nan, 0.0, "NaN"),
        (torch.log, -1.0, 0.0, ""),
    ],
)
def test_cancellation_and_a_lost_nan_are_causes_that_ops_share(op, x, got, word):
    b = Builder()
    b.observe("result", op(b.let("x", Data.of([x]))))
    found = cause("ops/a/float32", failure(b, "value", got))
    assert word in found and bool(found) == bool(word)


@pytest.mark.parametrize(("options", "ending"), [({}, ""), ({"beta": 3}, ", in F.softplus(x, beta=3)")])
def test_a_message_names_the_options_of_its_call(options, ending):
    b = Builder()
    b.observe("result", b.let("result", torch.nn.functional.softplus(b.let("x", Data.of([1.0])), **options)))
    trial = failure(b, "value", 0.0)
    assert with_options(trial, trial.verdict).message == ending


def test_a_case_that_fails_only_in_a_later_run_fails_on_persistent_sides():
    def judged(case, expected, actual):
        return Trial(case, PASS if actual == expected else Verdict("crash", "crash"), (expected, actual))

    target = SimpleNamespace(refresh=lambda: None, repeat=lambda *_: [b"right", b"dead"])
    sides = SimpleNamespace(reference=None, target=target, judged=judged)
    sides.run = lambda cases: [judged(case, b"right", b"right") for case in cases]
    assert Persistent(sides).run([Case(Builder().program())])[0].verdict.status == "crash"


def test_errors_that_differ_in_the_rank_of_a_shape_have_one_cause():
    def of(message):
        verdict = Verdict("diverge", "exception", actual=Raised(("ValueError",), message))
        return cause("ops/a/float32", Trial(Case(Builder().program()), verdict, (b"", b"")))

    assert of("Updates of shape (0,1) are too large") == of("Updates of shape (0, 1, 1) are too large") != ""
