import torch as reference

from torchtwin_cases import Adapter, Builder, Data, host, run
from torchtwin_cases.program import Survey
from torchtwin_harness.findings.focus import focused
from torchtwin_harness.judging.verdict import Verdict


def assigned_then_accumulated():
    b = Builder()
    x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
    y = b.let("y", Data.of([10.0, 20.0]))
    b.let("tail", y[1:])
    b.let("gone", host.weakref.ref(x * 2))
    b.assign(x.grad, y)
    b.survey()
    b.do(x.sum().backward())
    b.survey()
    return b.program()


def test_a_survey_tells_how_the_tensors_in_scope_are_related():
    seen = {o.label: o.value for o in run(assigned_then_accumulated(), Adapter(reference)).observations}
    assert seen["same object as"] == {"x": "x", "y": "y", "tail": "tail", "x.grad": "y"}
    assert seen["shares memory with"] == {"x": "x", "y": "y", "tail": "y", "x.grad": "y"}
    assert seen["gradient"]["x.grad"].array().tolist() == [11.0, 21.0]
    assert seen["was written"] == {"x": False, "y": True, "tail": True, "x.grad": True}
    assert seen["is None"]["y.grad"] and not seen["is None"]["x.grad"]
    assert seen["is freed"] == {"gone": True}


def test_focusing_turns_each_facet_into_one_plain_observation():
    program, adapter = assigned_then_accumulated(), Adapter(reference)
    outcome = run(program, adapter)
    position = {o.label: index for index, o in enumerate(outcome.observations)}
    for label, name, other, answer in [
        ("same object as", "x.grad", "y", True),
        ("shares memory with", "tail", "y", [["tail", "y"]]),
        ("is None", "x.grad.grad", None, True),
        ("is kept", "x.grad", None, True),
        ("was written", "tail", None, True),
        ("is freed", "gone", None, True),
    ]:
        verdict = Verdict("diverge", step=7, observation=position[label], path=(name,), expected=other, actual=name)
        plain = focused(program, verdict, outcome)
        assert Survey() not in plain.steps
        assert [o.value for o in run(plain, adapter).observations] == [answer]
