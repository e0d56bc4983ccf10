"""`torchtwin export`."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from ..errors import CannotRun
from ..findings.output import require_room
from ..run.progress import progress_bar
from ..sources.exports import INDEX, record
from ..sources.suites import SuiteSource
from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the cases go; `check --from DIR` runs them")
    options.add_selection(parser)
    options.add_reference(parser)


def run(arguments: argparse.Namespace) -> int:
    require_room(arguments.folder, [INDEX])
    with closing(SuiteSource(options.settings(arguments))) as source, progress_bar(len(source.selected())) as advance:
        try:
            count = record(source, arguments.folder, advance)
        except OSError as error:
            raise CannotRun(f"cannot write to {arguments.folder} ({error.strerror}); choose another folder") from None
    print(f"{count:,} cases in {arguments.folder}")
    return 0
