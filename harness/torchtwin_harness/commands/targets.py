"""`torchtwin targets`."""

import argparse
from importlib.metadata import entry_points

from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..workers.targets import ADAPTERS, ENTRY_POINTS, TargetSpec
from ..workers.worker import Worker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="try only these; the exit status is 1 if one fails")
    parser.add_argument("--target-python", metavar="PATH", help="the interpreter in which to load them")


def run(arguments: argparse.Namespace) -> int:
    """Each target is loaded in a process of its own, as a run would load it."""
    registered = {
        entry.name: f"from {entry.dist.name if entry.dist else entry.value}"
        for entry in entry_points(group=ENTRY_POINTS)
    }
    origins = dict.fromkeys(("torchtwin", "torch"), "module") | registered | dict.fromkeys(ADAPTERS, "built in")
    names = arguments.names or list(origins)
    failed = False
    for name in names:
        try:
            with Worker(TargetSpec(name, arguments.target_python)) as worker:
                state = f"ready, version {worker.info['version']}"
        except CannotRun as error:
            failed, state = True, str(error)
        origin = origins.get(name, "file" if name.endswith(".py") else "module")
        print(f"{name:{max(map(len, names))}}  {origin:10}  {one_line(state, 500)}", flush=True)
    return int(failed and bool(arguments.names))
