"""Collectives and messages of Python objects. They travel as pickles, so the ranks must trust each other."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import torchtwin
from torchtwin.distributed._arguments import group_for, memory, rank_in
from torchtwin.distributed._messages import start_recv, start_send
from torchtwin.distributed._process_group import ProcessGroup, packed
from torchtwin.distributed._progress import Steps


def _result(group: ProcessGroup, call: str, steps: Steps) -> Any:
    """What the steps return. Unpickling is left to the caller's thread and modes."""
    results = []

    def keep() -> Steps:
        results.append((yield from steps))

    group.run(call, keep(), False)
    return results[0]


def _check_device(call: str, device: Any) -> None:
    if device is not None and torchtwin.device(device).type != "cpu":
        raise RuntimeError(f"{call}: objects travel through the CPU's memory, not through {device}")


def _check_room(call: str, room: object, count: int) -> None:
    if not isinstance(room, list) or len(room) < count:
        raise ValueError(f"{call}: needs a list of at least {count} items, got {room!r:.80}")


def _gather(group: ProcessGroup, own: bytes, root: int | None) -> Steps:
    """Returns every rank's bytes, on the root or else on all."""
    parts = packed((yield from group.share_counts(len(own))))
    if root not in (None, group.rank()):
        yield from group.gather_bytes(memoryview(own), None, parts, root or 0)
        return []
    data = memoryview(bytearray(sum(parts[0])))
    pieces = [data[start : start + count] for count, start in zip(*parts)]
    pieces[group.rank()][:] = own
    yield from group.share_bytes(data, parts) if root is None else group.gather_bytes(data, data, parts, root)
    return pieces


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Fills the list with every rank's object."""
    if found := group_for("all_gather_object", group):
        _check_room("all_gather_object", object_list, found.size())
        pieces = _result(found, "all_gather_object", _gather(found, pickle.dumps(obj), None))
        object_list[: len(pieces)] = map(pickle.loads, pieces)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Any = None,
    group_dst: int | None = None,
) -> None:
    """Fills one rank's list, by default rank 0's, with every rank's object."""
    if (found := group_for("gather_object", group)) is None:
        return
    root = rank_in("gather_object", found, 0 if dst is None and group_dst is None else dst, group_dst)
    if found.rank() == root:
        _check_room("gather_object", object_gather_list, found.size())
    elif object_gather_list:
        raise ValueError(f"gather_object: only rank {found.ranks[root]} may give a list")
    pieces = _result(found, f"gather_object to rank {found.ranks[root]}", _gather(found, pickle.dumps(obj), root))
    if object_gather_list:
        object_gather_list[: len(pieces)] = map(pickle.loads, pieces)


def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Any = None, device: Any = None, group_src: int | None = None
) -> None:
    """Copies the items of one rank's list, by default rank 0's, into every other's, which must be as long."""
    if (found := group_for("broadcast_object_list", group)) is None:
        return
    _check_device("broadcast_object_list", device)
    root = rank_in("broadcast_object_list", found, 0 if src is None and group_src is None else src, group_src)
    own = pickle.dumps(list(object_list)) if found.rank() == root else b""

    def steps() -> Steps:
        counts = yield from found.share_counts(len(own))
        data = memoryview(own or bytearray(counts[root]))
        yield from found.broadcast_bytes(data, root)
        return data

    data = _result(found, f"broadcast_object_list of {len(object_list)} from rank {found.ranks[root]}", steps())
    if found.rank() != root:
        object_list[:] = pickle.loads(data)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: Any = None,
    group_src: int | None = None,
) -> None:
    """Puts each rank's item of one rank's list, by default rank 0's, first in that rank's output."""
    if (found := group_for("scatter_object_list", group)) is None:
        return
    root = rank_in("scatter_object_list", found, 0 if src is None and group_src is None else src, group_src)
    _check_room("scatter_object_list", scatter_object_output_list, 1)
    pickles = [b""] * found.size()
    if found.rank() == root:
        if scatter_object_input_list is None or len(scatter_object_input_list) != found.size():
            raise ValueError(f"scatter_object_list: the source needs an object for each of {found.size()} ranks")
        pickles = [pickle.dumps(item) for item in scatter_object_input_list]

    def steps() -> Steps:
        sent = list(map(len, pickles))
        counts = yield from found.exchange_counts(sent)
        own = memoryview(pickles[root] or bytearray(counts[root]))
        yield from found.scatter_bytes(own, memoryview(b"".join(pickles)), packed(sent), root)
        return own

    own = _result(found, f"scatter_object_list from rank {found.ranks[root]}", steps())
    scatter_object_output_list[0] = pickle.loads(own)


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Any = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    """Sends the items to `recv_object_list`. `use_batch` concerns only NCCL."""
    if found := group_for("send_object_list", group):
        _check_device("send_object_list", device)
        peer = rank_in("send_object_list", found, dst, group_dst)
        data = torchtwin.frombuffer(bytearray(pickle.dumps(list(object_list))), dtype=torchtwin.uint8)
        for row in (data.new_full((1,), len(data), dtype=torchtwin.int64), data):
            start_send(found, row, peer, 0, False)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int:
    """Fills the list, which must be as long as the sender's, and gives the sender's rank."""
    if (found := group_for("recv_object_list", group)) is None:
        return -1
    _check_device("recv_object_list", device)
    peer = None if src is None and group_src is None else rank_in("recv_object_list", found, src, group_src)
    length = torchtwin.zeros(1, dtype=torchtwin.int64, device="cpu")
    peer = start_recv(found, length, peer, 0, False).source_rank()
    data = length.new_empty(int(length), dtype=torchtwin.uint8)
    start_recv(found, data, peer, 0, False)
    items = pickle.loads(memory(data))
    if len(items) != len(object_list):
        raise RuntimeError(f"recv_object_list: {len(items)} objects came for a list of {len(object_list)}")
    object_list[:] = items
    return found.ranks[peer]
