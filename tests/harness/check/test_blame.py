"""A finding names what is at fault, once, with a script that shows it."""

import json
import os
import subprocess
import sys

import pytest

from torchtwin_cases import Data, codec
from torchtwin_cases.program import walk
from torchtwin_harness.findings.expectations import Expectation

QUICK = ["--depth", "quick", "--shrink-time", "0"]


def adapter(project, body):
    (project.folder / "mine.py").write_text(
        "import dataclasses, torchtwin\nfrom torchtwin_cases import *\n"
        "class Mine(Adapter):\n    def __init__(self, device=None):\n        super().__init__(torchtwin, device)\n"
        + "".join(f"    {line}\n" for line in body.strip().splitlines())
    )
    return ["check", "--target", "mine.py", *QUICK]


def findings(project):
    return [each for each in project.report()["findings"] if each["status"] != "invalid"]


def run_script(project, path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(project.folder), *sys.path])}
    return subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True)


def test_a_wrong_offset_is_one_finding_and_hides_no_other(project):
    body = """
def make(self, data):
    return super().make(dataclasses.replace(data, offset=data.offset // 4))
def lookup(self, path, package="torch"):
    return super().lookup("clone" if path == "abs" else path, package)
"""
    assert (
        project.run(*adapter(project, body), "-k", "^ops/(neg|abs|sign)/int16", "--without-axis", "out").returncode == 1
    )
    assert [each["id"] for each in findings(project)] == ["adapter/strided/round_trip", "ops/abs/int16"]
    # Plain torchtwin has neither fault, so only a script that goes through the adapter can show them.
    for script in (project.folder / "report/findings").glob("*-value.py"):
        assert "torchtwin_harness.cli" in script.read_text()
    assert run_script(project, project.folder / "report/findings/ops-abs-int16-value.py").returncode == 1


def test_a_library_without_layouts_is_not_blamed_for_the_order_of_its_memory(project):
    body = """
unobservable = frozenset({"strides"})
def make(self, data):
    return super().make(Data.of(data.array(), data.dtype, requires_grad=data.requires_grad))
"""
    assert project.run(*adapter(project, body), "-k", "^ops/resize_/float32", "--axis", "transposed").returncode == 0


def test_a_crash_on_a_call_that_pytorch_refuses_has_a_plain_script(project):
    (project.folder / "fragile.py").write_text(
        "import os, torchtwin\nfrom torchtwin import *\n"
        "def chunk(*args, **kwargs):\n    try:\n        return torchtwin.chunk(*args, **kwargs)\n"
        "    except Exception:\n        os.abort()\n"
    )
    assert project.run("check", "--target", "fragile", "--shrink-time", "0", "-k", "^ops/chunk/float32").returncode == 1
    [finding] = findings(project)
    assert finding["status"] == "crash" and "torchtwin_harness" not in finding["script"]


def test_gradients_that_are_lost_in_several_ops_are_one_finding(project):
    body = """
def lookup(self, path, package="torch"):
    real = super().lookup(path, package)
    return (lambda x: real(x.detach()) + x * 0) if path in ("sin", "cos", "tanh") else real
"""
    project.run(*adapter(project, body), "-k", "^ops/(sin|cos|tanh)/float32", "--axis", "accuracy")
    [finding] = findings(project)
    assert (finding["cause"], len(finding["also"])) == ("the gradient is zero throughout", 2)


def test_a_dtype_that_does_not_come_back_is_one_finding(project):
    body = 'def make(self, data):\n    return super().make(data.to("int32") if data.dtype == "int64" else data)'
    assert project.run(*adapter(project, body), "-k", "^ops/(neg|abs|sign)/int64").returncode == 1
    [finding] = findings(project)
    assert (finding["cause"], len(finding["also"])) == ("the target cannot make or read back int64 tensors", 2)


@pytest.mark.parametrize(("address", "is_blind"), [("None", True), ("id(tensor)", False)])
def test_an_adapter_that_cannot_see_shared_memory_is_not_blamed_on_the_views(project, address, is_blind):
    body = f"def memory(self, tensor):\n    return {address}"
    assert project.run(*adapter(project, body), "-k", "^ops/(t|squeeze|unsqueeze)/float32").returncode == 1
    [finding] = findings(project)
    assert finding["cause"].endswith("which tensors share memory") == is_blind


def test_a_random_stream_of_its_own_hides_only_what_follows_from_the_seed(project):
    body = """
unobservable = frozenset({"random"})
def lookup(self, path, package="torch"):
    if path == "manual_seed":
        return lambda seed: torchtwin.manual_seed(seed + 1000)
    if path == "nn.functional.dropout":
        real = super().lookup(path)
        return lambda x, p=0.5, training=True, inplace=False: real(x, p, training, inplace) * (1 if training else 2)
    return super().lookup(path, package)
"""
    selection = ["-k", "^ops/(nn.functional.dropout(2d)?|bernoulli)/float32", "--axis", "database"]
    assert project.run(*adapter(project, body), *selection, "--depth", "standard").returncode == 1
    wrong = {each["id"] for each in findings(project) if each["symptom"] == "value"}
    assert wrong == {"ops/nn.functional.dropout/float32"}


def test_one_refusal_of_many_ops_is_one_finding_and_three_kinds_of_missing_stay_apart(project):
    body = """
def lookup(self, path, package="torch"):
    if path in ("square", "sgn"):
        raise Unsupported("square is missing") if path == "square" else Unmapped("sgn is not mapped")
    return super().lookup(path, package)
def call(self, function, args, kwargs):
    if "out" in kwargs:
        raise TypeError(f"{function.__name__}() got an unexpected keyword argument 'out'")
    return function(*args, **kwargs)
"""
    done = project.run(*adapter(project, body), "-k", "^ops/(neg|abs|sign|square|sgn)/float32", "--axis", "out")
    assert sorted((each["harm"], each["cause"]) for each in findings(project)) == [
        ("exception", "`out=` is refused"),
        ("missing", "square is missing"),
        ("unmapped", "sgn is not mapped"),
    ]
    assert "`out=` is refused (3 names" in done.stdout


def test_a_targets_declarations_hold_within_their_bounds_and_every_output_shows_them(project):
    body = """
not_offered = {"ops/*/int16": "No narrow integers."}
tolerances = {"ops/neg/float32": (1e-3, 0)}
def call(self, function, args, kwargs):
    return function(*args, **kwargs) * SCALE if function is torchtwin.neg else function(*args, **kwargs)
"""
    ids = ["-k", "^ops/neg/(int16|float32)", "--axis", "database"]
    done = project.run(*adapter(project, body.replace("SCALE", "1.0001")), *ids)
    assert (done.returncode, "1 of 2" in done.stdout) == (0, True)
    out = project.folder / "report"
    for text in (done.stdout, *((out / name).read_text() for name in ("report.md", "report.html", "junit.xml"))):
        assert "does not offer ops/*/int16: No narrow integers." in text and "relative 0.001" in text
        assert "Only 2 ids, those of -k" in text
    assert "selected, own tolerances, some not offered" in (out / "badge.svg").read_text()
    assert project.run(*adapter(project, body.replace("SCALE", "1.01")), *ids).returncode == 1


def test_a_script_for_another_interpreter_holds_pytorchs_answer(project):
    check = ["check", "--target", project.target("wrong", "return x"), "--target-python", sys.executable]
    project.run(*check, "-k", "^ops/neg/int16", *QUICK)
    [script] = (project.folder / "report/findings").glob("*-value.py")
    (project.folder / "torch.py").write_text("raise ImportError('there is no PyTorch here')")
    assert "AssertionError" in run_script(project, script).stderr


@pytest.mark.parametrize(
    ("body", "told"),
    [("x = 1 / 0", 'mine.py", line 6, in Mine'), ("unobservable = {'stride'}", "did you mean 'strides'")],
)
def test_an_adapter_that_cannot_load_says_where(project, body, told):
    done = project.run(*adapter(project, body))
    assert (done.returncode, told in done.stderr) == (2, True)


def test_an_error_that_spoils_the_device_costs_the_case_that_caused_it(project):
    body = """
spoilt = False
def reset(self): pass
def call(self, function, args, kwargs):
    self.spoilt |= function is torchtwin.neg and args[0].shape == ()
    return function(*args, **kwargs)
def make(self, data):
    assert not self.spoilt, "an illegal access"
    return super().make(data)
"""
    project.run(*adapter(project, body), "--device", "cpu", "-k", "^ops/neg/int16", "--depth", "standard")
    [finding] = findings(project)
    assert (finding["status"], finding["cases"], "an illegal access" in finding["message"]) == ("crash", 2, True)


@pytest.mark.parametrize(
    ("versions", "holds"),
    [("==2.9", True), (">=2.9, <2.10", True), (">2.9", False), ("<2.9.1", False), (">=2.10", False)],
)
def test_an_expectation_holds_for_the_versions_that_it_names(versions, holds):
    assert Expectation(0, "ops/*", ("value",), (), "bug", "Why.", versions=versions).holds_for("2.9.1+cpu") == holds


@pytest.mark.parametrize(("unobservable", "symptoms"), [("set()", {"mutation"}), ("{'strides'}", set())])
def test_only_a_library_without_layouts_is_not_asked_for_the_memory_around_a_tensor(project, unobservable, symptoms):
    body = f"""
unobservable = {unobservable}
def make(self, data):
    tensor = super().make(data)
    if data.offset:
        tensor.as_strided((1,), (1,), 0).fill_(77)
    return tensor
"""
    project.run(*adapter(project, body), "--depth", "standard", "-k", "^ops/neg/float32", "--axis", "out")
    assert {each["symptom"] for each in findings(project)} == symptoms


def test_flushed_subnormals_are_one_finding_also_where_an_op_is_not_elementwise(project):
    body = """
def call(self, function, args, kwargs):
    return function(*[x * (x.abs() > 1e-38) if self.is_tensor(x) else x for x in args], **kwargs)
"""
    project.run(*adapter(project, body), "-k", "^ops/(ceil|sign|count_nonzero)/float32", "--axis", "subnormal")
    causes = [each["cause"] for each in findings(project) if each["symptom"] == "value"]
    assert causes == ["subnormal numbers are flushed to zero"]


def test_an_errors_message_keeps_what_its_first_line_announces_and_its_script_ends_there(project):
    neg = "raise RuntimeError('the back end raised:\\n  no kernel\\nSet DEBUG=1')"
    project.run(
        "check", "--target", project.target("loud", neg), "-k", "^ops/neg/float32", "--axis", "gradient", *QUICK
    )
    [finding] = findings(project)
    assert finding["message"] == "raised RuntimeError: the back end raised: no kernel"
    assert "backward" not in finding["script"] and "torch.neg(" in finding["script"]


def test_a_flaky_crash_that_is_mostly_a_wrong_value_has_a_script_for_that(project):
    neg = "if x.numel() > 1 and not os.path.exists('died'):\n    open('died', 'w').close()\n    os.abort()\n"
    target = project.target("unwritten", neg + "return real(x) + (x.numel() > 1)")
    project.run(
        "check",
        "--target",
        target,
        "-k",
        "^ops/neg/int16",
        "--depth",
        "quick",
        "--axis",
        "database",
        "--target-python",
        sys.executable,
    )
    [script] = [each["script"] for each in findings(project) if each["symptom"] == "crash"]
    assert "import numpy\n" in script and "# PyTorch's" in script
    assert "assert_equal" in script and "for _ in range" in script and len(script) < 400


def test_a_back_end_is_not_asked_for_tensors_on_the_cpu_and_what_it_lacks_has_a_small_script(project):
    (project.folder / "mine.py").write_text(
        "import torch\nfrom torchtwin_cases import *\nclass Mine(Adapter):\n"
        "    def __init__(self, device=None):\n        super().__init__(torch, 'meta')\n"
        "    def call(self, function, args, kwargs):\n"
        "        assert kwargs.get('device') != 'cpu'\n"
        "        if function is torch.mm:\n            raise Unsupported('no kernel')\n"
        "        return function(*args, **kwargs)\n"
    )
    project.run("check", "--target", "mine.py", "--depth", "quick", "-k", "^ops/(eye|mm)/float32", "--axis", "database")
    [finding] = findings(project)
    assert finding["cause"] == "no kernel"
    case = codec.loads("case", json.dumps(finding["program"]))["case"]
    assert max(node.numel for node in walk(case.program) if type(node) is Data) <= 1
