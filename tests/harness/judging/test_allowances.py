"""Each allowance, with a difference that it excuses and one that it does not."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Builder, Case, Data, Observation, Outcome, Program, Rule, torch
from torchtwin_cases.observations import Raised
from torchtwin_cases.program import Call, Host, Lib, walk
from torchtwin_harness.judging.allowances.registry import ALLOWANCES
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns

from .outcomes import judged, judged_live, outcome, raised, tensor


@pytest.mark.parametrize("name", ALLOWANCES)
def test_an_allowance_has_a_bound_a_row_in_the_manual_and_a_test(name):
    assert re.search(r"\w.*\n\n +Bound: \w", ALLOWANCES[name].__doc__)
    assert f"\n| `{name}` |" in (Path(__file__).parents[3] / "docs/judging.md").read_text()
    assert any(test.startswith(f"test_{name}") for test in globals())


def test_same_kind_of_error():
    pairs = [(LookupError, IndexError), (NotImplementedError, RuntimeError), (IndexError, LookupError)]
    verdicts = [judged(raised(ours()), raised(theirs()), expect="refused") for ours, theirs in pairs]
    assert verdicts == ["pass", "pass", "exception_type"]


def test_unused_strides():
    row = [[1, 2]]
    assert [judged(tensor(row, strides=(2, 1)), tensor(row, strides=s)) for s in [(7, 1), (2, 2)]] == [
        "pass",
        "strides",
    ]


def test_none_for_zeros():
    lenient = Rule(ignore=("undefined",))
    assert judged(tensor([0]), None, rule=lenient) == "pass"
    assert judged(tensor([0.1]), None, rule=lenient) == "value"
    assert judged(tensor([0]), None) == "undefined"


def test_complex_not_finite():
    infinite, spoilt = tensor([complex(math.inf, 0)], "complex64"), tensor([complex(math.inf, math.nan)], "complex64")
    assert judged(infinite, spoilt) == "pass"
    assert judged(infinite, tensor([1e38], "complex64")) == "value"
    assert judged(infinite, spoilt, rule=Rule("exact")) == "value"


def test_as_accurate_allows_four_times_the_references_error():
    assert judged(tensor([1.0001]), tensor([0.9997]), precise=[1.0]) == "by precision"
    assert judged(tensor([1.0001]), tensor([0.9995]), precise=[1.0]) == "value"


def test_as_accurate_takes_any_error_for_rounding_where_a_sum_cancels():
    sums = Rule("reduction")
    assert judged(tensor([0.01]), tensor([-0.02]), precise=[1e-12], rule=sums) == "by precision"
    assert judged(tensor([0.01]), tensor([0.05]), precise=[1e-12], rule=sums) == "value"
    assert judged(tensor([0.01]), tensor([-0.02]), precise=[0.002], rule=sums) == "value"


@pytest.mark.parametrize(("error", "status"), [(-1.2e-7, "pass"), (1e-5, "diverge")])
def test_as_accurate_lets_an_integer_operand_bring_float32_rounding(error, status):
    b = Builder()
    b.observe("y", b.let("x", Data.of(np.ones(1))) * (b.let("n", Data.of([7], "int64")) + 0.00054744).log())
    actual = tensor([(pytorch.tensor(7) + 0.00054744).log().item() + error], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction"), mixed_dtypes=True) == status


@pytest.mark.parametrize(
    ("y", "error", "status"),
    [(1.43999, 5e-11, "pass"), (1.43999, 1e-9, "diverge"), (1.0, 5e-11, "diverge"), (1.43999999, 5e-11, "diverge")],
)
def test_ill_conditioned_in_float64(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2], "float64"))
    b.observe("y", (x * x - b.let("z", Data.of([y], "float64"))).reciprocal())
    actual = tensor([(1 + error) / (1.2 * 1.2 - y)], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction")) == status


@pytest.mark.parametrize(
    ("y", "error", "status"), [(1.43, 1.5e-4, "pass"), (1.43, 2e-3, "diverge"), (1.0, 1.5e-4, "diverge")]
)
def test_ill_conditioned_in_float32(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2]))
    b.observe("y", (x * x - b.let("z", Data.of([y]))).reciprocal())
    assert judged_live(b.program(), tensor([(1 + error) / (1.2 * 1.2 - y)]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("value", "status"), [(2.0**-4, "pass"), (10.0, "diverge")])
def test_lucky_reference_at_a_zero(value, status):
    b = Builder()
    x, y = b.let("x", Data.of([1000.0])), b.let("y", Data.of([999.0]))
    b.observe("y", (x + y) * (x - y) - (x * x - y * y))
    assert judged_live(b.program(), tensor([value]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("narrow", "status"), [(lambda y: y.sum(), "pass"), (lambda y: y.double().sum(), "diverge")])
def test_lucky_reference_with_a_narrower_operand(narrow, status):
    b, weights = Builder(), Data.of([0.1, 0.7, 0.3, 0.9])
    b.observe("y", b.let("x", Data.of(np.ones(1))) * narrow(b.let("weights", weights)))
    assert judged_live(b.program(), tensor([2 + 1e-7], "float64"), rule=Rule("reduction")) == status


def test_internal_error_is_no_ordinary_refusal():
    assert judged(Raised.of(RecursionError()), None) == "crash"
    assert judged(Raised.of(RuntimeError()), None) == "accepted"


def ended(end):
    return Outcome(end=end, error=Raised((end,), ""))


def status(expected, actual, ask=lambda program: Outcome(), program=Program(()), **case):  # noqa: B008
    return judge(Reruns(Case(program, **case), ask), expected, actual).status


def test_reference_ended():
    assert status(ended("crash"), outcome(1)) == "invalid"
    assert status(outcome(1), ended("crash")) == "crash"


def test_reference_refused():
    assert status(raised(IndexError()), outcome(1)) == "invalid"
    assert status(raised(IndexError()), ended("crash")) == "crash"


def test_uncounted_write():
    uncounted, counted = (Outcome((Observation("y", seen, 0, Rule("exact", "version")),)) for seen in (False, True))
    assert status(uncounted, counted, writes_out=True) == "invalid"
    assert status(counted, uncounted, writes_out=True) == "diverge"
    assert status(uncounted, counted) == "diverge"


def negation(**kwargs):
    b = Builder()
    b.observe("y", torch.neg(Data.of([1.0, 1.0]), **kwargs))
    return b.program()


@pytest.mark.parametrize(("actual", "verdict"), [([5, 1], "invalid"), ([5, 5], "diverge")])
def test_depends_on_layout(actual, verdict):
    def ask(program):
        is_rearranged = any(type(node) is Data and node.strides for node in walk(program))
        return outcome(tensor([2, 1] if is_rearranged else [1, 1]))

    assert status(outcome(tensor([1, 1])), outcome(tensor(actual)), ask, negation(), layout_free=True) == verdict


@pytest.mark.parametrize(("value", "verdict"), [(1.0, "pass"), (2.0, "invalid"), (3.0, "diverge")])
def test_out_changes_result(value, verdict):
    def ask(program):
        return outcome(
            tensor([1.0 if any(type(node) is Call and "out" in node.kwargs for node in walk(program)) else 2])
        )

    program, case = negation(out=Data.of([0.0])), {"rule": Rule("exact"), "writes_out": True}
    assert status(ask(program), outcome(tensor([value])), ask, program, **case) == verdict


@pytest.mark.parametrize(("unsound", "verdict"), [(True, "invalid"), (False, "diverge")])
def test_fails_gradcheck(unsound, verdict):
    def ask(program):
        return outcome(False) if Lib("autograd.gradcheck") in walk(program) else Outcome()

    b = Builder()
    b.let("result", torch.neg(b.let("x", Data.of([1.0], requires_grad=True))))
    sides = outcome(tensor([1])), outcome(tensor([2]))
    assert status(*sides, ask, b.program(), rule=Rule(symptom="gradient"), unsound_gradient=unsound) == verdict


@pytest.mark.parametrize(("again", "verdict"), [(tensor([3]), "invalid"), (tensor([1, 1]), "diverge")])
def test_varies_between_runs(again, verdict):
    def ask(program):
        return outcome(again) if any(type(node) is Host for node in walk(program)) else Outcome()

    assert status(outcome(tensor([1])), outcome(tensor([2])), ask) == verdict
