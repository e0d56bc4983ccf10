"""The `torchtwin` command. It imports the standard library alone, and a subcommand's module only when that is used."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .errors import CannotRun
from .machine import REAL_PYTORCH

#: Each subcommand's module, which has `add_arguments(parser)` and `run(arguments) -> int`, and its line of help.
COMMANDS = {
    "check": ("torchtwin_harness.commands.check", "check a library against PyTorch and write a report"),
    "replay": ("torchtwin_harness.commands.replay", "run one finding's case again"),
    "compare-models": ("torchtwin_harness.commands.models", "find the first layer at which two models differ"),
    "export": ("torchtwin_harness.commands.export", "write cases with PyTorch's answers, to check where it is absent"),
    "merge": ("torchtwin_harness.commands.merge", "join the reports of shards into one"),
    "faults": ("torchtwin_harness.commands.faults", "measure how many planted faults the suites find"),
    "sensitivity": ("torchtwin_harness.commands.sensitivity", "measure how many spoiled answers the judge refuses"),
    "bench": ("torchtwin_harness.commands.bench", "time a library beside PyTorch"),
    "targets": ("torchtwin_harness.commands.targets", "list the adapters, and say why one cannot load"),
    "report": ("torchtwin_harness.commands.report", "render a saved run again, or several as a scoreboard"),
    "diff": ("torchtwin_harness.commands.diff", "list what broke, what was mended and what is new between two runs"),
}

_CHECK_EXTRA = {
    "execnet",
    "jinja2",
    "markupsafe",
    "msgspec",
    "pytest",
    "rich",
    "tomlkit",
    "torch",
    "xdist",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="torchtwin", description="A twin of PyTorch, and the proof of it.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, (_, text) in COMMANDS.items()}
    subparsers.add_parser("run", help="run an unchanged PyTorch script on torchtwin")
    if words[:1] == ["run"]:
        # The script's arguments are its own, and the harness knows the library only by name.
        os.execv(sys.executable, [sys.executable, "-m", "torchtwin", *words[1:]])
    subparsers.add_parser("enable", help="make this environment's torch torchtwin, for every program and for pip")
    subparsers.add_parser("disable", help="undo enable")
    if words[:1] in (["enable"], ["disable"]):
        os.execv(sys.executable, [sys.executable, "-m", "torchtwin._scripts.switch", *words])
    os.environ.update(REAL_PYTORCH)
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words[:1])  # prints the help or the error, and exits
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of a message
    try:
        command = importlib.import_module(COMMANDS[words[0]][0])
        command.add_arguments(parsers[words[0]])
        status = int(command.run(parsers[words[0]].parse_args(words[1:], argparse.Namespace(words=words))))
        sys.stdout.flush()
        return status
    except ModuleNotFoundError as error:
        if error.name not in _CHECK_EXTRA:
            raise
        problem = f"{error.name} is not installed; run: pip install 'torchtwin[check]'"
    except KeyboardInterrupt:
        return 130
    except CannotRun as error:
        problem = str(error)
    except OSError as error:
        # What could not be printed would be tried again, and fail again, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return 141
        problem = str(error)
    print(f"torchtwin {words[0]}: {problem}", file=sys.stderr)
    return 2
