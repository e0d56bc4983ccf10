from torchtwin_cases import Builder, Case, Data, torch
from torchtwin_cases.outlines import by_outline
from torchtwin_reports import load_run

THREE_FAULTS = """
def asinh(x):
    result = torchtwin.where(x.abs() < 1e-7, 0.0, torchtwin.asinh(x))
    result = torchtwin.where(x < -5000, float("inf"), result)
    return torchtwin.where(x.isinf(), float("nan"), result)
"""

COMPILING = """
import torchtwin
from torchtwin_cases import Adapter

class Compiling(Adapter):
    timeout = 30.0
    def __init__(self, device=None):
        super().__init__(torchtwin, device)
"""


def test_distinct_faults_with_one_symptom_are_all_shown_and_the_one_on_plain_input_first(project):
    target = project.target("thrice", preamble=THREE_FAULTS)
    done = project.run("check", "--target", target, "-k", "^ops/asinh/float32", "--axis", "inf|huge|tiny")
    [finding] = [finding for finding in load_run(project.folder / "report").findings if finding.symptom == "value"]
    assert finding.message == "result: got inf, expected -9.903487 for x = -10000.0"
    assert [(example.kind, example.message.rpartition(" = ")[2].lstrip("-")) for example in finding.examples] == [
        ("infinite for huge input", "10000.0"),
        ("zero for tiny input", "1e-08"),
        ("NaN for infinite input", "inf"),
    ]
    assert finding.comparisons[0].inputs == {"x": ("-10000.0",)}
    assert "also zero for tiny input" in done.stdout
    assert "zero for tiny input" in (project.folder / "report/report.md").read_text()


def test_cases_that_differ_only_in_values_are_one_family():
    def case(values, dtype="float32", op=torch.exp):
        b = Builder()
        b.observe("result", b.let("result", op(Data.of(values, dtype))))
        return Case(b.program())

    cases = [case([1.0]), case([1.0, 2.0]), case([1.0, 2.0], "float64"), case([3.0, 4.0]), case([1.0], op=torch.sin)]
    assert [[cases.index(each) for each in family] for family in by_outline(cases)] == [[1, 3], [0], [2], [4]]


def test_a_library_that_compiles_gets_the_largest_family_whole_however_short_the_budget(project):
    (project.folder / "compiling.py").write_text(COMPILING)
    project.run("check", "--target", "compiling.py", "-k", "^ops/neg/float32", "--time-budget", "0.001")
    report = project.report()
    assert report["sampled"]
    assert {"nan", "inf", "tiny", "huge", "subnormal"} <= set(report["axes"])


def test_shrinking_keeps_an_option_whose_default_is_wrong_too(project):
    preamble = (
        "import types\n"
        "class RAdam(torchtwin.optim.RAdam):\n"
        "    def __init__(self, params, lr=0.002, **options): super().__init__(params, lr=lr, **options); self.n = 0\n"
        "    def step(self): self.n += 1; self.n == 6 or super().step()\n"
        "optim = types.SimpleNamespace(RAdam=RAdam)"
    )
    target = project.target("late", preamble=preamble)
    project.run("check", "--target", target, "-k", "RAdam/parameters", "--depth", "quick", "--shrink-time", "60")
    [finding] = project.report()["findings"]
    assert "lr=" in finding["script"]
    assert "range(6)" in finding["script"]
