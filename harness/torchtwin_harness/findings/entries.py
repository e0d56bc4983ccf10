"""The entries that `--update-expectations` writes: the narrowest that cover what a run saw."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchtwin_reports.records import FAILURES
from torchtwin_reports.text import one_line

from ..judging.trials import Trial
from .excuses import ExcusingSides
from .expectations import Expectation
from .ways import FEW, SIZED, Way, ways

_ROOM = 1.5  # of a bound over the largest error seen, before it is rounded up to 1, 2 or 5 times a power of ten
_UNBOUNDED = sys.float_info.max
_TELLING = 16  # distinct values in a tensor, from which the share that is wrong says something
_WITNESSES = 4  # cases of an axis that must all fail, for a fault in numbers to be held to that axis


@dataclass(frozen=True)
class Sighting:
    """One way in which one case of an id fails."""

    id: str
    way: Way  # with errors that are not finite as `_UNBOUNDED`, since it travels as JSON
    case: int  # its position
    total: int  # of the id's cases
    axis: str  # the case's first; none if every case of the id has this symptom
    failing_axes: tuple[str, ...]  # those of its axes on which every case fails
    kind: str
    reason: str
    loose: int | None = None  # the position of the loose expectation that excuses it, whose kind and reason it has


def sighted(
    sides: ExcusingSides, id: str, trials: list[Trial], known: list[Expectation], total: int
) -> tuple[Sighting, ...]:
    """Each way of failing for which there is no entry among `known`, or only a loose one."""
    found = []
    valid = [trial for trial in trials if trial.verdict.status != "invalid"]
    is_uniform = len({trial.verdict.symptom for trial in valid}) == 1
    passing = {axis for trial in valid if trial.verdict.status not in FAILURES for axis in trial.case.axes}
    for number, trial in enumerate(trial for trial in valid if trial.verdict.status in FAILURES):
        case, loose = trial.case, None
        failing = tuple(axis for axis in case.axes if axis not in passing)
        for difference in sides.differences(trial):
            for way in ways(difference):
                entry = sides.entry(way, case) or loose
                # Which case a flaky fault strikes is chance, and so are its axes and its inputs.
                axes = ("", ()) if is_uniform or way.flaky else (case.axis, failing)
                sizes = min(way.absolute, _UNBOUNDED), min(way.relative, _UNBOUNDED)
                plain = replace(way, input="" if way.flaky else way.input, absolute=sizes[0], relative=sizes[1])
                seen = Sighting(id, plain, number, max(total, len(trials)), *axes, "bug", difference.verdict.message)
                if entry is None:
                    found.append(seen)
                elif entry.is_loose:
                    loose = entry
                    found.append(replace(seen, kind=entry.kind, reason=entry.reason, loose=known.index(entry)))
                else:
                    sides.used.add(entry)
    return tuple(found)


def entries(sightings: Iterable[Sighting], ids: Sequence[str]) -> list[dict[str, Any]]:
    """`ids` are all that there are. Ids of one name that fail alike share an entry."""
    groups: dict[tuple[Any, ...], list[Sighting]] = {}
    for each in sightings:
        groups.setdefault((each.id, each.way.symptom, each.loose, each.way.input, each.way.flaky), []).append(each)
    alike: dict[tuple[Any, ...], tuple[dict[str, Any], list[Sighting]]] = {}
    for (id, symptom, loose, *_), group in groups.items():
        fields = {"symptom": symptom, **_limits(group)}
        alike.setdefault((id, loose, repr(fields)), (fields, []))[1].extend(group)
    shared: dict[tuple[Any, ...], tuple[dict[str, Any], Sighting, list[str]]] = {}
    for (id, loose, _), (fields, group) in alike.items():
        inputs = {each.way.input for each in group} - {""}
        fields = fields | ({"input": _some(inputs)} if inputs else {}) | _shares(group)
        shared.setdefault((id.rpartition("/")[0], loose, repr(fields)), (fields, group[0], []))[2].append(id)
    written = []
    for fields, first, members in shared.values():
        entry = {"id": _patterns(members, ids, first.way.symptom == "missing"), **fields}
        reason = one_line(first.reason) if first.loose is None else first.reason
        written.append(entry | {"kind": first.kind, "reason": reason or first.way.symptom})
    return written


def _limits(group: list[Sighting]) -> dict[str, Any]:
    """Numbers are held to a size, and to an axis that plainly brings them about. All else is held to its axes."""
    first = group[0].way
    limits: dict[str, Any] = {"way": _some({each.way.name for each in group})}
    if first.flaky:
        limits["flaky"] = True
    if not first.input and all(axes := {each.axis for each in group}):
        limits["axis"] = _some(axes)
    elif len({each.case for each in group}) >= _WITNESSES:
        common = [axis for axis in group[0].failing_axes if all(axis in each.failing_axes for each in group)]
        limits |= {"axis": common[0]} if common else {}
    if sized := [each.way for each in group if each.way.name == SIZED]:
        largest = {key: max(getattr(way, key) for way in sized) for key in ("relative", "absolute")}
        key = min(largest, key=largest.__getitem__)
        if first.flaky:  # the next case that it strikes may have values of any size
            key = "relative" if all(way.scales for way in sized) else "absolute"
        limits[key] = _rounded_up(largest[key] * _ROOM)
    return limits


def _shares(group: list[Sighting]) -> dict[str, float]:
    """Bounds on how much of one id fails, where they leave something out."""
    shares = {"cases": _by_chance(len({each.case for each in group})) / group[0].total}
    largest = max((each.way for each in group), key=lambda way: way.values)
    if largest.values >= _TELLING and not largest.flaky:
        seen = max(each.way.share for each in group)
        shares["values"] = max(2 * seen, (_by_chance(largest.wrong) - FEW) / largest.values)
    return {key: bound for key, share in shares.items() if (bound := _rounded_up(share)) < 1}


def _by_chance(count: int) -> float:
    """What a count may come to with another seed: three standard deviations more, and a few."""
    return count + 3 * math.sqrt(count) + 3


def _rounded_up(size: float) -> float:
    if not 0 < size < math.inf:
        return size
    power = math.floor(math.log10(size))
    return next(bound for step in (1, 2, 5, 10) if (bound := float(f"{step}e{power}")) >= size)


def _some(words: Collection[str]) -> str | list[str]:
    return sorted(words) if len(words) > 1 else next(iter(words))


def _patterns(members: list[str], ids: Sequence[str], is_missing: bool) -> str | list[str]:
    """The ids, with a wildcard only for what is missing from every variant."""
    stem = members[0].rpartition("/")[0] + "/"
    if is_missing and len(members) > 1 and not {id for id in ids if id.startswith(stem)} - {*members, stem + "errors"}:
        return _escaped(stem) + "*"
    return _some(list(map(_escaped, members)))


def _escaped(id: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", id)
