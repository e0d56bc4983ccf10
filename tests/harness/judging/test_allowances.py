"""Each allowance, with a difference that it excuses and one that it does not."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Builder, Case, Data, Observation, Outcome, Program, Rule, probe, run, torch
from torchtwin_cases.observations import Raised
from torchtwin_cases.program import Call, Host, walk
from torchtwin_harness.judging.allowances.registry import ALLOWANCES
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns

from .outcomes import NO_ANSWER, judged, judged_live, outcome, raised, tensor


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
    assert judged(infinite, tensor([-math.inf], "complex64")) == "value"
    assert judged(infinite, spoilt, rule=Rule("exact")) == "value"


def test_written_before_refusing():
    b = Builder()
    b.let("x", Data.of([1.0, 2.0]))

    def after(values):
        return outcome({"x": tensor(values)})

    case = {"program": b.program(), "rule": Rule("exact", "mutation"), "after_refusal": True}
    assert [status(after([5, 2]), after(left), **case) for left in ([1, 2], [5, 0], [9, 2])] == [
        "pass",
        "diverge",
        "diverge",
    ]


def test_small_beside_result():
    sums = Rule("reduction")
    assert judged(tensor([1, 1e-3]), tensor([1, 1.0005e-3]), rule=sums) == "by precision"
    assert judged_live(constant([1, 1e-6]), tensor([1, 0]), rule=sums) == "diverge"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_small_beside_result_does_not_hide_a_small_element_of_a_factorization(dtype):
    verdict = judged_live(constant([1, 1e-3], dtype), tensor([1, 1.04e-3], dtype), rule=Rule("solver"))
    assert verdict == "diverge"


def constant(values, dtype="float32"):
    b = Builder()
    b.observe("y", torch.clone(Data.of(values, dtype)))
    return b.program()


def test_underflow():
    for exponent, verdict in ((-83.0, "pass"), (-69.0, "diverge")):
        b = Builder()
        b.observe("y", torch.exp(Data.of([0.0, exponent])))
        assert judged_live(b.program(), tensor([1, 0])) == verdict
    assert judged_live(constant([1e-40]), tensor([0])) == "diverge"
    assert judged_live(constant([1.5, 1e-40]), tensor([1.5, 0])) == "diverge"


def test_exact_zero():
    assert judged_live(constant([1e9, 0]), tensor([1e9, 1e-7])) == "pass"
    assert judged_live(constant([1e9, 0]), tensor([1e9, 1e-4])) == "diverge"


def test_unmeasured():
    b = Builder()
    b.do(torch.manual_seed(0))
    b.observe("y", torch.randn(4) * Data.of([1, 1, 1, 1e-9]))
    drawn = run(b.program(), Adapter(pytorch)).observations[0].value.array()
    verdicts = [judged_live(b.program(), tensor(drawn + off), rule=Rule("reduction")) for off in (5e-7, 1e-5)]
    assert verdicts == ["pass", "diverge"]


@pytest.mark.parametrize(("value", "verdict"), [(math.exp(-30), "pass"), (1e-10, "diverge")])
def test_beyond_float32(value, verdict):
    b = Builder()
    b.observe("y", 1 - torch.sigmoid(Data.of([30.0], "float64")))
    assert judged_live(b.program(), tensor([value], "float64")) == verdict


def test_as_accurate_by_the_error_at_that_element_in_a_pointwise_op():
    assert judged(tensor([1.0001, 1]), tensor([0.9993, 1]), precise=[1, 1]) == "by precision"
    assert judged(tensor([1.0001, 1]), tensor([0.999, 1]), precise=[1, 1]) == "value"
    assert judged(tensor([1.0001, 1]), tensor([1, 1.0002]), precise=[1, 1]) == "value"


def test_as_accurate_by_the_worst_error_in_a_reduction():
    sums, expected = Rule("reduction"), tensor([0.01, 0.001, 1e-6])
    assert judged(expected, tensor([-0.02, 0.03, 0]), precise=[0, 0, 0], rule=sums) == "by precision"
    assert judged(expected, tensor([0.06, 0, 0]), precise=[0, 0, 0], rule=sums) == "value"
    assert judged(expected, tensor([0, 0, 0.03]), precise=[0, 0, 0], rule=sums) == "value"


def test_ill_conditioned_takes_no_jump_for_a_slope():
    b = Builder()
    x = b.let("x", Data.of([1.0, 1.0]))
    b.observe("y", (x == x.max()).float() * x)
    assert judged_live(b.program(), tensor([1, 0.9]), rule=Rule("reduction")) == "diverge"


@pytest.mark.parametrize(("error", "status"), [(-1.2e-7, "pass"), (1e-5, "diverge")])
def test_as_accurate_lets_an_integer_operand_bring_float32_rounding(error, status):
    b = Builder()
    b.observe("y", b.let("x", Data.of(np.ones(1))) * (b.let("n", Data.of([7], "int64")) + 0.00054744).log())
    actual = tensor([(pytorch.tensor(7) + 0.00054744).log().item() + error], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction"), mixed_dtypes=True) == status


@pytest.mark.parametrize(
    ("y", "error", "status"),
    [(1.43999, 5e-11, "pass"), (1.43999, 1e-7, "diverge"), (1.0, 5e-11, "diverge"), (1.43999999, 1e-3, "diverge")],
)
def test_ill_conditioned_in_float64(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2], "float64"))
    b.observe("y", (x * x - b.let("z", Data.of([y], "float64"))).reciprocal())
    actual = tensor([(1 + error) / (1.2 * 1.2 - y)], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction")) == status


@pytest.mark.parametrize(
    ("y", "error", "status"), [(1.43, 1.5e-4, "pass"), (1.43, 5e-3, "diverge"), (1.0, 1.5e-4, "diverge")]
)
def test_ill_conditioned_in_float32(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2]))
    b.observe("y", (x * x - b.let("z", Data.of([y]))).reciprocal())
    assert judged_live(b.program(), tensor([(1 + error) / (1.2 * 1.2 - y)]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("value", "status"), [(2.0**-4, "pass"), (10.0, "diverge")])
def test_as_accurate_where_pytorch_gets_zero_by_luck(value, status):
    b = Builder()
    x, y = b.let("x", Data.of([1000.0])), b.let("y", Data.of([999.0]))
    b.observe("y", (x + y) * (x - y) - (x * x - y * y))
    assert judged_live(b.program(), tensor([value]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("narrow", "status"), [(lambda y: y.sum(), "pass"), (lambda y: y.double().sum(), "diverge")])
def test_as_accurate_with_a_narrower_operand(narrow, status):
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


@pytest.mark.parametrize(
    ("gradient", "unsound", "verdict"), [(6.0, True, "invalid"), (600.0, True, "diverge"), (6.0, False, "diverge")]
)
def test_fails_gradcheck(gradient, unsound, verdict):
    b = Builder()
    x = b.let("x", Data.of([3.0], requires_grad=True))
    b.do(b.let("result", x * x.detach()).backward(Data.of([1.0])))
    b.observe("x.grad", x.grad, Rule("reduction", "gradient"))
    assert judged_live(b.program(), tensor([gradient]), "x.grad", unsound_gradient=unsound) == verdict


def when_repeated(again):
    return lambda program: again if any(type(node) is Host for node in walk(program)) else NO_ANSWER


@pytest.mark.parametrize(("actual", "verdict"), [([2, 1], "invalid"), ([2, 2], "diverge")])
def test_varies_between_runs(actual, verdict):
    assert status(outcome(tensor([1, 1])), outcome(tensor(actual)), when_repeated(outcome(tensor([3, 1])))) == verdict


@pytest.mark.parametrize(("actual", "verdict"), [([math.nan, 1], "invalid"), ([math.nan, math.nan], "diverge")])
def test_memory_that_was_never_written_is_not_taken_for_rounding(actual, verdict):
    def ask(program):
        patterns = [node.args[1] for node in walk(program) if type(node) is Call and type(node.function) is Host]
        return outcome(tensor([3e6 * (patterns[0] != 0xFF), 1]) if patterns else tensor([0, 1], "float64"))

    assert status(outcome(tensor([4e8, 1])), outcome(tensor(actual)), ask) == verdict


def test_varies_between_runs_and_later_observations_still_count():
    def both(first, second):
        return Outcome((Observation("y", tensor([first]), 0), Observation("z", tensor([second]), 1)))

    assert [status(both(1, 1), both(2, z), when_repeated(both(3, 1))) for z in (1, 2)] == ["invalid", "diverge"]


@pytest.mark.parametrize(("again", "verdict"), [(tensor([1, 1, 1]), "invalid"), (tensor([5]), "diverge")])
def test_behaviour_varies(again, verdict):
    assert status(outcome(tensor([1])), outcome(tensor([1, 1])), when_repeated(outcome(again))) == verdict


@pytest.mark.parametrize(("value", "verdict"), [(2.0, "invalid"), (2.1, "diverge")])
def test_depends_on_cpu(value, verdict):
    others = [outcome(tensor([1])), outcome(tensor([2]))]
    reruns = Reruns(Case(Program(())), lambda program: NO_ANSWER, on_other_cpus=lambda case: others)
    assert judge(reruns, outcome(tensor([1])), outcome(tensor([value]))).status == verdict


def test_depends_on_layout_takes_no_longer_sum_for_another_answer():
    b = Builder()
    x, y = b.let("x", Data.of([1.0, 2.0])), b.let("y", Data.of(3.0, requires_grad=True))
    b.do(b.let("result", x * y).backward(probe("upstream", x, 0)))
    b.observe("y.grad", y.grad, Rule("reduction", "gradient"))
    assert judged_live(b.program(), tensor(math.nan), "y.grad", layout_free=True) == "diverge"


def test_unmeasured_does_not_let_huge_integers_excuse_any_result():
    b = Builder()
    b.observe("y", torch.corrcoef(Data.of([[2**60, 0, 1], [0, 2**60, 1]], "int64")))
    assert judged_live(b.program(), tensor(np.zeros((2, 2))), rule=Rule("reduction")) == "diverge"
