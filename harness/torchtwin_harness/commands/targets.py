"""`torchtwin targets`."""

import argparse
import pickle
import sys
from importlib.metadata import entry_points

from torchtwin_reports.text import one_line, printable

from ..adapters.command import conformance
from ..errors import CannotRun
from ..workers.targets import ADAPTERS, ENTRY_POINTS, TargetSpec
from ..workers.worker import Worker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="try only these; the exit status is 1 if one fails")
    parser.add_argument("--target-python", metavar="PATH", help="the interpreter in which to load them")
    parser.add_argument("--target-command", metavar="CMD", help="try this program, which speaks the protocol")
    parser.add_argument("--test", action="store_true", help="test one worker against the protocol; 1 if it is wrong")


def run(arguments: argparse.Namespace) -> int:
    """Each target is loaded in a process of its own, as a run would load it."""
    registered = {
        entry.name: f"from {entry.dist.name if entry.dist else entry.value}"
        for entry in entry_points(group=ENTRY_POINTS)
    }
    origins = dict.fromkeys(("torchtwin", "torch"), "module") | registered | dict.fromkeys(ADAPTERS, "built in")
    asked = [TargetSpec(name, arguments.target_python) for name in arguments.names]
    if command := arguments.target_command:
        asked.append(TargetSpec(command, arguments.target_python, command=command))
        origins[command] = "command"
    if arguments.test:
        if len(asked) != 1:
            raise CannotRun("--test takes one worker: --target-command CMD, or a name such as libtorch")
        return _test(asked[0])
    specs = asked or [TargetSpec(name, arguments.target_python) for name in origins]
    failed, width = False, max(len(spec.name) for spec in specs)
    for spec in specs:
        try:
            if asked or spec.name != "libtorch":
                with Worker(spec) as worker:
                    state = f"ready, version {worker.info['version']}"
            else:
                state = "compiled on first use, in about a minute; name it to try that"
        except CannotRun as error:
            failed, (state, _, trace) = True, str(error).partition("\n")
            if trace and asked:
                print(printable(trace), file=sys.stderr)
        origin = origins.get(spec.name, "file" if spec.name.endswith(".py") else "module")
        print(f"{spec.name:{width}}  {origin:10}  {one_line(state, 500)}", flush=True)
    return int(failed and bool(asked))


def _test(spec: TargetSpec) -> int:
    states: dict[str, list[conformance.Test]] = {"ok": [], "missing": [], "wrong": []}
    width = max(map(len, conformance.TESTS))
    with Worker(spec) as worker:
        if not worker.info["remote"]:
            raise CannotRun(f"{spec.name} is no worker of the protocol; `torchtwin check` tests it")
        for name, test in conformance.TESTS.items():
            try:
                state, detail = pickle.loads(worker.call(f"{conformance.__name__}:attempt", name, with_adapter=True))
            except CannotRun as error:
                state, detail = "wrong", str(error).partition(" failed: ")[2].replace("killed by SIGALRM", "no answer")
            states[state].append(test)
            print(f"{state:7}  {name:{width}}  {one_line(detail, 300)}".rstrip(), flush=True)
    if states["wrong"]:
        print(f"Mend first: {states['wrong'][0].name}. Until then, findings may be the worker's own.")
    elif states["missing"]:
        print(f"Add next: {states['missing'][0].name}, for {states['missing'][0].needed_for}. See docs/protocol.md.")
    else:
        print("The worker has all of the protocol.")
    return int(bool(states["wrong"]))
