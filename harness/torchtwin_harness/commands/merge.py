"""`torchtwin merge`."""

from __future__ import annotations

import argparse
from pathlib import Path

from torchtwin_reports import ReportError, load_run, merge_runs
from torchtwin_reports.storage import REPORT_FILE

from ..errors import CannotRun
from ..findings.output import publish, require_judged, unexpected
from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a shard's folder, or its report.json")
    options.add_output(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    try:
        merged = merge_runs([load_run(path) for path in arguments.runs])
    except ReportError as error:
        raise CannotRun(str(error)) from None
    written = arguments.out / REPORT_FILE
    for path in arguments.runs:
        if written.exists() and written.samefile(path / REPORT_FILE if path.is_dir() else path):
            raise CannotRun(f"the merged report would replace its part {path}; choose another folder with --out")
    publish(merged, arguments.out, arguments.show)
    if merged.partial and not unexpected(merged):
        raise CannotRun("a shard is missing or did not finish, so the report is partial; merge again with all of them")
    require_judged(merged)
    return int(bool(unexpected(merged)))
