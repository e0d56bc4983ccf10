"""`torchtwin sensitivity`: how many of PyTorch's own answers the judge refuses once they are spoiled."""

from __future__ import annotations

import argparse
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..judging.sensitivity import Attempt, attempts
from ..run.checker import Checker
from ..run.progress import progress_bar
from . import options

_GOAL = 0.999


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    options.add_reference(parser)
    add = parser.add_argument_group("how much").add_argument
    add("--cases", type=options.count, default=1, metavar="N", help="cases to draw from each id (default: 1)")
    add("--tensors", type=options.count, default=3, metavar="N", help="tensors to spoil in each case (default: 3)")


def run(arguments: argparse.Namespace) -> int:
    """Status 1 means that fewer than 99.9% were refused."""
    counts: Counter[bool | None] = Counter()
    passed: dict[str, list[str]] = defaultdict(list)
    with closing(Checker(options.settings(arguments))) as checker:
        ids = checker.source.selected()
        with progress_bar(len(ids)) as advance:
            for id in ids:
                for attempt in spoil_id(checker, id, arguments.cases, arguments.tensors):
                    counts[attempt.refused] += 1
                    if attempt.refused is False:
                        passed[attempt.reason].append(f"{id}, {attempt.spoiler}: {attempt.change}")
                advance()
    if not (total := counts[True] + counts[False]):
        raise CannotRun("none of these ids has a case that observes the values of a tensor")
    for reason, lines in sorted(passed.items(), key=lambda item: -len(item[1])):
        print(f"{len(lines)} passed by {reason}", *(f"    {one_line(line, 200)}" for line in lines), sep="\n")
    print(f"{counts[True]:,} of {total:,} spoiled answers refused ({counts[True] / total:.3%}), in {len(ids):,} ids.")
    print(f"{counts[None]:,} more did not stand clear of PyTorch's own error, and were not judged.")
    return int(counts[True] < _GOAL * total)


def spoil_id(checker: Checker, id: str, cases: int, tensors: int) -> Iterator[Attempt]:
    """The attempts on some of an id's cases, drawn by the run's seed among those that have a tensor to spoil."""
    key = f"{checker.settings.seed} {id}"
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    with checker.source.open(id) as listed:
        # What a case with a readback observes is a file, and the judge sees only what PyTorch reads from it.
        for case in (case for case in random.Random(key).sample(listed, len(listed)) if not case.readback):
            expected = checker.sides.ask(case.reference or case.program)
            found = list(attempts(checker.sides.reruns(case), expected, rng, tensors)) if expected.end == "done" else []
            yield from found
            if not (cases := cases - bool(found)):
                break
