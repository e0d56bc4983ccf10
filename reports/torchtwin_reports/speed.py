"""A benchmark's measurements as ratios, means and rates. A ratio above 1 favours the target."""

import math
import statistics
from dataclasses import dataclass

from .records import Benchmark, Ceiling, Goal, Timing
from .text import duration, figure, size


@dataclass(frozen=True)
class Row:
    """A timing as it is printed."""

    timing: Timing
    # The baseline's measurement over the target's in each round, ascending. Empty unless the results agreed.
    ratios: tuple[float, ...]
    rates: str

    @property
    def name(self) -> str:
        return self.timing.id.partition("/")[2]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def grade(self) -> str:
        return times(self.ratio) if self.ratios else self.timing.status

    @property
    def spread(self) -> str:
        return f"{figure(self.ratios[0])}–{figure(self.ratios[-1])}" if len(self.ratios) > 1 else ""

    @property
    def notes(self) -> str:
        return "; ".join(part for part in (self.rates, self.timing.message) if part)

    @property
    def amounts(self) -> tuple[str, str]:
        """The target's median and the reference's."""
        show = duration if self.timing.unit == "s" else size
        target, reference = (
            show(statistics.median(s)) if s else "" for s in (self.timing.target, self.timing.reference)
        )
        return target, reference


@dataclass(frozen=True)
class Group:
    """One class of workloads on one number of threads."""

    goal: Goal
    threads: int
    rows: tuple[Row, ...]

    @property
    def ratios(self) -> list[float]:
        return [row.ratio for row in self.rows if row.ratios]

    @property
    def met(self) -> bool | None:
        """Whether the goal holds, if there is one. A workload with no ratio misses it."""
        if not self.aim:
            return None
        return (
            len(self.ratios) == len(self.rows)
            and statistics.geometric_mean(self.ratios) >= (self.goal.mean or 0)
            and min(self.ratios) >= (self.goal.floor or 0)
            and all(max(row.timing.target) <= (self.goal.limit or math.inf) for row in self.rows)
        )

    @property
    def mean(self) -> str:
        return times(statistics.geometric_mean(self.ratios)) if self.ratios else "–"

    @property
    def worst(self) -> str:
        return times(min(self.ratios)) if self.ratios else "–"

    @property
    def aim(self) -> str:
        mean, floor, limit = self.goal.mean, self.goal.floor, self.goal.limit
        parts = (mean and f"≥ {times(mean)}", floor and f"none under {times(floor)}", limit and f"≤ {size(limit)}")
        return ", ".join(part for part in parts if part)


def times(ratio: float) -> str:
    return f"{figure(ratio)}×"


def groups(benchmark: Benchmark) -> list[Group]:
    goals = {goal.group: goal for goal in benchmark.goals}
    ceilings = {ceiling.threads: ceiling for ceiling in benchmark.ceilings}
    rows: dict[str, dict[int, list[Row]]] = {}
    timings = {(timing.id, timing.threads): timing for timing in benchmark.timings}
    for timing in benchmark.timings:
        pairs = zip(timing.baseline, timing.target) if timing.status == "ok" else ()
        ratios = tuple(sorted(theirs / ours for theirs, ours in pairs if ours > 0 and 0 < theirs / ours < math.inf))
        ceiling, smaller = ceilings.get(timing.threads, Ceiling(0)), timings.get((timing.smaller, timing.threads))
        row = Row(timing, ratios, _rates(timing, ceiling, smaller) if ratios else "")
        rows.setdefault(timing.group, {}).setdefault(timing.threads, []).append(row)
    return [
        Group(goals.get(name, Goal(name, name)), threads, tuple(by_threads[threads]))
        for name, by_threads in rows.items()
        for threads in sorted(by_threads)
    ]


def _rates(timing: Timing, ceiling: Ceiling, smaller: Timing | None) -> str:
    seconds = statistics.median(timing.target)
    if seconds <= 0:
        return ""
    parts = []
    if timing.flops:
        parts.append(f"{figure(timing.flops / seconds / 1e9)} GFLOPS")
        if peak := ceiling.bfloat16_flops if timing.group == "bfloat16" else ceiling.flops:
            parts.append(f"{timing.flops / seconds / peak:.0%} of peak")
    if timing.numpy:
        parts.append(f"{times(statistics.median(timing.numpy) / seconds)} NumPy")
    parts += [f"{times(statistics.median(rounds) / seconds)} {name}" for name, rounds in timing.peers.items() if rounds]
    if timing.traffic:
        parts.append(f"{size(timing.traffic / seconds)}/s")
        if ceiling.bandwidth:
            parts.append(f"{timing.traffic / seconds / ceiling.bandwidth:.0%} of bandwidth")
    if timing.tokens:
        parts.append(f"{figure(timing.tokens / seconds)} tokens/s")
    if smaller and smaller.target and min(smaller.target) > 0:
        parts.append(f"{times(seconds / statistics.median(smaller.target))} a tenth of it")
    return ", ".join(parts)
