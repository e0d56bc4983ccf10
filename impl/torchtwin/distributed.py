"""Distributed training is not available. Its common names can be imported, since scripts import before they ask."""

import enum

from ._gaps import missing_attribute, refusing

__getattr__ = missing_attribute(__name__)

ReduceOp = enum.Enum("ReduceOp", "SUM AVG PRODUCT MIN MAX BAND BOR BXOR", start=0)


def is_available() -> bool:
    return False


is_initialized = is_gloo_available = is_mpi_available = is_nccl_available = is_available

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
