"""The default group and those made from it."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from torchtwin._core.placement import placement
from torchtwin._names.gaps import gap
from torchtwin.distributed import _progress
from torchtwin.distributed._kinds import Backend, DistNetworkError, default_pg_timeout
from torchtwin.distributed._process_group import ProcessGroup


class GroupMember:
    """`WORLD` is the default group, or None. `new_group` gives `NON_GROUP_MEMBER` to the ranks that it leaves out."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100


group = GroupMember

_groups: list[ProcessGroup] = []
_count = 0


def is_initialized() -> bool:
    return GroupMember.WORLD is not None


def _get_default_group() -> ProcessGroup:
    if GroupMember.WORLD is None:
        raise ValueError("there is no default process group; call init_process_group first")
    return GroupMember.WORLD


def member_of(group: Any) -> ProcessGroup | None:
    """The group that an argument stands for, or None if this rank is not in it."""
    if group is None:
        return _get_default_group()
    if group == GroupMember.NON_GROUP_MEMBER:
        return None
    if group not in _groups:
        raise ValueError(f"{group!r} is not a process group, or has been destroyed")
    return group


def _required(group: Any, call: str) -> ProcessGroup:
    if (found := member_of(group)) is None:
        raise ValueError(f"{call}: this rank is not in the group")
    return found


def _backend(name: str | None) -> str:
    """Takes `cpu:gloo,cuda:nccl` too."""
    backend = Backend(name or Backend.UNDEFINED)
    by_device = dict(entry.rpartition(":")[::2] for entry in backend.split(","))
    for_cpu = by_device.get("cpu", by_device.get("", Backend.NCCL))
    if for_cpu in (Backend.NCCL, Backend.XCCL, Backend.UCC):
        raise RuntimeError(
            f"the back end {name!r} is not available, since torchtwin runs on CPUs; name 'gloo' or 'mpi'"
        )
    if for_cpu not in Backend.backend_list:
        raise AssertionError(f"there is no back end {name!r}; name 'gloo' or 'mpi'")
    return backend


def _check_options(call: str, timeout: object, pg_options: object, device_id: object) -> None:
    if timeout is not None and not isinstance(timeout, timedelta):
        raise TypeError(f"{call}: timeout must be a timedelta, got {timeout!r}")
    if pg_options is not None:
        raise gap(f"{call} with pg_options")
    if device_id is not None:
        raise ValueError(f"{call}: device_id names an accelerator, and torchtwin has none")


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Makes the default group. `init_method` only tells one job from another: nothing listens at its address."""
    if is_initialized():
        raise ValueError("init_process_group: there is a default process group already")
    if store is not None:
        raise gap("init_process_group with a store")
    _check_options("init_process_group", timeout, pg_options, device_id)
    backend, timeout = _backend(backend), timeout or default_pg_timeout
    address = urlsplit(init_method or "env://")
    if address.scheme not in ("env", "tcp", "file"):
        raise RuntimeError(f"init_process_group: init_method must start with env://, tcp:// or file://: {init_method}")
    place, query = placement(), dict(parse_qsl(address.query))
    known = (place.rank, place.size) if place else (0, 1) if backend == Backend.MPI else (None, None)
    rank = _number(rank, "RANK", query, known[0])
    size = _number(world_size, "WORLD_SIZE", query, known[1])
    if not 0 <= rank < size:
        raise ValueError(f"init_process_group: needs 0 <= rank < world_size, got {rank} and {size}")
    if size > 1:
        _start(address, rank, size, timeout)
    GroupMember.WORLD = _make(range(size), rank, backend, timeout, "default_pg")


def _number(given: int, variable: str, query: dict[str, str], launched: int | None) -> int:
    if not isinstance(given, int):
        raise ValueError(f"init_process_group: {variable.lower()} must be an integer, got {given!r}")
    text = str(given) if given != -1 else query.get(variable.lower()) or os.environ.get(variable) or launched
    if text is None:
        raise ValueError(
            f"init_process_group: {variable} is neither given nor set; start the program with: "
            "torchtwin run --nproc-per-node N SCRIPT"
        )
    return int(text)


def _start(address: Any, rank: int, size: int, timeout: timedelta) -> None:
    import multiprocessing

    from torchtwin.distributed import _adoption, _job

    place = placement()
    if _progress.peers is None and place and place.size > 1 and multiprocessing.parent_process() is None:
        _job.join_launched(place)
    if _progress.peers is None:
        _adoption.join(_meeting(address, size), rank, size, timeout.total_seconds())
    elif (_progress.peers.rank, _progress.peers.size) != (rank, size):
        raise ValueError(
            f"init_process_group: asked for rank {rank} of {size}, but this process is rank {_progress.peers.rank} "
            f"of an MPI job of {_progress.peers.size}, and stays that; use new_group for a part of it"
        )


def _meeting(address: Any, size: int) -> str:
    """What the processes of a job that MPI did not start have in common. They must all be on this host."""
    from torchtwin.distributed._adoption import command_for

    if address.scheme == "file":
        return f"the file {os.path.realpath(address.path)}"
    if address.scheme == "tcp":
        host, port = address.hostname, address.port
    else:
        host, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT")
    if not host or not port:
        raise ValueError(
            "init_process_group: needs a host and a port, in init_method or in MASTER_ADDR and MASTER_PORT"
        )
    if int(os.environ.get("LOCAL_WORLD_SIZE", size)) < size or not _is_this_host(host):
        raise DistNetworkError(
            f"init_process_group: ranks on several hosts must be started by MPI: {command_for(size)}"
        )
    return f"port {int(port)}"


def _is_this_host(host: str) -> bool:
    if host in ("localhost", "127.0.0.1", "::1", socket.gethostname()):
        return True
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
    except OSError:
        return False
    return True


def _make(ranks: Sequence[int], own: int, backend: str, timeout: timedelta, description: str) -> Any:
    global _count
    _count += 1
    if own not in ranks:
        return GroupMember.NON_GROUP_MEMBER
    _groups.append(ProcessGroup(ranks, own, backend, timeout, str(_count - 1), description))
    return _groups[-1]


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Forgets a group, or with the default one, all. It waits for no other rank."""
    global _count
    if group is None and not is_initialized():
        raise AssertionError("destroy_process_group: there is no default process group")
    found = member_of(group)
    for each in _groups.copy():
        if found is each or found is GroupMember.WORLD:
            _groups.remove(each)
            each.release()
    if found is GroupMember.WORLD:
        GroupMember.WORLD, _count = None, 0


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of some ranks. Only its members wait for each other."""
    world = _get_default_group()
    _check_options("new_group", timeout, pg_options, device_id)
    members = list(world.ranks if ranks is None else map(int, ranks))
    if len(set(members)) < len(members) or not set(members) <= set(world.ranks):
        raise ValueError(f"new_group: needs distinct ranks from 0 to {world.size() - 1}, got {members}")
    if use_local_synchronization and world.rank() not in members:
        return None
    backend = _backend(backend) if backend else world.backend
    members = sorted(members) if sort_ranks else members
    return _make(members, world.rank(), backend, timeout or default_pg_timeout, group_desc or "undefined")


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[Any]]:
    """This rank's group, and all the groups."""
    everyone = [rank for ranks in ranks_per_subgroup_list or () for rank in ranks]
    if not everyone or len(set(everyone)) < len(everyone):
        raise ValueError(f"new_subgroups: needs groups with no rank in common, got {ranks_per_subgroup_list}")
    made = [new_group(ranks, timeout, backend, pg_options, group_desc=group_desc) for ranks in ranks_per_subgroup_list]
    return next((each for each in made if isinstance(each, ProcessGroup)), None), made


def new_subgroups(
    group_size: int | None = None,
    group: ProcessGroup | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[Any]]:
    """Cuts a group into equal ones, of neighbouring ranks."""
    ranks = _required(group, "new_subgroups").ranks
    if group_size is None or group_size <= 0 or len(ranks) % group_size:
        raise ValueError(f"new_subgroups: group_size must divide {len(ranks)}, got {group_size}")
    cuts = [ranks[start : start + group_size] for start in range(0, len(ranks), group_size)]
    return new_subgroups_by_enumeration(cuts, timeout, backend, pg_options, group_desc)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank in the group, or -1 outside it."""
    return found.rank() if (found := member_of(group)) else -1


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The group's size, or -1 outside it."""
    return found.size() if (found := member_of(group)) else -1


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the program gave."""
    return _required(group, "get_backend").backend


def get_backend_config(group: ProcessGroup | None = None) -> str:
    found = _required(group, "get_backend_config")
    return found.backend if ":" in found.backend else f"cpu:{found.name()}"


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    return list(_required(group, "get_process_group_ranks").ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    ranks = _required(group, "get_group_rank").ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not in the group, whose ranks are {list(ranks)}")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    ranks = _required(group, "get_global_rank").ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_pg_count() -> int:
    return _count


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    rank = os.environ.get("LOCAL_RANK", fallback_rank)
    if rank is None:
        raise RuntimeError("get_node_local_rank: LOCAL_RANK is not set, and no fallback_rank was given")
    return int(rank)
