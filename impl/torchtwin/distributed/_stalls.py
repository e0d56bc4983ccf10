"""Tells a rank that is slow from one that will never come.

Each rank counts the operations that it has issued, by key. An operation has a *need*: the counts that its peers must
reach before it can finish. A rank that has waited for a while sends every other a *notice* with its counts and its
need, and withdraws it when it goes on. A rank that ends sends a last one. Ranks whose needs only each other could meet
are stuck for good, however old their notices are, since none of them can be the first to go on.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

#: The states from which a rank does not come back, as an error tells them.
GONE = {"ended": "ended without it", "died": "died", "cut off": "lost contact: the host is down or cut off"}


@dataclass(frozen=True)
class Need:
    peers: tuple[int, ...]
    keys: tuple[Hashable, ...]
    count: int
    pooled: bool = False  # the peers' counts add up, as for a message from any rank


@dataclass(frozen=True)
class Notice:
    #: A rank that `waits` has other threads that may yet issue something; one that is `blocked` has none.
    state: Literal["waits", "blocked", "ended", "died", "cut off"]
    counts: Mapping[Hashable, int]
    call: str = ""
    need: Need | None = None
    finalizes: bool = False  # of a rank that has ended: it will finalize MPI with the others

    def issued(self, need: Need) -> int:
        return sum(self.counts.get(key, 0) for key in need.keys)


def _lacking(need: Need, stopped: Mapping[int, Notice]) -> list[int]:
    """The stopped ranks without which the need cannot be met."""
    if not need.pooled:
        return [peer for peer in need.peers if peer in stopped and stopped[peer].issued(need) < need.count]
    if all(peer in stopped for peer in need.peers) and sum(stopped[p].issued(need) for p in need.peers) < need.count:
        return list(need.peers)
    return []


def diagnosis(rank: int, own: Notice, others: Mapping[int, Notice]) -> str | None:
    """Why this rank's call can never finish, or None if it still may."""
    assert own.need is not None
    stopped = {peer: notice for peer, notice in {**others, rank: own}.items() if notice.state != "waits"}
    while lacking := _lacking(own.need, stopped):
        free = [peer for peer, notice in stopped.items() if notice.need and not _lacking(notice.need, stopped)]
        if not free:
            return f"{own.call} on rank {rank} can never finish: {_causes(lacking, stopped, rank)}"
        for peer in free:
            del stopped[peer]
    return None


def _causes(lacking: list[int], stopped: Mapping[int, Notice], rank: int) -> str:
    """What the ranks are doing that this one waits for, directly or through others."""
    chain = dict.fromkeys(lacking)
    for peer in lacking:
        if need := stopped[peer].need:
            further = [other for other in _lacking(need, stopped) if other not in chain and other != rank]
            chain.update(dict.fromkeys(further))
            lacking += further
    return by_rank((peer, GONE.get(stopped[peer].state) or f"waited in {stopped[peer].call}") for peer in chain)


def silent(need: Need, others: Mapping[int, Notice]) -> list[int]:
    """The peers that are not known to have done their part."""
    return [peer for peer in need.peers if peer not in others or others[peer].issued(need) < need.count]


def by_rank(doings: Iterable[tuple[int, str]]) -> str:
    """Such as "ranks 0, 2 called this; rank 1 called that"."""
    groups: dict[str, list[int]] = {}
    for rank, doing in doings:
        groups.setdefault(doing, []).append(rank)
    return "; ".join(f"{named(ranks)} {doing}" for doing, ranks in groups.items())


def named(ranks: list[int]) -> str:
    rest = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {', '.join(map(str, ranks[:8]))}{rest}"
