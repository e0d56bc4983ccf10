from contextlib import closing

import pytest

from torchtwin_cases import Context, codec
from torchtwin_cases.program import Survey
from torchtwin_cases.suites import grad, schedulers, zero_grad
from torchtwin_cases.suites.lifetimes import suite as lifetimes
from torchtwin_cases.suites.sequences import MAX_MOVES
from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.planted import catalogue
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec


@pytest.fixture(scope="module")
def checker():
    select = "^(grad|zero_grad|lifetimes|optimizers|schedulers)/(?!.*/database)"
    with closing(Checker(Settings(TargetSpec("torch"), select=select, shrink_time=30, generated_only=True))) as checker:
        yield checker


@pytest.mark.parametrize("name", ["assigned_grad_loses_its_identity", "zero_grad_defines_undefined_gradients"])
def test_a_fault_that_a_port_has_shipped_shrinks_to_six_steps(checker, name):
    finding = hunt(catalogue()[name], checker)
    program = codec.decode(finding.program["case"]).program
    assert finding.confirmed and len(program.steps) <= 6


@pytest.mark.parametrize(
    "name",
    [
        "zero_grad_of_a_nested_module_ends_the_process",
        "asgd_forgets_its_count_on_loading",
        "repeated_milestones_count_once",
    ],
)
def test_generated_cases_find_a_planted_fault(checker, name):
    assert hunt(catalogue()[name], checker).confirmed


def test_a_native_leak_is_seen_in_bytes_alone_and_a_tensor_leak_in_all_three_counts(checker):
    assert hunt(catalogue()["step_leaks_a_native_scalar"], checker).axes == ("native",)
    assert set(hunt(catalogue()["step_leaks_a_scalar_tensor"], checker).axes) == {"tensors", "native", "objects"}


@pytest.mark.parametrize("suite", [grad, zero_grad, lifetimes, schedulers])
def test_cases_follow_from_the_seed_and_survive_storage(suite):
    context = Context(3, "quick", None)
    need_the_oracle = ("ScriptModule", "sweep", "new_arguments")
    id = [id for id in suite.ids(context) if not any(part in id for part in need_the_oracle)][-1]
    cases = list(suite.cases(id, context))
    assert cases == list(suite.cases(id, context)) == codec.decode(codec.encode(cases))


def test_sequences_reach_fifty_moves_and_no_more():
    cases = grad.cases("grad/autograd/mixed1", Context(0, "standard", None))
    assert max(sum(type(step) is Survey for step in case.program.steps) for case in cases) == MAX_MOVES
