"""The generators that draw arguments, graphs, module sequences and sweeps find faults that no case was written for."""

from contextlib import closing

import pytest

from torchtwin_cases import Builder, Case, Data, Rule, codec, torch
from torchtwin_cases.program import Lib, With, walk
from torchtwin_harness.judging.reruns import widened
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.run.names import with_checked
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_reports import Namespace

PRELUDE = "import torch\nfrom torchtwin_harness.planted.fault import *\n"


@pytest.fixture(scope="module")
def checker():
    with closing(Checker(Settings(TargetSpec("torch"), shrink_time=20))) as checker:
        yield checker


def finding(checker, id, patch, symptom):
    checker.target.prepare("builtins:exec", PRELUDE + patch, {}, script_import="")
    [found] = [each for each in checker.check(id).findings if each.symptom == symptom]
    assert found.confirmed
    return found


def steps(found):
    return codec.decode(found.program["case"]).program.steps


def test_an_op_is_tried_on_a_dimension_that_no_sample_names(checker):
    patch = "spoil(torch, 'narrow', lambda x, dim, *_: dim == 0, lambda y, *_, **__: copied(y))"
    assert "drawn" in finding(checker, "ops/narrow/float32", patch, "alias").axes


def test_a_fault_that_needs_one_op_to_feed_another_shrinks_to_those(checker):
    patch = "spoil(torch, 'exp', lambda x: x.grad_fn, lambda y, x: y * 1.01)"
    found = finding(checker, "programs/pointwise/graph", patch, "value")
    assert len(steps(found)) <= 5 and Lib("exp") in walk(steps(found))


def test_each_everyday_op_meets_the_result_of_each_other(checker):
    patch = """
spoil(torch.Tensor, 'tril', always, lambda y, *_: setattr(y, 'is_lower', True) or y)
spoil(torch.Tensor, 'any', lambda x, *_: hasattr(x, 'is_lower'), lambda y, *_: ~y)
"""
    assert "pair" in finding(checker, "programs/pairs/bool", patch, "value").axes


def test_a_leak_for_each_new_size_is_found_and_pytorch_has_none(checker):
    patch = (
        "kept = {}\nspoil(torch, 'softmax', always, lambda y, *_, **__: (kept.setdefault(y.shape, bytes(999)), y)[1])"
    )
    found = finding(checker, "lifetimes/torch/new_arguments", patch, "leak")
    assert Lib("softmax") in walk(steps(found))


def test_a_wrong_gradient_after_moves_on_a_module_is_reported_as_one(checker):
    patch = "spoil_gradient(torch.nn.Linear, 'forward', lambda m, x: not m.training, lambda grad, *_: grad * 2)"
    assert "gradients" in finding(checker, "modules/nn.Module/frozen", patch, "gradient").message


def test_a_leak_in_a_sweep_is_narrowed_to_its_call(checker):
    patch = "kept = []\nspoil(torch.optim.Rprop, 'load_state_dict', always, lambda *_: kept.append(torch.ones(1)))"
    found = finding(checker, "lifetimes/optim/sweep1", patch, "leak")
    [statement] = steps(found)[0].value.body
    assert type(statement) is With and Lib("optim.Rprop") in walk(statement)


def test_a_name_counts_as_checked_only_where_results_are_compared(checker):
    checker.target.prepare("builtins:int", script_import="")
    names = {*checker.check("ops/neg/int8").names, *checker.check("lifetimes/Tensor/scalar_options").names}
    spaces = [Namespace("torch", 3, ("lu",), ("abs", "neg")), Namespace("Tensor", 2, (), ("clamp_", "neg_"))]
    assert [space.unchecked for space in with_checked(spaces, names)] == [("abs",), ("clamp_",)]


def test_a_layer_whose_weights_come_as_data_is_rerun_in_float64(checker):
    with checker.source.open("modules/nn.Linear/float32") as cases:
        assert checker.sides.ask(widened(cases[0].program)).observations[0].value.dtype == "float64"
    for id in ("modules/nn.Linear/seeded", "modules/nn.RReLU/float32"):
        with checker.source.open(id) as cases:
            assert widened(cases[0].program) is None


def faint_rms_norm(call, dtype):
    """The mean square is far below float32's eps, so the result shows which `eps` was added to it."""
    b = Builder()
    b.observe("result", call(b.let("x", Data.of([2.0**-14] * 4, dtype))))
    return b.program()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda x: torch.rms_norm(x, (4,)), id="left_out"),
        pytest.param(lambda x: torch.nn.functional.rms_norm(x, (4,), None, None), id="none_by_position"),
        pytest.param(lambda x: torch.nn.functional.rms_norm(x, (4,), eps=None), id="none_by_name"),
        pytest.param(lambda x: torch.nn.functional.rms_norm(x, (4,), None, 1e-5), id="given_by_position"),
        pytest.param(lambda x: torch.nn.functional.rms_norm(x, (4,), eps=1e-5), id="given_by_name"),
    ],
)
def test_the_float64_rerun_of_rms_norm_keeps_the_eps_of_the_case(checker, call, dtype):
    program = faint_rms_norm(call, dtype)
    own, wide = (checker.sides.ask(each).observations[0].value for each in (program, widened(program)))
    assert wide.dtype == "float64"
    assert wide.array() == pytest.approx(own.array().astype(float), rel=0.01)


@pytest.mark.parametrize(("eps", "status"), [(2.0**-23, "pass"), (1e-6, "diverge"), (2.0**-52, "diverge")])
def test_a_wrong_default_eps_of_rms_norm_is_not_excused_as_rounding(checker, eps, status):
    patch = f"instead(torch, 'rms_norm', always, lambda real, x, shape: real(x, shape, eps={eps}))"
    checker.target.prepare("builtins:exec", PRELUDE + patch, {}, script_import="")
    case = Case(faint_rms_norm(lambda x: torch.rms_norm(x, (4,)), "float32"), rule=Rule("reduction"))
    assert [trial.verdict.status for trial in checker.sides.run([case])] == [status]


def test_a_step_without_a_settled_answer_is_dropped_from_a_graph_with_those_that_use_it(checker):
    b = Builder()
    x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
    whole = b.let("t1", x.log().exp())
    b.let("t3", b.let("t2", whole.floor()) + 1)
    b.let("t4", (-x).log())
    b.let("t5", (whole + 0.5).floor())
    graph = (b.program().steps, ["t1"])
    [vetted] = checker.source._reference.oracle("torchtwin_oracle.conditioning:vetted", [graph])
    assert [graph[0][index].name for index in vetted["kept"]] == ["x", "t1", "t5"]
