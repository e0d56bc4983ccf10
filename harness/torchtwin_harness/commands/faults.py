"""`torchtwin faults`: how many of the planted faults the suites find."""

from __future__ import annotations

import argparse
import re
from contextlib import closing
from dataclasses import replace
from statistics import median

from torchtwin_reports import Finding
from torchtwin_reports.text import one_line, percent

from ..checker import Checker
from ..errors import CannotRun
from ..planted import Fault, catalogue
from . import options

_GOAL = 0.98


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
    options.add_generation(add)
    options.add_shrinking(add)
    add("--scripts", action="store_true", help="print each finding's script")
    options.add_reference(parser)


def run(arguments: argparse.Namespace) -> int:
    faults = [fault for fault in catalogue().values() if re.search(arguments.names, f"{fault.where} {fault.name}")]
    if not faults:
        raise CannotRun(f"no fault's name or place matches {arguments.names!r}")
    settings = options.settings(arguments)
    lengths = []
    with closing(
        Checker(replace(settings, target=replace(settings.target, python=settings.reference_python)))
    ) as checker:
        for fault in faults:
            if finding := hunt(fault, checker):
                lengths.append(len(finding.script.splitlines()))
                print(one_line(f"found   {fault.name}: {finding.id}, {lengths[-1]} lines, {finding.message}", 160))
                print(finding.script * arguments.scripts, end="", flush=True)
            else:
                print(f"MISSED  {fault.name}: no {' or '.join(fault.symptoms)} finding under {fault.where}")
    scripts = f"; the median script has {median(lengths):g} lines" if lengths else ""
    print(f"{len(lengths)} of {len(faults)} found ({percent(len(lengths), len(faults))}){scripts}")
    return int(len(lengths) < _GOAL * len(faults))


def hunt(fault: Fault, checker: Checker) -> Finding | None:
    """The first finding of the fault under its own name. It is planted alone, so no other can take the credit."""
    binding = f"from torchtwin_harness.planted import plant; target = plant({fault.name!r})"
    checker.target.prepare("torchtwin_harness.planted:plant_in_worker", fault.name, script_import=binding)
    checker.forget_findings()
    for id in filter(re.compile(f"(?:{fault.where})(/[^/]*)?").fullmatch, checker.source.listed):
        for finding in checker.check(id).findings:
            if finding.status != "invalid" and finding.symptom in fault.symptoms:
                return finding
    return None
