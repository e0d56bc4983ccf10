"""A library behind the Python worker gives what it gives in the harness's own process."""

import json
import shlex
import subprocess
import sys

import pytest

from torchtwin_cases import Builder, Context, Data, probe, run, torch
from torchtwin_cases.program import Let, Program
from torchtwin_cases.suites import grad, zero_grad
from torchtwin_cases.suites.files import checkpoints
from torchtwin_cases.suites.lifetimes import suite as lifetimes
from torchtwin_cases.suites.optimizers import suite as optimizers
from torchtwin_harness.adapters.command import Command, conformance
from torchtwin_harness.cli import main
from torchtwin_harness.judging.judge import judge
from torchtwin_harness.judging.reruns import Reruns
from torchtwin_harness.workers.targets import TargetSpec, load_adapter

MODULE = "torchtwin_harness.adapters.command.python_worker"
CONTEXT = Context(0, "quick", None)

# A worker that knows only the basic requests and values, and ends if it is sent more.
BASIC = f"""
import sys
import {MODULE} as worker
worker.OFFERS.clear()
decode, encode = worker.Worker.decode, worker.Worker.encode
def plain(self, value):
    if isinstance(value, dict) and value.get("$") in ("function", "bytes", "file", "tuple"): sys.exit(1)
    return decode(self, value)
worker.Worker.decode = plain
worker.Worker.encode = lambda self, value, opened=False: encode(self, value, isinstance(value, list | dict | tuple))
worker.Requests.method = lambda self, object, name, args, kwargs, real=worker.Requests.method: real(
    self, object, name, [tuple(args[0]), *args[1:]] if name.endswith("item__") and type(args[0]) is list else args, kwargs)
for name in ("delete", "memory", "weak", "collector", "live_tensors", "native_bytes", "describe", "python"):
    setattr(worker.Requests, name, lambda *_, **__: sys.exit(1))
worker.main("torchtwin")
"""  # noqa: E501


def command(*words):
    return shlex.join([sys.executable, *words])


def changed(change):
    return command("-c", f"import {MODULE} as worker\n{change}\nworker.main('torchtwin')")


@pytest.fixture(scope="module")
def direct():
    return load_adapter(TargetSpec("torchtwin"))


@pytest.fixture(scope="module")
def remote():
    return Command(command("-m", MODULE, "torchtwin"))


def first_cases(suite, *parts):
    ids = [id for id in suite.ids(CONTEXT) if any(part in id for part in parts) and "database" not in id]
    assert ids
    return [(id, next(iter(suite.cases(id, CONTEXT)))) for id in ids]


def stateful_cases():
    return [
        *first_cases(grad, "grad/"),
        *first_cases(zero_grad, "zero_grad/Module/", "zero_grad/Optimizer/"),
        *first_cases(optimizers, "/Optimizer/", "SGD/groups", "Adam/resumed", "LBFGS/parameters", "SGD/param_groups"),
    ]


def status(case, direct, other):
    expected = run(case.program, direct)
    reruns = Reruns(case, lambda program: run(program, direct))
    return judge(reruns, expected, run(case.program, other), other.unobservable).status


def test_the_stateful_suites_pass_whole(direct, remote):
    assert not remote.unobservable
    assert {id: found for id, case in stateful_cases() if (found := status(case, direct, remote)) != "pass"} == {}


def test_a_checkpoint_travels_both_ways(direct, remote):
    for subject in ("views", "state_dict", "containers"):
        [case] = checkpoints.saves(subject, CONTEXT.rng(subject), 1)
        [saved] = run(case.program, remote).observations
        program = Program((Let("saved", saved.value), *case.readback.steps))
        loaded = run(program, remote)
        assert loaded.end == "done"
        assert loaded == run(program, direct)


def test_a_worker_with_the_basic_requests_alone_is_blamed_for_nothing(direct):
    basic = Command(command("-c", BASIC))
    statuses = [status(case, direct, basic) for _, case in stateful_cases()]
    assert set(statuses) == {"pass", "unsupported"}
    assert statuses.count("pass") > 5
    assert {run(case.program, basic).end for _, case in first_cases(lifetimes, "SGD/step")} == {"unsupported"}


def test_the_worker_has_all_of_the_protocol(remote):
    assert {conformance.attempt(remote, name) for name in conformance.TESTS} == {("ok", "")}


@pytest.mark.parametrize(
    ("change", "last_line", "exit_status"),
    [
        ("worker.OFFERS.remove('weak')", "Add next: weak", 0),
        ("worker.Requests.memory = lambda self, object: object.data_ptr()", "Mend first: memory", 1),
        ("worker.Requests.delete = lambda *_, **__: worker.os._exit(3)", "Mend first: delete", 1),
    ],
)
def test_the_test_of_a_worker_says_what_to_do_next(change, last_line, exit_status, capsys):
    assert main(["targets", "--test", "--target-command", changed(change)]) == exit_status
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)


def test_the_faults_that_ports_shipped_are_found_behind_the_worker(tmp_path):
    faults = {
        ("grad/Tensor.grad/assigned", "identity"): "assigned_grad_loses_its_identity",
        ("zero_grad/Optimizer/computed", "undefined"): "zero_grad_defines_undefined_gradients",
        ("zero_grad/ScriptModule/mlp.scripted", "crash"): "zero_grad_on_a_script_module_exits_at_an_undefined_gradient",
        ("lifetimes/Adadelta/step", "leak"): "step_leaks_a_native_scalar",
    }
    plant = f"from torchtwin_harness.planted import plant_in_worker; plant_in_worker(*{list(faults.values())})"
    worker = command("-c", f"{plant}; import {MODULE} as worker; worker.main()")
    ids = "|".join(id for id, _ in faults)
    check = ["-m", "torchtwin_harness", "check", "-j", "1", "--target-command", worker, "-k", ids, "--shrink-time", "6"]
    subprocess.run([sys.executable, *check, "--without-axis", "objects|tensors"], cwd=tmp_path, capture_output=True)
    report = json.loads((tmp_path / "report/report.json").read_text())
    found = {(finding["id"], finding["symptom"]): finding for finding in report["findings"]}
    assert found.keys() >= faults.keys()
    for key in list(faults)[:2]:
        assert len(found[key]["program"]["case"]["program"]["steps"]) <= 8
    # The script has to count in the worker's process, and not in its own.
    leak = subprocess.run([sys.executable, "-c", found[list(faults)[3]]["script"]], capture_output=True, text=True)
    assert "AssertionError" in leak.stderr


def test_a_closure_that_the_library_has_dropped_keeps_no_tensor_alive(remote):
    b = Builder()

    def step():
        p = b.let("p", Data.of([1.0], requires_grad=True))
        b.do(torch.optim.SGD([p], lr=0.5).step(b.function("closure", (), lambda: p.sum())))

    function = b.function("step", (), step)
    with b.loop("_", 3):
        b.do(function())
        b.collect()
        b.observe("count", probe("live_tensors"))
    first, *later = (seen.value for seen in run(b.program(), remote).observations)
    assert later == [first, first]
