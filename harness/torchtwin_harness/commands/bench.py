"""`torchtwin bench`."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from rich.console import Console
from rich.progress import track

from torchtwin_reports import Benchmark, Ceiling, Library, ReportError, Timing, write_benchmark
from torchtwin_reports.folders import BENCHMARK_FILES
from torchtwin_reports.terminal import print_benchmark

from ..bench import ceilings, sweep
from ..bench.rounds import Contest
from ..bench.sides import Failure, Side
from ..bench.workload import Workload
from ..bench.workloads import GOALS, WORKLOADS
from ..errors import CannotRun
from ..findings.output import require_room
from ..machine import describe_cpu, usable_cores
from .options import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", default="torchtwin", metavar="NAME", help="a module with PyTorch's API (default: torchtwin)")
    add(
        "-k",
        dest="filter",
        default="",
        metavar="REGEX",
        help="search ids; `headline` is the main few, `sweep` every op",
    )
    add("--threads", type=count, nargs="+", metavar="N", help="the numbers of threads (default: 1 2)")
    add("--rounds", type=count, default=5, metavar="N", help="turns for each side (default: 5)")
    add(
        "--out",
        type=Path,
        default=Path("report"),
        metavar="DIR",
        help="for bench.json and bench.html (default: report)",
    )
    add("--list", action="store_true", help="print the selected ids and time nothing")


def run(arguments: argparse.Namespace) -> int:
    """Status 1 means that results disagreed or the target failed. Being slow, or lacking something, is no error."""
    workloads = _selected(arguments.filter)
    if arguments.list:
        print(*(workload.id for workload in workloads), sep="\n")
        return 0
    require_room(arguments.out, BENCHMARK_FILES)
    counts = list(dict.fromkeys(arguments.threads or (1, min(2, usable_cores()))))
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    contests = [
        Contest(Side(arguments.target, n), Side("torch", n), Side("numpy", n), arguments.rounds) for n in counts
    ]
    timings: list[Timing] = []
    limits: list[Ceiling] = []
    partial = False
    try:
        for contest in contests:
            with closing(contest):
                _open(contest)
                limits.append(_ceiling(contest.target.threads, workloads))
                timings.extend(_measured(contest, workloads, first=contest is contests[0]))
    except KeyboardInterrupt:
        partial = True
    target, reference = (Library(side.name, side.version) for side in (contests[0].target, contests[0].reference))
    command = _command(arguments, counts)
    benchmark = Benchmark(
        target, reference, tuple(timings), GOALS, tuple(limits), command, describe_cpu(), started, partial
    )
    print_benchmark(benchmark, Console(width=None if sys.stdout.isatty() else 200))
    try:
        print(write_benchmark(benchmark, arguments.out))
    except ReportError as error:
        raise CannotRun(str(error)) from None
    return 130 if partial else int(any(timing.status in ("disagrees", "failed") for timing in timings))


def _selected(pattern: str) -> list[Workload]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise CannotRun(f"-k {pattern!r} is not a regular expression: {error}") from None
    headlines = "headline" in pattern.split("|")
    workloads = [workload for workload in WORKLOADS if search(workload.id) or (headlines and workload.headline)]
    if "sweep" in pattern:
        workloads += sweep.workloads(search)
    if not workloads:
        raise CannotRun(f"-k {pattern!r} matches no workload; --list prints their ids")
    return workloads


def _open(contest: Contest) -> None:
    for side, advice in (
        (contest.target, "--target takes a module's name"),
        (contest.reference, "install torch==2.13.0"),
    ):
        try:
            side.open()
        except Failure as failure:
            raise CannotRun(f"cannot load {side.name} ({str(failure).splitlines()[0]}); {advice}") from None


def _ceiling(threads: int, workloads: Sequence[Workload]) -> Ceiling:
    in_bfloat16 = {workload.id.startswith("bfloat16/") for workload in workloads if workload.flops}
    flops = ceilings.peak_flops(threads) if False in in_bfloat16 else None
    bfloat16_flops = ceilings.peak_flops(threads, bfloat16=True) if True in in_bfloat16 else None
    bandwidth = ceilings.bandwidth(threads) if any(workload.traffic for workload in workloads) else None
    return Ceiling(threads, flops, bandwidth, bfloat16_flops)


def _measured(contest: Contest, workloads: Sequence[Workload], first: bool) -> Iterator[Timing]:
    # Sizes and start-up are measured on the first number of threads only.
    due = [workload for workload in workloads if first or workload.measure == "time"]
    console = Console(stderr=True)
    # A bar that redrew itself would take time from whichever side was running.
    label, hidden = f"threads: {contest.target.threads}", not console.is_terminal
    return map(contest.measure, track(due, label, auto_refresh=False, transient=True, console=console, disable=hidden))


def _command(arguments: argparse.Namespace, counts: Sequence[int]) -> tuple[str, ...]:
    selection = ("-k", arguments.filter) if arguments.filter else ()
    settings = ("--rounds", str(arguments.rounds), "--threads", *map(str, counts))
    return ("torchtwin", "bench", "--target", arguments.target, *selection, *settings)
