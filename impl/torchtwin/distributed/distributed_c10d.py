"""Process groups and their operations, under the path by which PyTorch's programs import them."""

import os

from torchtwin._core.devices import device as _device
from torchtwin._names.lazy import namespace
from torchtwin.distributed._collectives import (
    all_gather,
    all_gather_into_tensor,
    all_gather_single,
    all_to_all,
    all_to_all_single,
    barrier,
    broadcast,
    gather,
    monitored_barrier,
    scatter,
)
from torchtwin.distributed._kinds import Backend, ReduceOp, default_pg_timeout
from torchtwin.distributed._messages import P2POp, batch_isend_irecv, irecv, isend, recv, send
from torchtwin.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    gather_object,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from torchtwin.distributed._process_group import ProcessGroup
from torchtwin.distributed._progress import Work
from torchtwin.distributed._reductions import (
    all_reduce,
    all_reduce_coalesced,
    reduce,
    reduce_scatter,
    reduce_scatter_single,
    reduce_scatter_tensor,
    supports_complex,
)
from torchtwin.distributed._world import (
    GroupMember,
    destroy_process_group,
    get_backend,
    get_backend_config,
    get_global_rank,
    get_group_rank,
    get_node_local_rank,
    get_pg_count,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_initialized,
    new_group,
    new_subgroups,
    new_subgroups_by_enumeration,
)
from torchtwin.distributed._world import _get_default_group as _get_default_group

__all__ = [
    "Backend",
    "GroupMember",
    "P2POp",
    "ProcessGroup",
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "default_pg_timeout",
    "destroy_process_group",
    "gather",
    "gather_object",
    "get_backend",
    "get_backend_config",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_pg_count",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "irecv",
    "is_backend_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
    "isend",
    "monitored_barrier",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
    "supports_complex",
]


def is_gloo_available() -> bool:
    """True: the name `gloo` is accepted, and means MPI."""
    return True


def is_mpi_available() -> bool:
    """Whether mpi4py is installed. Asking does not start MPI."""
    from torchtwin.distributed._installation import has_mpi4py

    return has_mpi4py()


def is_nccl_available() -> bool:
    return False


is_ucc_available = is_xccl_available = is_nccl_available


def is_backend_available(backend: str) -> bool:
    return Backend(backend) == Backend.GLOO or (Backend(backend) == Backend.MPI and is_mpi_available())


def is_torchelastic_launched() -> bool:
    """True under `torchtwin run --nproc-per-node`, as under `torchrun`."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def get_default_backend_for_device(device: str | _device) -> str:
    kind = _device(device).type
    if kind not in Backend.default_device_backend_map:
        raise ValueError(f"get_default_backend_for_device: there is none for {device}")
    return Backend.default_device_backend_map[kind]


__getattr__, __dir__ = namespace(__name__)
