"""The entries that `--update-expectations` writes: the narrowest that cover what a run saw."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchtwin_reports.records import FAILURES
from torchtwin_reports.text import one_line

from ..judging.trials import Trial
from .excuses import ExcusingSides
from .expectations import Expectation
from .ways import FLAKY, SIZED, ways

_ROOM = 1.5  # of a bound over the largest error seen, before it is rounded up to 1, 2 or 5 times a power of ten


@dataclass(frozen=True)
class Sighting:
    """One way in which one case of an id fails."""

    id: str
    symptom: str
    way: str
    input: str
    # Null where it is not finite.
    absolute: float | None
    relative: float | None
    axis: str  # the case's first; none if every case of the id has this symptom
    kind: str
    reason: str
    loose: int | None = None  # the position of the loose expectation that excuses it, whose kind and reason it has


def sighted(sides: ExcusingSides, id: str, trials: list[Trial], known: list[Expectation]) -> tuple[Sighting, ...]:
    """Each way of failing for which there is no entry among `known`, or only a loose one."""
    found = []
    valid = [trial for trial in trials if trial.verdict.status != "invalid"]
    is_uniform = len({trial.verdict.symptom for trial in valid}) == 1
    for trial in (trial for trial in valid if trial.verdict.status in FAILURES):
        case, loose = trial.case, None
        for difference in sides.differences(trial):
            for way in ways(difference):
                entry = sides.entry(way, case) or loose
                axis = "" if is_uniform or way.name == FLAKY else case.axis
                seen = Sighting(id, way.symptom, way.name, way.input, way.absolute, way.relative, axis, "bug", "")
                if entry is None:
                    found.append(replace(seen, reason=difference.verdict.message))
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
        groups.setdefault((each.id, each.symptom, each.loose, each.input), []).append(each)
    shared: dict[tuple[Any, ...], tuple[dict[str, Any], Sighting, dict[str, set[str]]]] = {}
    for (id, symptom, loose, input), group in groups.items():
        fields = {"symptom": symptom, **_limits(group)}
        key = (id.rpartition("/")[0], loose, repr(fields))
        shared.setdefault(key, (fields, group[0], {}))[2].setdefault(id, set()).add(input)
    written = []
    for fields, first, inputs_by_id in shared.values():
        for inputs in dict.fromkeys(map(frozenset, inputs_by_id.values())):
            members = [id for id in inputs_by_id if inputs_by_id[id] == inputs]
            entry = {"id": _patterns(members, ids, first.symptom == "missing"), **fields}
            entry |= {"input": _some(inputs)} if any(inputs) else {}
            reason = one_line(first.reason) if first.loose is None else first.reason
            written.append(entry | {"kind": first.kind, "reason": reason or first.symptom})
    return written


def _limits(group: list[Sighting]) -> dict[str, Any]:
    """Numbers are held to their inputs and a size. Other differences have neither, and are held to their axes."""
    limits: dict[str, Any] = {"way": _some({each.way for each in group})}
    if not group[0].input and all(axes := {each.axis for each in group}):
        limits["axis"] = _some(axes)
    if sized := [each for each in group if each.way == SIZED]:
        errors = {key: [getattr(each, key) for each in sized] for key in ("relative", "absolute")}
        largest = {key: math.inf if None in values else max(values) for key, values in errors.items()}
        key = min(largest, key=largest.__getitem__)
        limits[key] = _rounded_up(largest[key] * _ROOM)
    return limits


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
