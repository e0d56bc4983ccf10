"""Measures a workload on both sides, in rounds. The side that goes first changes from round to round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from torchtwin_reports import Timing

from .agreement import Digest, disagreement
from .sides import Failure, Side
from .workload import Workload
from .workloads import WORKLOADS

_BATCH_SECONDS = 0.015
_BATCHES = 4

_Measurement = TypeVar("_Measurement")


@dataclass
class Contest:
    """The sides on one number of threads."""

    target: Side
    reference: Side
    numpy: Side
    rounds: int
    peers: dict[str, Side] = field(default_factory=dict)

    def close(self) -> None:
        for side in (self.target, self.reference, self.numpy, *self.peers.values()):
            side.close()

    def measure(self, workload: Workload) -> Timing:
        blank = Timing(
            workload.id,
            self.target.threads,
            "s" if workload.measure.endswith("time") else "B",
            flops=workload.flops,
            traffic=workload.traffic,
            tokens=workload.tokens,
            smaller=workload.smaller,
        )
        try:
            if workload.measure == "time":
                return self._time(workload, blank)
            if workload.measure == "memory":
                return self._memory(workload, blank)
            if workload.measure == "size":
                return replace(blank, target=(self.target.ask("size"),), reference=(self.reference.ask("size"),))
            ours, theirs = ([pair[workload.measure == "start memory"] for pair in side] for side in self._starts)
            return replace(blank, target=tuple(ours), reference=tuple(theirs))
        except Failure as failure:
            if failure.side is self.target:
                return replace(blank, status=failure.status, message=str(failure))
            return replace(blank, status="invalid", message=f"{failure.side.name}: {failure}")

    def _time(self, workload: Workload, blank: Timing) -> Timing:
        reference, way = self.reference, workload.itself.name if workload.itself else ""
        if way:
            reference = self.peers.setdefault(self.target.name, Side(self.target.name, self.target.threads))
        sides = [self.target, reference, *[self.numpy] * workload.numpy]
        request = workload.id if any(workload is known for known in WORKLOADS) else workload
        actual, expected, *_ = [side.ask("prepare", request, way if side is reference else "") for side in sides]
        peers, left_out = self._ready_peers(workload, expected)
        sides += peers.values()
        # Every side makes the same calls, so that a model or an optimizer goes through the same states.
        calls = 1
        while (seconds := calls * max(side.ask("time", calls, 1) for side in sides)) < _BATCH_SECONDS / 2:
            calls = max(2 * calls, round(calls * _BATCH_SECONDS / seconds))
        batches = _BATCHES if seconds < 10 * _BATCH_SECONDS else 1
        times = dict(zip(sides, map(tuple, self._alternate(sides, lambda side: side.ask("time", calls, batches)))))
        timing = replace(
            blank,
            target=times[self.target],
            reference=times[reference],
            numpy=times.get(self.numpy, ()),
            peers={name: times[side] for name, side in peers.items()},
            message="; ".join(left_out),
        )
        return _judged(timing, disagreement(expected, actual, workload.tolerance))

    def _ready_peers(self, workload: Workload, expected: Digest) -> tuple[dict[str, Side], list[str]]:
        """The peers that run the workload and agree with PyTorch, and why each other is left out."""
        ready, left_out = {}, []
        for peer in workload.peers:
            side = self.peers.setdefault(peer.name, Side(self.reference.name, self.reference.threads))
            try:
                result = side.ask("prepare", workload.id, peer.name)
                reason = disagreement(expected, result, max(peer.tolerance, workload.tolerance))
            except Failure as failure:
                reason = str(failure).splitlines()[0]
            if reason:
                left_out.append(f"without {peer.name} ({reason})")
            else:
                ready[peer.name] = side
        return ready, left_out

    def _memory(self, workload: Workload, blank: Timing) -> Timing:
        def in_fresh_process(side: Side) -> tuple[list, int]:
            side.close()
            return side.ask("memory", workload.id)

        (actual, ours), (expected, theirs) = map(in_fresh_process, (self.target, self.reference))
        timing = replace(blank, target=(ours,), reference=(theirs,))
        return _judged(timing, disagreement(expected, actual, workload.tolerance))

    @cached_property
    def _starts(self) -> list[list[tuple[float, float]]]:
        return self._alternate([self.target, self.reference], Side.start)

    def _alternate(self, sides: Sequence[Side], measure: Callable[[Side], _Measurement]) -> list[list[_Measurement]]:
        measurements: dict[Side, list[_Measurement]] = {side: [] for side in sides}
        for number in range(self.rounds):
            for side in sides[:: -1 if number % 2 else 1]:
                measurements[side].append(measure(side))
        return list(measurements.values())


def _judged(timing: Timing, difference: str) -> Timing:
    return replace(timing, status="disagrees", message=difference) if difference else timing
