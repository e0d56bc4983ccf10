import shlex
import shutil
import sys
from pathlib import Path

import pytest

from torchtwin_cases import Builder, Data, same, torch
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_harness.workers.worker import Worker

EXAMPLE = Path(__file__).parents[3] / "examples" / "worker.mjs"

# It answers a call by the function's name. `echo` gives the request's own text back.
SCRIPTED = """
import json, os, signal, sys, time
for line in sys.stdin:
    request = json.loads(line)
    name = request.get("name") if request["request"] == "call" else request["request"]
    if name == "abort": os.kill(os.getpid(), signal.SIGKILL)
    if name == "sleep": time.sleep(60)
    answers = {
        "hello": {"value": {"protocol": int(sys.argv[1])}},
        "echo": {"value": line},
        "one": {"value": {"$": "object", "value": 1}},
        "pair": {"value": {"$": "fields", "value": [["a", {"$": "float", "value": "inf"}], ["b", {"$": "int", "value": "9007199254740993"}]]}},
        "refuse": {"error": {"type": "IndexError", "message": "no"}},
        "leave": {"error": {"type": "SystemExit"}},
        "babble": "hello",
        "shrug": {},
    }
    print(json.dumps(answers.get(name, {"value": None})), flush=True)
"""  # noqa: E501


def scripted(protocol=1):
    return Worker(TargetSpec("scripted", command=shlex.join([sys.executable, "-c", SCRIPTED, str(protocol)])), 0.5)


def observed(worker, *values):
    programs = []
    for value in values:
        b = Builder()
        b.observe("value", value)
        programs.append(b.program())
    return worker.run(programs)


@pytest.mark.skipif(not shutil.which("node"), reason="the example worker needs Node.js")
def test_a_worker_in_javascript_is_driven():
    x = Data.of([[-2.5, 0.4]], "float64")
    with Worker(TargetSpec("js", command=shlex.join(["node", str(EXAMPLE)]))) as worker:
        rounded, method, absent, refused = observed(
            worker, torch.round(x), torch.round(x).abs(), torch.erf(x), torch.abs(1)
        )
        assert worker.info["version"] == "1.0"
    result = rounded.observations[0].value
    assert (result.dtype, result.array().tolist(), result.strides) == ("float64", [[-2, 0]], None)
    assert method.observations[0].value.array().tolist() == [[2, 0]]
    assert (absent.end, absent.error.message) == ("unsupported", "erf is missing")
    assert refused.error.types[0] == "TypeError"


def test_values_cross_as_the_protocol_says():
    echo = torch.echo(2, 2.0, 2**60, (None, ...), torch.float32, layout=torch.strided)
    with scripted() as worker:
        sent, pair, identity, released = (
            outcome.observations[0].value
            for outcome in observed(
                worker, echo, torch.pair(), same(torch.one(), torch.one()), [same(torch.one(), 0), echo]
            )
        )
    assert (
        '"args": [2, {"$": "float", "value": 2.0}, {"$": "int", "value": "1152921504606846976"}, '
        '[null, {"$": "ellipsis", "value": null}], {"$": "name", "value": "float32"}], '
        '"kwargs": {"layout": {"$": "name", "value": "strided"}}'
    ) in sent
    assert (pair.names, pair.values) == (("a", "b"), [float("inf"), 2**53 + 1])
    assert identity is True
    assert '"release": [1]' in released[1]


def test_a_command_that_dies_hangs_or_babbles_costs_one_case():
    with scripted() as worker:
        calls = (
            torch.abort(),
            torch.sleep(),
            torch.babble(),
            torch.shrug(),
            torch.refuse(),
            torch.leave(),
            torch.fine(),
        )
        outcomes = observed(worker, *calls)
    assert [outcome.end for outcome in outcomes] == ["crash", "timeout", "crash", "crash", "raised", "raised", "done"]
    assert "SIGKILL" in outcomes[0].error.message
    assert "not a JSON object" in outcomes[2].error.message
    assert [outcome.error.types[0] for outcome in outcomes[4:6]] == ["IndexError", "RuntimeError"]


def test_another_version_of_the_protocol_or_no_program_is_refused():
    with scripted(protocol=2) as worker, pytest.raises(CannotRun, match="protocol 1"):
        observed(worker, 1)
    with Worker(TargetSpec("x", command="no-such-program")) as worker, pytest.raises(CannotRun, match="No such file"):
        observed(worker, 1)
