"""`torchtwin replay`."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from torchtwin_cases.suite import DEPTHS
from torchtwin_reports.text import one_line, printable

from ..errors import CannotRun
from ..findings.scripts import script
from ..run import repeats
from ..run.checker import Checker
from ..sources.corpus import read_case
from . import options

_EFFORT = 5000, 2.0  # repeats of a case that passes, and seconds for them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a file from a run's findings folder or a corpus, or a case id")
    parser.add_argument("--seed", type=int, metavar="N", help="for a case id (default: 0)")
    parser.add_argument("--depth", choices=DEPTHS, help="for a case id (default: standard)")
    options.add_target(parser)
    options.add_reference(parser)


def run(arguments: argparse.Namespace) -> int:
    arguments.no_expectations = True
    path = Path(arguments.case)
    with closing(Checker(options.settings(arguments))) as checker:
        if path.suffix in (".json", ".py") or path.is_file():
            id, case = read_case(path.with_suffix(".json") if path.suffix == ".py" else path)
            [trial] = repeats.searched(checker.sides, checker.sides.run([case]), 0, *_EFFORT)
            status, verdict = trial.verdict.status, trial.verdict
            binding, remote = checker.target.info["script_import"], checker.target.info["remote"]
            scripts = [script(id, case, verdict, trial.expected, binding, remote)] if verdict.symptom else []
        elif (id := arguments.case) in checker.source.listed:
            checked = checker.check(id)
            status, scripts = checked.result.status, [finding.script for finding in checked.findings]
        else:
            raise CannotRun(f"{id} is neither a file nor a case id; see the ids with `torchtwin check --list`")
    print(*map(printable, scripts), one_line(f"{id}: {status}"), sep="\n")
    if status in ("invalid", "discarded"):
        raise CannotRun("PyTorch itself does not run this case, so nothing can be judged by it")
    if status == "unobserved":
        raise CannotRun("the target does not tell what this case is about, so nothing can be judged by it")
    return int(status != "pass")
