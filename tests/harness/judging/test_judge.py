import math

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Builder, Case, Data, Outcome, Rule, TensorValue, probe, run, torch
from torchtwin_cases.observations import Raised, Unobserved
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns
from torchtwin_harness.judging.tolerances import tolerance

from .outcomes import judged, judged_live, outcome, raised, tensor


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


def test_a_shared_refusal_passes_only_if_it_was_meant():
    assert judged(raised(IndexError()), raised(IndexError())) == "refused"
    assert judged(raised(IndexError()), raised(IndexError()), expect="refused") == "pass"
    assert judged(raised(IndexError()), raised(IndexError()), expect="tentative") == "discarded"
    assert judged(raised(IndexError()), raised(ValueError()), expect="refused") == "exception_type"
    assert judged(raised(IndexError()), tensor([1]), expect="refused") == "accepted"
    assert judged(tensor([1]), raised(ValueError())) == "exception"
    assert judged(tensor([1]), raised(NotImplementedError())) == "missing"


def test_a_guess_that_pytorch_refuses_may_be_accepted_but_must_not_crash_the_target():
    assert judged(raised(IndexError()), tensor([1]), expect="tentative") == "discarded"
    assert judged(raised(IndexError()), Outcome(end="crash"), expect="tentative") == "crash"


@pytest.mark.parametrize("label", ["the attempt", "a value within it"])
def test_an_attempt_that_one_side_alone_gets_through_is_named_as_that(label):
    refused, went_on = outcome(Raised.of(ValueError()), "the attempt"), outcome([1, 2], label)
    assert (judged(refused, went_on), judged(went_on, refused)) == ("accepted", "exception")


@pytest.mark.parametrize("kind", ["elementwise", "special"])
@pytest.mark.parametrize(
    ("dtype", "limits"),
    [("float16", (1e-3, 1e-5)), ("bfloat16", (1.6e-2, 1e-5)), ("float32", (1.3e-6, 1e-5)), ("float64", (1e-7, 1e-7))],
)
def test_elementwise_tolerances_are_no_looser_than_assert_close(kind, dtype, limits):
    relative, absolute = tolerance(Rule(kind), dtype, 1e30)
    assert relative <= limits[0]
    assert absolute <= limits[1]


@pytest.mark.parametrize("kind", ["elementwise", "special", "tail", "sum", "reduction", "solver", "trajectory"])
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
    sides = Reruns(case, lambda program: Outcome()), run(case.program, Adapter(pytorch))
    assert judge(*sides, outcome(tensor(sum(np.outer(a[:, k], b[k]) for k in range(512))))).status == "pass"
    assert judge(*sides, outcome(tensor(a[:, 1:] @ b[1:]))).status == "diverge"


@pytest.mark.parametrize(("value", "status"), [(-0.02213372103869915, "pass"), (-0.0222, "diverge")])
def test_a_wider_out_is_judged_in_the_dtype_that_computed_it(value, status):
    b = Builder()
    out = b.let("out", Data.of(np.zeros(0)))
    b.observe("y", torch.special.airy_ai(Data.of([-9]), out=out))
    rule = Rule("special", precision="float32")
    assert judged_live(b.program(), tensor([value], "float64"), writes_out=True, rule=rule) == status


@pytest.mark.parametrize(("value", "status"), [(math.erfc(6), "pass"), (0.0, "diverge")])
def test_a_tail_is_judged_by_its_own_size(value, status):
    b = Builder()
    b.observe("y", torch.erfc(Data.of([6.0], "float64")))
    for kind in ("special", "tail"):
        assert judged_live(b.program(), tensor([value], "float64"), rule=Rule(kind)) == status


def test_a_tolerance_does_not_grow_with_the_inputs():
    x = np.random.default_rng(0).uniform(1e5, 1e5 + 10, 30_000).astype("float32")
    b, variance = Builder(), x.astype("float64").var(ddof=1)
    b.observe("y", torch.var(Data.of(x)))
    verdicts = [judged_live(b.program(), tensor(variance * f), rule=Rule("reduction")) for f in (1 + 1e-6, 1.01)]
    assert verdicts == ["pass", "diverge"]


def test_a_result_in_16_bits_must_not_be_rounded_one_way_throughout():
    x, y = (pytorch.randn(300, generator=pytorch.Generator().manual_seed(seed)).bfloat16().float() for seed in (1, 2))
    b = Builder()
    b.observe("y", torch.mul(Data.of(x.numpy(), "bfloat16"), Data.of(y.numpy(), "bfloat16")))
    bits = (x * y).numpy().view("uint32")
    at_random = bits + np.random.default_rng(0).integers(0, 2**16, bits.size).astype("uint32")
    results = [TensorValue("bfloat16", (300,), (each >> 16 << 16).tobytes()) for each in (at_random, bits)]
    assert [judged_live(b.program(), result) for result in results] == ["pass", "diverge"]


def test_one_shared_error_of_terms_that_cancel_is_not_rounding_one_way():
    def gradient(seed):
        b = Builder()
        x = b.let("x", Data.of(np.random.default_rng(seed).normal(size=129), "bfloat16", requires_grad=True))
        b.do(x.softmax(0, dtype=torch.float64).backward(probe("upstream", x.double(), 0, "expanded")))
        b.observe("y", x.grad, Rule("reduction", "gradient", precision="bfloat16"))
        return b.program(), run(b.program(), Adapter(pytorch)).observations[0].value

    program, noise = next(each for each in map(gradient, range(20)) if each[1].array().all())
    halved = TensorValue("bfloat16", (129,), (noise.array() / 2).tobytes(), noise.strides)
    assert judged_live(program, halved) == "pass"
