"""`torchtwin diff`."""

import argparse
from pathlib import Path

from rich.console import Console

from torchtwin_reports import ReportError, compare_runs, load_run
from torchtwin_reports.changes import judged
from torchtwin_reports.terminal import print_changes

from ..errors import CannotRun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="a report.json, or the folder that holds one")
    parser.add_argument("new", type=Path, metavar="NEW", help="the later run; the exit status is 1 if anything broke")


def run(arguments: argparse.Namespace) -> int:
    try:
        old, new = load_run(arguments.old), load_run(arguments.new)
    except ReportError as error:
        raise CannotRun(str(error)) from None
    changes = compare_runs(old, new)
    print_changes(changes, Console())
    if not changes.broke and judged(old).isdisjoint(judged(new)):
        raise CannotRun("no id was judged in both runs, so nothing was compared")
    return 1 if changes.broke else 0
