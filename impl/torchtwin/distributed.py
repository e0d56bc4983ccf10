"""Distributed training is not available. Its common names can be imported, since scripts import before they ask."""

import enum

from ._names.gaps import absent_class, refusing
from ._names.lazy import namespace

__all__ = [
    "ProcessGroup",
    "ReduceOp",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather",
    "get_backend",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "new_group",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "send",
]
__getattr__, __dir__ = namespace(__name__)


ReduceOp = enum.Enum("ReduceOp", "SUM AVG PRODUCT MIN MAX BAND BOR BXOR", start=0)


def is_available() -> bool:
    return False


is_initialized = is_torchelastic_launched = is_gloo_available = is_mpi_available = is_nccl_available = is_available

init_process_group = refusing("distributed.init_process_group")
destroy_process_group = refusing("distributed.destroy_process_group")
new_group = refusing("distributed.new_group")
get_rank = refusing("distributed.get_rank")
get_world_size = refusing("distributed.get_world_size")
barrier = refusing("distributed.barrier")
broadcast = refusing("distributed.broadcast")
reduce = refusing("distributed.reduce")
all_reduce = refusing("distributed.all_reduce")
all_gather = refusing("distributed.all_gather")
all_gather_into_tensor = refusing("distributed.all_gather_into_tensor")
all_gather_object = refusing("distributed.all_gather_object")
all_to_all = refusing("distributed.all_to_all")
all_to_all_single = refusing("distributed.all_to_all_single")
broadcast_object_list = refusing("distributed.broadcast_object_list")
gather = refusing("distributed.gather")
get_backend = refusing("distributed.get_backend")
recv = refusing("distributed.recv")
reduce_scatter = refusing("distributed.reduce_scatter")
reduce_scatter_tensor = refusing("distributed.reduce_scatter_tensor")
scatter = refusing("distributed.scatter")
send = refusing("distributed.send")
ProcessGroup = absent_class("distributed.ProcessGroup")
