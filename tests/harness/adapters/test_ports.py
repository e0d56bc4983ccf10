"""The workers for libtorch and TorchSharp. The first takes a minute to compile, once for each cache folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from torchtwin_cases import Builder, Data, torch
from torchtwin_harness.adapters import libtorch, torchsharp
from torchtwin_harness.adapters.command import conformance, transcript
from torchtwin_harness.adapters.command.port import built
from torchtwin_harness.adapters.command.transcript import Function, Loop, Statement

ASSEMBLY = os.environ.get("TORCHSHARP_DLL")
needs_torchsharp = pytest.mark.skipif(not ASSEMBLY, reason="TORCHSHARP_DLL names no assembly")


def findings(folder, target, ids, *options):
    words = ["check", "-j", "1", "--target", target, "-k", ids, *options]
    done = subprocess.run([sys.executable, "-m", "torchtwin_harness", *words], cwd=folder, capture_output=True)
    assert done.returncode == 1, done.stderr
    found = json.loads((folder / "report/report.json").read_text())["findings"]
    return {(finding["id"].rpartition("/")[0], finding["symptom"]): finding for finding in found}


def messages(finding):
    return " ".join([finding["message"], *(example["message"] for example in finding["examples"])])


def states(adapter):
    return {name: conformance.attempt(adapter, name)[0] for name in conformance.TESTS}


def test_libtorch_keeps_the_protocol():
    lacking = {name for name, state in states(libtorch.Libtorch()).items() if state != "ok"}
    assert lacking == {"live_tensors", "written", "sparse", "warnings", "describe", "python, tuples"}


def test_libtorch_takes_a_tensor_as_its_own_gradient_and_lists_a_tied_parameter_twice(tmp_path):
    found = findings(tmp_path, "libtorch", "^(grad/Tensor.grad/shared|zero_grad/Module/tied)", "--shrink-time", "3")
    assert "its own grad" in messages(found["grad/Tensor.grad", "accepted"])
    got, _, expected = found["zero_grad/Module", "structure"]["message"].partition("expected")
    names = re.findall(r"'([\w.]+)'", got)
    assert len(names) > expected.count("'") / 2
    [script] = (tmp_path / "report/findings").glob("*tied-structure.native.cpp")
    subprocess.run(libtorch.compile_command(script, "tied"), cwd=tmp_path, check=True)
    assert f"names: {' '.join(names)}" in subprocess.run([tmp_path / "tied"], capture_output=True, text=True).stdout


def test_a_script_nests_calls_folds_loops_and_keeps_the_programs_names():
    b = Builder()
    p = b.let("p", Data.of([1.0], requires_grad=True))
    opt = b.let("opt", torch.optim.SGD([p], lr=0.25))
    closure = b.function("closure", (), lambda: b.do((p * 2).sum().backward()))
    with b.loop("_", 3):
        b.do(opt.step(closure))
    with b.attempt("view"):
        b.do(p.view(7))
    b.observe("gradient", p.grad)
    script = libtorch.Libtorch().native_script(b.program())
    assert [line.strip() for line in script.partition("manual_seed(0);\n")[2].splitlines()] == [
        "auto p = torch::tensor(std::vector<double>{1.0}, torch::kFloat32).requires_grad_();",
        "auto opt = torch::optim::SGD(std::vector<torch::Tensor>{p}, torch::optim::SGDOptions(0.25).lr(0.25));",
        "for (int pass = 0; pass < 3; pass++) {",
        "auto function = [&]() -> torch::Tensor {",
        "p.mul(2).sum().backward();",
        "return torch::Tensor();",
        "};",
        "opt.step(function);",
        "}",
        'try { p.view(std::vector<int64_t>{7}); } catch (const std::exception& error) { show("error", error); }',
        'show("gradient", p.grad());',
        "}",
    ]


def test_a_value_that_is_used_later_stays_in_scope_or_there_is_no_script():
    passes = [[Statement("make()", "$1"), Statement("step()")], [Statement("make()", "$2"), Statement("step()")]]
    text = transcript.script([Loop(passes), Statement("use($2)")], libtorch.Cpp(), {}, frees=False)
    assert "pass++" not in text
    assert "auto t1 = make();\n  step();\n  use(t1);" in text
    with pytest.raises(transcript.OutOfScope):
        transcript.script([Function("$3", [], passes[0]), Statement("use($1)")], libtorch.Cpp(), {}, frees=False)


def test_a_variable_is_not_named_by_a_keyword():
    text = transcript.script(
        [Statement("make()", "$1"), Statement("use($1)")], torchsharp.CSharp(), {"$1": "out"}, False
    )
    assert "var out_2 = make();\nuse(out_2);" in text


def test_a_worker_is_built_once_for_its_sources_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHTWIN_CACHE", str(tmp_path))
    (source := tmp_path / "source").write_text("one")
    copy = ["sh", "-c", f"cp {source} program; echo >> {tmp_path}/log"]
    assert built("x", [source], copy, {}) == built("x", [source], copy, {})
    source.write_text("two")
    assert (built("x", [source], copy, {}) / "program").read_text() == "two"
    assert (tmp_path / "log").read_text() == "\n\n"
    with pytest.raises(ImportError, match="error: no"):
        built("y", [source], ["sh", "-c", "echo error: no; exit 1"], {})
    assert [path.name for path in (tmp_path / "workers").glob("[!x]*")] == ["y.lock"]


def test_the_worker_for_torchsharp_compiles_and_says_when_it_has_no_library(monkeypatch):
    try:
        torchsharp.dotnet()
    except ImportError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("TORCHSHARP_DLL", str(torchsharp.worker()))
    with pytest.raises(ImportError, match=r"TorchSharp\.torch"):
        torchsharp.TorchSharp()


@needs_torchsharp
def test_torchsharp_keeps_the_protocol():
    assert "wrong" not in states(torchsharp.TorchSharp()).values()


@needs_torchsharp
def test_what_the_suites_find_in_torchsharp_has_a_script_that_shows_it(tmp_path):
    ids = "^(grad/Tensor.grad/refused|ops/matmul/errors|lifetimes/Adam/step)"
    found = findings(tmp_path, "torchsharp", ids, "--without-axis", "objects|tensors")
    assert "gradient of size" in messages(found["grad/Tensor.grad", "accepted"])
    assert {("ops/matmul", "crash"), ("lifetimes/Adam", "leak"), ("grad/Tensor.grad", "identity")} <= found.keys()
    [script] = (tmp_path / "report/findings").glob("*-identity.native.cs")
    for library in Path(ASSEMBLY).parent.iterdir():
        (tmp_path / library.name).symlink_to(library)
    subprocess.run(torchsharp.compile_command([script], "lost.dll", Path(ASSEMBLY)), cwd=tmp_path, check=True)
    (tmp_path / "lost.runtimeconfig.json").write_text(json.dumps(torchsharp.RUNTIME))
    shown = subprocess.run([torchsharp.dotnet(), tmp_path / "lost.dll"], capture_output=True, text=True).stdout
    assert shown.endswith(": False\n")
