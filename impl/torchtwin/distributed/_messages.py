"""Tensors from one rank to one other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchtwin._C import Tensor
from torchtwin.distributed import _progress
from torchtwin.distributed._arguments import check_tensors, flat, group_for, memory, rank_in, write_back
from torchtwin.distributed._process_group import ProcessGroup
from torchtwin.distributed._progress import Steps, Work
from torchtwin.distributed._stalls import Need
from torchtwin.distributed._world import member_of


def _check(call: str, group: ProcessGroup, peer: int | None, tag: int) -> Any:
    """Gives `mpi4py.MPI`."""
    if peer == group.rank() or group.size() == 1:
        raise ValueError(f"{call}: the other rank must not be this one")
    if _progress.peers is None:
        group.count(call)
    mpi = _progress.peers.mpi  # type: ignore[union-attr]
    most = mpi.COMM_WORLD.Get_attr(mpi.TAG_UB)
    if not 0 <= tag <= most:
        raise RuntimeError(f"{call}: the tag must be from 0 to {most}, got {tag}")
    return mpi


def start_send(group: ProcessGroup, row: Tensor, peer: int, tag: int, is_async: bool) -> Work:
    """`peer` is a rank in the group."""
    _check("send", group, peer, tag)

    def steps() -> Steps:
        yield [group.comm.Isend(memory(row), peer, tag)], row.nbytes
        return []

    with _progress.lock:
        count = group.count("send", "to", peer, tag)
    keys = group.key("from", group.rank(), tag), group.key("from", None, tag)
    need = Need((group.ranks[peer],), keys, count)
    return _progress.issue(Work(f"send to rank {need.peers[0]}, tag {tag}", steps(), need, group._timeout), is_async)


def start_recv(group: ProcessGroup, tensor: Tensor, peer: int | None, tag: int, is_async: bool) -> Work:
    """`peer` is a rank in the group, or None for any."""
    mpi = _check("recv", group, peer, tag)

    def steps() -> Steps:
        row = flat(tensor)
        yield [group.comm.Irecv(memory(row), mpi.ANY_SOURCE if peer is None else peer, tag)], row.nbytes
        write_back(tensor, row)
        return [tensor]

    with _progress.lock:
        count = group.count("recv", "from", peer, tag)
    senders = group._others if peer is None else (group.ranks[peer],)
    need = Need(senders, (group.key("to", group.rank(), tag),), count, pooled=peer is None)
    call = f"recv from {'any rank' if peer is None else f'rank {senders[0]}'}, tag {tag}"
    work = Work(call, steps(), need, group._timeout)
    work._status = mpi.Status()
    return _progress.issue(work, is_async)


def _send(tensor: Tensor, dst: int | None, group: Any, tag: int, group_dst: int | None, is_async: bool) -> Work | None:
    check_tensors("send", tensor)
    found = group_for("send", group)
    return start_send(found, flat(tensor), rank_in("send", found, dst, group_dst), tag, is_async) if found else None


def _recv(tensor: Tensor, src: int | None, group: Any, tag: int, group_src: int | None, is_async: bool) -> Work | None:
    check_tensors("recv", tensor)
    if (found := group_for("recv", group)) is None:
        return None
    peer = None if src is None and group_src is None else rank_in("recv", found, src, group_src)
    return start_recv(found, tensor, peer, tag, is_async)


def isend(
    tensor: Tensor, dst: int | None = None, group: Any = None, tag: int = 0, group_dst: int | None = None
) -> Work | None:
    """Starts to send. The tensor must not change until the work has finished."""
    return _send(tensor, dst, group, tag, group_dst, True)


def send(tensor: Tensor, dst: int | None = None, group: Any = None, tag: int = 0, group_dst: int | None = None) -> None:
    _send(tensor, dst, group, tag, group_dst, False)


def irecv(
    tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0, group_src: int | None = None
) -> Work | None:
    """Starts to receive, from any rank unless one is named."""
    return _recv(tensor, src, group, tag, group_src, True)


def recv(tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0, group_src: int | None = None) -> int:
    """Receives, from any rank unless one is named, and gives the sender's rank."""
    work, found = _recv(tensor, src, group, tag, group_src, False), member_of(group)
    return found.ranks[work.source_rank()] if work and found else -1


class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    def __init__(
        self,
        op: Callable[..., Work | None],
        tensor: Tensor,
        peer: int | None = None,
        group: Any = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, got {op!r}")
        check_tensors("P2POp", tensor)
        if (found := member_of(group)) is None:
            raise ValueError("P2POp: this rank is not in the group")
        self.op, self.tensor, self.group, self.tag = op, tensor, found, tag
        self.group_peer = rank_in("P2POp", found, peer, group_peer)
        self.peer = found.ranks[self.group_peer]


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Work | None]:
    """Starts them all, in order."""
    if not isinstance(p2p_op_list, list) or not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError("batch_isend_irecv: needs a list of P2POp")
    return [each.op(each.tensor, each.peer, each.group, each.tag) for each in p2p_op_list]
