"""How many threads the kernels use by default."""

from __future__ import annotations

import math
import os

from torchtwin._core.placement import placement

_MOST = 1024


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


def cpu_quota(memberships: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> float:
    """How many CPUs' time the process's control groups allow it, in either version of their layout."""
    quota = math.inf
    for line in _words(memberships):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Every ancestor's limit holds too. A container sees its own group as the root, whatever its name.
        steps = group.rstrip("/").split("/")
        for depth in range(len(steps)):
            folder = "/".join([root, "cpu" if controllers else "", *steps[: depth + 1]])
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            limit = [word for name in names for word in _words(f"{folder}/{name}")]
            if len(limit) == 2 and limit[0].isdigit():
                quota = min(quota, int(limit[0]) / int(limit[1]))
    return quota


def default_count() -> int:
    """What the environment asks for, or else this process's share of the CPUs."""
    for variable in ("MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(variable, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost):
            return min(int(outermost), _MOST)
    place = placement()
    return share_of_cpus(place.local_size if place else 1)


def share_of_cpus(ranks: int) -> int:
    """The threads for each of this many ranks on the host. A rank that is bound to a few CPUs keeps them all."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = math.ceil(min(bound, cpu_quota(), _MOST))
    if ranks == 1:
        return allowed
    sharers = 1 if bound * ranks <= (os.cpu_count() or 1) and _is_bound_apart() else ranks
    return max(1, min(bound // sharers, math.ceil(min(cpu_quota() / ranks, _MOST))))


def _is_bound_apart() -> bool:
    """Whether the launcher gave this process fewer CPUs than it has itself."""
    return hasattr(os, "sched_getaffinity") and os.sched_getaffinity(0) < os.sched_getaffinity(os.getppid())
