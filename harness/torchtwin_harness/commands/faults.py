"""`torchtwin faults`: how many of the planted faults the suites find."""

from __future__ import annotations

import argparse
import re
from contextlib import closing
from dataclasses import replace
from statistics import median

from torchtwin_cases.suite import Case
from torchtwin_reports import Finding
from torchtwin_reports.text import one_line, percent

from ..errors import CannotRun
from ..judging.trials import Sides
from ..planted import Fault, catalogue, runs
from ..planted.shipped import MEASURED, SETS
from ..run.checker import Checker
from ..sources.suites import SuiteSource
from ..workers.targets import TargetSpec
from ..workers.worker import Worker
from . import options

_GOAL, _SHIPPED_GOAL = 0.98, 0.85
_COMPILING = "from torchtwin_harness.adapters.rehearsal import compile_everything; target = compile_everything()"
_PLANT = "torchtwin_harness.planted:plant_in_worker"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-k",
        dest="names",
        type=options.pattern,
        default="",
        metavar="REGEX",
        help="only the faults in whose name or place this is found",
    )
    add(
        "--shipped",
        nargs="?",
        const=MEASURED,
        choices=SETS,
        help="plant a set of faults from public bug reports, in place of our own (default: %(const)s)",
    )
    add("--compiled", action="store_true", help="plant stale guards and bad fusion in torchtwin's compile")
    options.add_generation(add)
    options.add_shrinking(add)
    add("--scripts", action="store_true", help="print each finding's script")
    options.add_reference(parser)


def run(arguments: argparse.Namespace) -> int:
    target = "torchtwin-compiled" if arguments.compiled else "torch"
    faults = [f for f in catalogue().values() if f.shipped_set == arguments.shipped and f.target == target]
    faults = [fault for fault in faults if re.search(arguments.names, f"{fault.where} {fault.name}")]
    if not faults:
        raise CannotRun(f"no fault's name or place matches {arguments.names!r}")
    settings = options.settings(arguments)
    spec = TargetSpec(target, None if arguments.compiled else settings.reference_python)
    settings = replace(settings, target=spec)
    # A fault of the compiler shows under every name, so no two are planted together.
    lengths, groups = [], [[fault] for fault in faults] if arguments.compiled else runs(faults)
    with closing(Checker(settings)) as checker, Worker(settings.target, settings.timeout) as together:
        for number, group in enumerate(groups, 1):
            print(f"Run {number} of {len(groups)}, with {len(group)} planted")
            together.prepare(_PLANT, *(fault.name for fault in group), script_import="")
            for fault in group:
                if finding := hunt(fault, checker, None if arguments.compiled else together):
                    lengths.append(len(finding.script.splitlines()))
                    print(one_line(f"found   {fault.name}: {finding.id}, {lengths[-1]} lines, {finding.message}", 160))
                    print(finding.script * arguments.scripts, end="", flush=True)
                else:
                    print(f"MISSED  {fault.name}: no {' or '.join(fault.symptoms)} finding under {fault.where}")
    scripts = f"; the median script has {median(lengths):g} lines" if lengths else ""
    print(f"{len(lengths)} of {len(faults)} found ({percent(len(lengths), len(faults))}){scripts}")
    return int(len(lengths) < (_SHIPPED_GOAL if arguments.shipped else _GOAL) * len(faults))


def hunt(fault: Fault, checker: Checker, together: Worker | None = None) -> Finding | None:
    """The first finding of the fault under its own name.

    `together` has it among others, and runs the cases. Those that fail there, in whatever way, run again with this
    fault alone. So another can neither take the credit, nor hide it behind an earlier difference.
    """
    binding = f"from torchtwin_harness.planted import plant; target = plant({fault.name!r})"
    if fault.target != "torch":
        binding += f"\n{_COMPILING}"
    checker.target.prepare(_PLANT, fault.name, script_import=binding)
    checker.forget_findings()
    for id in filter(re.compile(f"(?:{fault.where})(/[^/]*)?").fullmatch, checker.source.listed):
        failed = None if together is None or fault.is_flaky else _failing(id, checker.source, together)
        for finding in checker.check(id, only=failed).findings if failed != [] else ():
            is_due = finding.status == "flaky" if fault.is_flaky else finding.status != "invalid"
            if is_due and finding.symptom in fault.symptoms:
                return finding
    return None


def _failing(id: str, source: SuiteSource, target: Worker) -> list[Case]:
    with source.open(id) as cases:
        trials = Sides(source.answers, target).run(cases)
    return [trial.case for trial in trials if trial.verdict.status not in ("pass", "discarded")]
