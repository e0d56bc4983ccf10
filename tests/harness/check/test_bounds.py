"""How much an expectation excuses, and when an update may drop it."""

from contextlib import closing

import numpy as np
import pytest

from torchtwin_cases import Builder, Case, Data, TensorValue, codec, torch
from torchtwin_harness.commands.check import _update
from torchtwin_harness.findings import expectations
from torchtwin_harness.findings.ways import Way, errors, ways
from torchtwin_harness.judging.trials import Trial
from torchtwin_harness.judging.verdict import Verdict
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec

ID = "own/neg/case"
ENTRY = f'version = 2\n[[expect]]\nid = "{ID}"\nsymptom = "value"\nrelative = 1\nkind = "bug"\nreason = "Why."\n'
ADAPTER = """
import wrong
from torchtwin_cases import Adapter
class Port(Adapter):
    {}
    def __init__(self, device=None):
        super().__init__(wrong, device)
"""


@pytest.fixture
def check(project, monkeypatch):
    """Checks a `neg` against known.toml, on 40 cases: the numbers from 1 to n, for n from 31 to 70."""
    (corpus := project.folder / "corpus").mkdir()
    for size in range(31, 71):
        b = Builder()
        b.observe("result", torch.neg(b.let("x", Data.of(np.arange(1.0, size + 1).tolist()))))
        (corpus / f"{size}.json").write_text(codec.dumps("case", id=ID, case=Case(b.program(), axes=("drawn",))))
    known = project.folder / "known.toml"
    known.write_text("version = 2\n")
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def check(neg="return real(x)", declared="", update=False):
        project.target("wrong", neg, "calls = []")
        (port := project.folder / "port.py").write_text(ADAPTER.format(declared))
        chosen = {"corpus": (str(corpus),), "expectations": str(known), "update": update}
        with closing(Checker(Settings(TargetSpec(str(port)), "^own/", shrink_time=0, **chosen))) as checker:
            checked = checker.check(ID)
            if update:
                _update(known, checker, [checked])
        return checked.result

    return check


def test_an_entry_for_one_value_does_not_excuse_them_all(check):
    one = "return real(x).masked_fill(x == 1, 0)"
    assert check(one, update=True).errors == {"value: finite for finite": 1.0}
    assert check(one).excused
    assert check("return x * 0").is_unexpected


def test_an_entry_for_one_case_does_not_excuse_them_all(check):
    one, half = (
        f"if {when}:\n    raise NotImplementedError\nreturn real(x)" for when in ("len(x) == 40", "len(x) > 50")
    )
    check(one, update=True)
    assert check(one).excused
    result = check(half, update=True)
    assert (result.excused, result.exceeded) == (False, ("20 cases fail as entry 1 says, and it allows 8",))
    result = check(half)
    assert (result.excused, result.exceeded) == (True, ())


def test_a_flaky_entry_holds_for_its_size_and_rate_alone(check):
    def race(period, factor):
        return f"calls.append(1)\nreturn real(x) * ({factor} if len(calls) % {period} == 0 else 1)"

    assert check(race(37, 1.001), update=True).status == "flaky"
    [known] = expectations.load("known.toml")
    assert (known.flaky, known.relative) == (True, 0.002)
    assert check(race(29, 1.001)).excused
    for worse in (race(37, 2), race(2, 1.001)):
        assert check(worse).is_unexpected


SOME_ARE_MISSING = "if len(x) == 40:\n    raise NotImplementedError\nreturn real(x)"


@pytest.mark.parametrize(
    ("target", "entry"),
    [
        ({"declared": "not_offered = {'*': 'No.'}"}, ENTRY),
        ({"declared": "unobservable = frozenset({'strides'})"}, ENTRY.replace('"value"', '"strides"')),
        ({"neg": SOME_ARE_MISSING}, ENTRY),
        ({}, ENTRY + 'axis = "nan"\n'),
        ({}, ENTRY.replace("neg", "abs")),
    ],
    ids=["not offered", "not observed", "newly missing", "no such axis", "no such id"],
)
def test_an_update_keeps_an_entry_whose_cases_were_not_judged(project, check, target, entry):
    (known := project.folder / "known.toml").write_text(entry)
    check(**target, update=True)
    assert known.read_text().startswith(entry)


def test_a_mended_entry_goes_although_another_aspect_is_hidden_and_a_case_is_known_to_be_missing(project, check):
    missing = ENTRY[12:].replace('"value"', '"missing"').replace("relative = 1", 'way = "NotImplementedError"')
    (project.folder / "known.toml").write_text(ENTRY + missing)
    result = check(SOME_ARE_MISSING, "unobservable = frozenset({'strides'})", update=True)
    assert (result.unobserved, result.counts) == (("strides",), {"pass": 39, "unsupported": 1})
    assert [known.symptoms for known in expectations.load("known.toml")] == [("missing",)]


def test_a_tensor_in_place_of_an_integer_has_no_error_to_measure():
    verdict = Verdict("diverge", "value", expected=3, actual=TensorValue("float32", (3,), bytes(12)))
    trial = Trial(Case(Builder().program()), verdict, (b"", b""))
    assert (ways(trial), errors([trial])) == ([Way("value", "differs")], {})
