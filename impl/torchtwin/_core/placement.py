"""Where `mpiexec` or `srun` has placed this process, as their variables tell."""

from __future__ import annotations

import os

#: Holds the id of the process that has joined the job. Its children inherit the launcher's variables, but are no ranks.
JOINED = "TORCHTWIN_RANK_PID"

# By launcher: the rank, the number of ranks, and the same two on this host. An `mpiexec` may run inside a Slurm step.
_VARIABLES = (
    ("Open MPI", "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MPICH", "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS"),
    ("Slurm", "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_LOCALID SLURM_STEP_TASKS_PER_NODE"),
    ("MPICH", "PMI_RANK PMI_SIZE PMI_RANK PMI_SIZE"),  # one that tells no more is taken to use one host
)


class Placement:
    """A plain class, since importing `dataclasses` would slow every start."""

    def __init__(self, launcher: str, rank: int, size: int, local_rank: int, local_size: int) -> None:
        self.launcher, self.rank, self.size = launcher, rank, size
        self.local_rank, self.local_size = local_rank, local_size


def placement() -> Placement | None:
    """None for a process that no launcher started."""
    if os.environ.get(JOINED, str(os.getpid())) != str(os.getpid()):
        return None
    for launcher, names in _VARIABLES:
        values = [os.environ.get(name, "") for name in names.split()]
        if launcher == "Slurm":
            values[3] = _tasks_on_node(values[3], os.environ.get("SLURM_NODEID", ""))
        if all(value.isdecimal() for value in values):
            return Placement(launcher, *map(int, values))
    return None


def _tasks_on_node(counts: str, node: str) -> str:
    """From a list such as `2(x3),1`."""
    runs = [run.rstrip(")").partition("(x") for run in counts.split(",")]
    each = [count for count, _, times in runs for _ in range(int(times or 1))]
    return each[int(node)] if node.isdecimal() and int(node) < len(each) else ""
