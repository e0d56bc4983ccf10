"""`torchtwin check`."""

from __future__ import annotations

import argparse
import importlib.metadata
import platform
import signal
import time
import zlib
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime, timezone
from pathlib import Path

from torchtwin_reports import Finding, Library, Run
from torchtwin_reports.folders import REPORT_FILES
from torchtwin_reports.grouping import grouped

from ..errors import CannotRun
from ..findings import expectations
from ..findings.entries import entries
from ..findings.output import publish, require_judged, require_room, unexpected
from ..findings.verification import verified
from ..machine import describe_cpu, usable_cores
from ..run import tally
from ..run.checker import Checked, Checker
from ..run.names import with_checked
from ..run.progress import progress_bar
from ..run.scheduling import run_ids
from ..sources import user_script
from . import options

_IDS_PER_JOB = 150  # fewer do not pay for a worker's start


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    options.add_target(parser)
    options.add_reference(parser)
    add = parser.add_argument_group("running").add_argument
    add("--from", dest="export", metavar="DIR", help="run what `torchtwin export` wrote; PyTorch is not needed")
    add("--script", metavar="FILE", help="check the calls that this PyTorch script makes; its arguments follow --")
    add("script_arguments", nargs="*", metavar="ARGS", help=argparse.SUPPRESS)
    add("-j", dest="jobs", type=options.count, metavar="N", help="processes (default: up to one a core)")
    add("--tx", action="append", metavar="SPEC", help="a pytest-xdist worker, such as socket=HOST:PORT//chdir=DIR")
    add("--time-budget", type=options.positive, metavar="SECONDS", help="sample the cases evenly to end in this time")
    options.add_shrinking(add)
    add = parser.add_argument_group("results").add_argument
    options.add_output(add)
    add("--list", action="store_true", help="print the ids, and run nothing")
    add("--expectations", metavar="FILE", help="known differences (default: the harness's own for the target)")
    add("--no-expectations", action="store_true", help="excuse nothing")
    add("--update-expectations", dest="update", action="store_true", help="make the file true of this run")


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings(arguments)
    updated = arguments.expectations or settings.expectations
    if arguments.update and (not updated or arguments.no_expectations):
        raise CannotRun("--update-expectations needs a file to write; name it with --expectations")
    if arguments.jobs and arguments.tx:
        raise CannotRun("-j and --tx both say where to run; for local workers beside others, add --tx popen")
    if arguments.export and (arguments.seed is not None or arguments.depth or arguments.corpus):
        raise CannotRun("an export has its seed, depth and corpus already; give those flags to `torchtwin export`")
    if not arguments.list:
        require_room(arguments.out, REPORT_FILES)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tracing = user_script.traced(settings, arguments.script, arguments.script_arguments)
    with tracing as settings, closing(Checker(settings)) as checker:
        if arguments.list:
            print(*checker.source.selected(), sep="\n")
            return 0
        record, done, problem = _check(checker, arguments)
        if isinstance(checker.source, user_script.ScriptSource):
            record = checker.source.concluded(record, arguments.script)
    if problem and not record.results:
        raise problem
    if (settings.axes or settings.without_axes) and not (record.results or record.partial or settings.shard):
        raise CannotRun("the axis filter leaves no case; a report lists the axes under `This run`")
    publish(record, arguments.out, arguments.show, settings.corpus)
    if problem:
        raise problem
    found = unexpected(record)
    if record.partial:
        return 1 if found else 130
    # A shard may be left no id. `merge` asks this of them all.
    if record.results or not settings.shard:
        require_judged(record)
    if arguments.update:
        _update(Path(str(updated)), checker, done)
        return 0
    return 1 if found else 0


def _update(path: Path, checker: Checker, done: list[Checked]) -> None:
    """Drop what is stale, put narrow entries in place of loose ones, and add entries for the findings."""
    stale, loose = tally.outdated(checker, done)
    replaced = {None, *map(checker.expectations.index, loose)}
    sightings = [sighting for each in done for sighting in each.sightings if sighting.loose in replaced]
    added = entries(sightings, checker.source.listed)
    expectations.update(path, [*stale, *loose], added)
    print(f"{path}: {len(added)} added, {len(stale) + len(loose)} removed")


def _check(checker: Checker, arguments: argparse.Namespace) -> tuple[Run, list[Checked], CannotRun | None]:
    settings, source = checker.settings, checker.source
    started, clock = datetime.now(timezone.utc).isoformat(timespec="seconds"), time.monotonic()
    info, reference = checker.target.info, Library("torch", *source.versions, "cpu")
    ids = checker.ids
    namespaces = tally.namespaces(checker) if len(ids) > _IDS_PER_JOB and not settings.script_cases else ()
    jobs = arguments.jobs or min(usable_cores(), len(ids) // _IDS_PER_JOB + 1)
    if jobs > 1 or arguments.tx:
        checker.close()  # each of xdist's workers has its own
    checked: dict[str, Checked] = {}
    with progress_bar(len(ids)) as advance:

        def deliver(each: Checked) -> None:
            checked[each.result.id] = each
            advance()

        budget = arguments.time_budget
        order = _breadth_first(ids) if budget else ids
        interrupted, problem = run_ids(checker, order, deliver, jobs=jobs, hosts=arguments.tx or (), budget=budget)
    done = [checked[id] for id in ids if id in checked]
    partial = interrupted or problem is not None
    findings = grouped([finding for each in done for finding in each.findings])
    if not partial:
        findings = _with_verified_scripts(findings, checker)
    record = Run(
        target=Library(settings.target.label, info["version"], info["python"], settings.target.device or "cpu"),
        reference=reference,
        results=tuple(
            sorted((each.result for each in done if tally.is_reported(each, settings)), key=lambda result: result.id)
        ),
        findings=findings,
        seed=source.settings.seed,
        depth=source.settings.depth,
        command=("torchtwin", *arguments.words),
        started=started,
        seconds=round(time.monotonic() - clock, 2),
        cpu=describe_cpu(),
        platform=f"{platform.system()} {platform.machine()}",
        harness=_version(),
        partial=partial,
        sampled=any(each.skipped for each in done) or (len(done) < len(ids) and not partial),
        planned=len(ids) if len(done) < len(ids) else None,
        shard=source.shard,
        axes=tally.axes(done),
        generated=sum(each.generated for each in done),
        discarded=sum(each.discarded for each in done),
        not_run=source.not_run,
        stale=tuple(map(str, tally.outdated(checker, done)[0])),
        loose=tuple(str(known) for known in tally.used(checker, done) if known.is_loose),
        unobservable=info["hidden"],
        not_offered=info["not_offered"],
        tolerances=info["tolerances"],
        selection=source.selection,
        corpus=source.corpus_digest,
        unreached=tally.unreached(checker, done) if not partial else (),
        namespaces=with_checked(namespaces, {name for each in done for name in each.names}),
    )
    return record, done, problem


def _with_verified_scripts(findings: tuple[Finding, ...], checker: Checker) -> tuple[Finding, ...]:
    """An interrupt here costs the rest of this work, and not the run's report."""
    done = list(findings)
    with suppress(KeyboardInterrupt), checker.source.remembering("scripts"):
        for index, finding in enumerate(findings):
            done[index] = verified(finding, checker.sides)
    return tuple(done)


def _breadth_first(ids: list[str]) -> list[str]:
    """Every name's first variant, then every name's second, so that a short budget still sees each name."""
    seen: Counter[str] = Counter()
    rank = {}
    for id in ids:
        name = id.rpartition("/")[0]
        rank[id] = seen[name], zlib.crc32(name.encode())
        seen[name] += 1
    return sorted(ids, key=rank.__getitem__)


def _version() -> str:
    for distribution in ("torchtwin-harness", "torchtwin"):
        with suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(distribution)
    return "unknown"
