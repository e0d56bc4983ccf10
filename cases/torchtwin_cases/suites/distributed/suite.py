"""The ids of the `distributed` suite. Starting ranks is what costs, so a case makes many calls."""

from __future__ import annotations

from collections.abc import Iterator

from ...builder import torch
from ...suite import Case, Context
from . import collectives, data_parallel
from .job import Job

_BODIES = {
    "all_reduce/dtypes": collectives.all_reduce,
    "reduce/dtypes": collectives.reduce,
    "broadcast/dtypes": collectives.broadcast,
    "all_gather/dtypes": collectives.all_gather,
    "all_to_all/dtypes": collectives.all_to_all,
    "send/dtypes": collectives.send,
    "all_gather_object/forms": collectives.objects,
    "new_group/members": collectives.new_group,
    "nn.functional/gradients": collectives.differentiable,
    "failure/raises": collectives.failure("raises"),
    "failure/dies": collectives.failure("dies"),
    "DistributedDataParallel/plain": data_parallel.plain,
    "DistributedDataParallel/grad_identity": data_parallel.grad_identity,
    "DistributedDataParallel/no_sync": data_parallel.no_sync,
    "DistributedDataParallel/unused": data_parallel.unused,
    "DistributedDataParallel/hooks": data_parallel.hooks,
}


def ids(context: Context) -> list[str]:
    return [f"distributed/{name}" for name in _BODIES if context.depth != "quick" or not name.startswith("nn.")]


def cases(id: str, context: Context) -> Iterator[Case]:
    name, rng = id.removeprefix("distributed/"), context.rng(id)
    # Three ranks show what two cannot: a rank in the middle, a part of the world, shares that do not come out even.
    for size in context.by_depth((2,), (3,), (2, 3, 4, 5)):
        job = Job(size, rng)
        if name.startswith("DistributedDataParallel"):
            # PyTorch's first optimizer imports for seconds. Before the ranks are forked, that is paid once.
            job.b.do(torch.optim.SGD(torch.nn.Linear(1, 1).parameters()))
        yield job.case(_BODIES[name], ends_well=not name.startswith("failure"))
