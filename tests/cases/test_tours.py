import pytest
import torch as reference

from torchtwin_cases import Adapter, Context, Data, run, torch
from torchtwin_cases.builder import lift
from torchtwin_cases.suites import spoiling
from torchtwin_cases.suites.api.tours import Tour
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns


def outcomes(tour):
    return [run(case.program, Adapter(reference)) for case in tour.cases()]


def test_each_stop_is_a_case_with_the_steps_around_all_stops():
    t = Tour(Context(0, "standard", None))
    items = t.b.let("items", [0])
    for number in (1, 2):
        with t.stop():
            t.b.do(items.append(number))
    t.b.observe("items", items)
    assert [outcome.observations[0].value for outcome in outcomes(t)] == [[0, 1], [0, 2]]


def test_a_setting_is_restored_when_a_stop_raises():
    t = Tour(Context(0, "standard", None))
    with t.stop(), t.undoing(torch.set_warn_always, False):
        t.b.do([torch.set_warn_always(True), torch.ones(-1)])
    assert outcomes(t)[0].end == "raised" and not reference.is_warn_always_enabled()


def test_one_argument_is_spoilt_at_a_time():
    spoilt = [(key, call.args, call.kwargs) for key, call in spoiling.variants(lift(torch.f(None, 1, mode="a")))]
    assert spoilt == [*((1, (None, n), {"mode": "a"}) for n in (0, -1, 2)), ("mode", (None, 1), {"mode": "other"})]


class Answering(Adapter):
    """A library whose function `f` accepts its arguments, or raises the one error."""

    def __init__(self, error):
        super().__init__(reference)
        self.error = error

    def lookup(self, path, package="torch"):
        def answer(*args):
            if self.error:
                raise self.error

        return answer if path == "f" else super().lookup(path, package)


@pytest.mark.parametrize(
    ("axis", "expected", "actual", "status"),
    [
        ("bad_option", ValueError, ValueError, "pass"),
        ("bad_option", ValueError, IndexError, "diverge"),
        ("bad_option", ValueError, None, "diverge"),
        ("bad_option", None, ValueError, "discarded"),
        ("bad_rank", ValueError, IndexError, "pass"),
        ("bad_rank", ValueError, KeyError, "diverge"),
        ("bad_rank", ValueError, None, "diverge"),
        ("bad_rank", None, None, "discarded"),
    ],
)
def test_a_spoilt_call_counts_only_if_the_reference_refuses_it(axis, expected, actual, status):
    case = spoiling.if_refused(torch.f(Data.of([1.0])), axis)
    reruns = Reruns(case, lambda program: run(program, Answering(expected)))
    sides = run(case.reference, Answering(expected)), run(case.program, Answering(actual))
    assert judge(reruns, *sides).status == status
