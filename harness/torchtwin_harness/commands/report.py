"""`torchtwin report`."""

import argparse
import json
from pathlib import Path

from rich.console import Console

from torchtwin_reports import ReportError, load_run, schema, write_scoreboard
from torchtwin_reports.folders import PAGE, render_again
from torchtwin_reports.storage import REPORT_FILE
from torchtwin_reports.terminal import print_summary

from ..errors import CannotRun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help="a report.json, or the folder that holds one")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: beside a single run; here for a scoreboard)"
    )
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of report.json instead")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        if arguments.runs or arguments.out:
            raise CannotRun("--schema goes to standard output, and takes neither a run nor --out")
        print(json.dumps(schema(), indent=2))
        return 0
    if not arguments.runs:
        raise CannotRun("name a report.json, or the folder that `torchtwin check --out` wrote")
    try:
        runs = [load_run(path) for path in arguments.runs]
        if len(runs) > 1:
            page = write_scoreboard(runs, arguments.out or ".", list(map(_page_of, arguments.runs)))
        else:
            source = arguments.runs[0] if arguments.runs[0].is_dir() else arguments.runs[0].parent
            page = render_again(runs[0], source, arguments.out or source)
            print_summary(runs[0], Console())
    except ReportError as error:
        raise CannotRun(str(error)) from None
    print(page)
    return 0


def _page_of(run: Path) -> Path | None:
    """A report under another name is not the one that its folder's page shows."""
    report = run / REPORT_FILE if run.is_dir() else run
    return report.with_name(PAGE) if report.name == REPORT_FILE and report.with_name(PAGE).is_file() else None
