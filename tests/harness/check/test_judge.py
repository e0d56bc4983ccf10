import math

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Builder, Case, Data, Observation, Outcome, Program, Rule, TensorValue, run, torch
from torchtwin_cases.observations import Raised, Unobserved
from torchtwin_harness import wire
from torchtwin_harness.judge import Judge
from torchtwin_harness.tolerances import tolerance
from torchtwin_harness.trials import Bench


def tensor(values, dtype="float32", **metadata):
    array = np.asarray(values, dtype)
    return TensorValue(dtype, array.shape, array.tobytes(), **metadata)


def outcome(value):
    return Outcome((Observation("y", value, 0),))


def raised(error):
    return Outcome(end="raised", error=Raised.of(error), step=0)


def judged(expected, actual, precise=None, **case):
    sides = [side if isinstance(side, Outcome) else outcome(side) for side in (expected, actual)]
    answer = Outcome() if precise is None else outcome(tensor(precise, "float64"))
    verdict = Judge(Case(Program(()), **case), sides[0], lambda program: answer).verdict(sides[1])
    return verdict.symptom or ("by precision" if verdict.by_precision else verdict.status)


@pytest.mark.parametrize(
    ("expected", "actual", "result"),
    [
        (tensor([1, math.nan, math.inf]), tensor([1 + 1e-7, math.nan, math.inf]), "pass"),
        (tensor([1]), tensor([1.00001]), "value"),
        (tensor([math.inf]), tensor([math.nan]), "value"),
        (tensor([math.inf]), tensor([-math.inf]), "value"),
        (tensor([2**53 + 1], "int64"), tensor([2**53], "int64"), "value"),
        (tensor([1]), tensor([1], "float64"), "dtype"),
        (tensor([1]), tensor(1), "shape"),
        (tensor([1]), None, "undefined"),
        (tensor([[1, 2]], strides=(2, 1)), tensor([[1, 2]], strides=(7, 1)), "pass"),
        (tensor([[1, 2]], strides=(2, 1)), tensor([[1, 2]], strides=(2, 2)), "strides"),
        (tensor([1], requires_grad=True), tensor([1], requires_grad=False), "requires_grad"),
        (tensor([1], requires_grad=True), Unobserved(), "pass"),
        ([1, 2], [1], "structure"),
        (1, True, "structure"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "pass"),
    ],
)
def test_each_difference_has_its_symptom(expected, actual, result):
    assert judged(expected, actual) == result


def test_the_sign_of_zero_counts_only_on_request():
    assert judged(tensor([0.0]), tensor([-0.0])) == "pass"
    assert judged(tensor([0.0]), tensor([-0.0]), rule=Rule(signed_zero=True)) == "zero_sign"


def test_a_target_may_err_four_times_as_much_as_the_reference():
    assert judged(tensor([1.0001]), tensor([0.9997]), precise=[1.0]) == "by precision"
    assert judged(tensor([1.0001]), tensor([0.9995]), precise=[1.0]) == "value"


def test_a_shared_refusal_passes_only_if_it_was_meant():
    assert judged(raised(IndexError()), raised(IndexError())) == "refused"
    assert judged(raised(IndexError()), raised(IndexError()), expect="refused") == "pass"
    assert judged(raised(IndexError()), raised(IndexError()), expect="tentative") == "discarded"
    assert judged(raised(IndexError()), raised(ValueError()), expect="refused") == "exception_type"
    assert judged(raised(IndexError()), tensor([1]), expect="refused") == "accepted"
    assert judged(tensor([1]), raised(ValueError())) == "exception"
    assert judged(tensor([1]), raised(NotImplementedError())) == "missing"


@pytest.mark.parametrize("kind", ["elementwise", "special"])
@pytest.mark.parametrize(
    ("dtype", "limits"),
    [("float16", (1e-3, 1e-5)), ("bfloat16", (1.6e-2, 1e-5)), ("float32", (1.3e-6, 1e-5)), ("float64", (1e-7, 1e-7))],
)
def test_elementwise_tolerances_are_no_looser_than_assert_close(kind, dtype, limits):
    relative, absolute = tolerance(Rule(kind), dtype, 1e30, 1e30, 10**6)
    assert relative <= limits[0]
    assert absolute <= limits[1]


@pytest.mark.parametrize("kind", ["elementwise", "special", "tail", "reduction", "solver", "trajectory"])
def test_float64_computed_in_float32_fails(kind):
    values = np.random.default_rng(0).uniform(1, 2, 8)
    assert judged(tensor(values, "float64"), tensor(values.astype("float32"), "float64"), rule=Rule(kind)) == "value"


def test_a_correct_product_in_another_order_passes():
    a, b = (
        np.random.default_rng(seed).uniform(-9, 9, shape).astype("float32")
        for seed, shape in enumerate([(64, 512), (512, 64)])
    )
    builder = Builder()
    builder.observe("y", torch.mm(Data.of(a), Data.of(b)))
    case = Case(builder.program(), rule=Rule("reduction"))
    judge = Judge(case, run(case.program, Adapter(pytorch)), lambda program: Outcome())
    assert judge.verdict(outcome(tensor(sum(np.outer(a[:, k], b[k]) for k in range(512))))).status == "pass"
    assert judge.verdict(outcome(tensor(a[:, 1:] @ b[1:]))).status == "diverge"


def test_rounding_is_all_there_is_to_a_sum_that_cancels():
    sums = Rule("reduction")
    assert judged(tensor([0.01]), tensor([-0.02]), precise=[1e-12], rule=sums) == "by precision"
    assert judged(tensor([0.01]), tensor([0.05]), precise=[1e-12], rule=sums) == "value"
    assert judged(tensor([0.01]), tensor([-0.02]), precise=[0.002], rule=sums) == "value"


def judged_live(program, actual, **case):
    def ask(program):
        try:
            return run(program, Adapter(pytorch))
        finally:
            pytorch.set_default_dtype(pytorch.float32)

    return Judge(Case(program, **case), ask(program), ask).verdict(outcome(actual)).status


@pytest.mark.parametrize(("value", "status"), [(-0.02213372103869915, "pass"), (-0.0222, "diverge")])
def test_a_wider_out_is_judged_in_the_dtype_that_computed_it(value, status):
    b = Builder()
    out = b.let("out", Data.of(np.zeros(0)))
    b.observe("y", torch.special.airy_ai(Data.of([-9]), out=out))
    rule = Rule("special", precision="float32")
    assert judged_live(b.program(), tensor([value], "float64"), axes=("out",), rule=rule) == status


@pytest.mark.parametrize(
    ("y", "error", "status"),
    [(1.43999, 5e-11, "pass"), (1.43999, 1e-9, "diverge"), (1.0, 5e-11, "diverge"), (1.43999999, 5e-11, "diverge")],
)
def test_float64_may_differ_by_what_the_last_bits_of_its_inputs_do(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2], "float64"))
    b.observe("y", (x * x - b.let("z", Data.of([y], "float64"))).reciprocal())
    actual = tensor([(1 + error) / (1.2 * 1.2 - y)], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction")) == status


@pytest.mark.parametrize(("value", "status"), [(2.0**-4, "pass"), (10.0, "diverge")])
def test_a_lucky_zero_does_not_make_cancellation_exact(value, status):
    b = Builder()
    x, y = b.let("x", Data.of([1000.0])), b.let("y", Data.of([999.0]))
    b.observe("y", (x + y) * (x - y) - (x * x - y * y))
    assert judged_live(b.program(), tensor([value]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("narrow", "status"), [(lambda y: y.sum(), "pass"), (lambda y: y.double().sum(), "diverge")])
def test_a_float64_result_may_carry_only_the_rounding_that_pytorchs_does(narrow, status):
    b, weights = Builder(), Data.of([0.1, 0.7, 0.3, 0.9])
    b.observe("y", b.let("x", Data.of(np.ones(1))) * narrow(b.let("weights", weights)))
    assert judged_live(b.program(), tensor([2 + 1e-7], "float64"), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("error", "status"), [(-1.2e-7, "pass"), (1e-5, "diverge")])
def test_an_integer_operand_may_bring_float32_rounding_into_a_float64_result(error, status):
    b = Builder()
    b.observe("y", b.let("x", Data.of(np.ones(1))) * (b.let("n", Data.of([7], "int64")) + 0.00054744).log())
    actual = tensor([(pytorch.tensor(7) + 0.00054744).log().item() + error], "float64")
    assert judged_live(b.program(), actual, rule=Rule("reduction"), axes=("mixed_dtypes",)) == status


def test_endless_recursion_in_the_reference_is_its_own_failure():
    assert judged(Raised.of(RecursionError()), None) == "crash"
    assert judged(Raised.of(RuntimeError()), None) == "accepted"


@pytest.mark.parametrize(
    ("y", "error", "status"), [(1.43, 1.5e-4, "pass"), (1.43, 2e-3, "diverge"), (1.0, 1.5e-4, "diverge")]
)
def test_float32_may_differ_by_what_the_last_bits_of_its_inputs_do(y, error, status):
    b = Builder()
    x = b.let("x", Data.of([1.2]))
    b.observe("y", (x * x - b.let("z", Data.of([y]))).reciprocal())
    assert judged_live(b.program(), tensor([(1 + error) / (1.2 * 1.2 - y)]), rule=Rule("reduction")) == status


@pytest.mark.parametrize(("value", "status"), [(math.erfc(6), "pass"), (0.0, "diverge")])
def test_a_tail_is_judged_by_its_own_size(value, status):
    b = Builder()
    b.observe("y", torch.erfc(Data.of([6.0], "float64")))
    assert judged_live(b.program(), tensor([value], "float64"), rule=Rule("special")) == "pass"
    assert judged_live(b.program(), tensor([value], "float64"), rule=Rule("tail")) == status


class Scripted:
    """A side that answers 1 to a call with `out=`, or whatever it is told to, and 2 to any other."""

    def __init__(self, with_out=1.0):
        self.with_out, self.info = with_out, {"unobservable": frozenset()}

    def distrust(self):
        pass

    def run_packed(self, programs, timeouts=None):
        return [wire.pack_outcome(outcome(tensor([self.with_out if b"out" in each else 2.0]))) for each in programs]


@pytest.mark.parametrize(("value", "status"), [(1.0, "pass"), (2.0, "invalid"), (3.0, "diverge")])
def test_where_out_changes_pytorchs_answer_a_target_must_give_one_of_the_two(value, status):
    b = Builder()
    b.observe("y", torch.neg(Data.of([1.0]), out=Data.of([0.0])))
    [trial] = Bench(Scripted(), Scripted(value)).run([Case(b.program(), ("out",), Rule("exact"))])
    assert trial.verdict.status == status
