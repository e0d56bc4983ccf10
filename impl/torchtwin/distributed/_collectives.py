"""Collectives that move tensors as they are."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from torchtwin._C import Tensor
from torchtwin.distributed._arguments import (
    check_list,
    check_tensors,
    contents,
    flat,
    group_for,
    joined,
    memory,
    rank_in,
    spread,
    write_back,
)
from torchtwin.distributed._kinds import DistBackendError
from torchtwin.distributed._process_group import ProcessGroup, packed
from torchtwin.distributed._progress import Steps, Work


def _nothing() -> Steps:
    yield from ()
    return []


def barrier(
    group: Any = None, async_op: bool = False, device_ids: Any = None, timeout: timedelta | None = None
) -> Work | None:
    """Waits until every rank has called it. `device_ids` concerns only NCCL, here as in PyTorch."""
    found = group_for("barrier", group)
    return found.run("barrier", _nothing(), async_op, timeout) if found else None


def monitored_barrier(
    group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> None:
    """A barrier. Like every collective here, it names all the ranks that did not come in time."""
    if found := group_for("monitored_barrier", group):
        limit = timeout if timeout is None or isinstance(timeout, timedelta) else timedelta(seconds=timeout)
        found.run("monitored_barrier", _nothing(), False, limit)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Any = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Copies one rank's tensor into every other's."""
    check_tensors("broadcast", tensor)
    if (found := group_for("broadcast", group)) is None:
        return None
    root = rank_in("broadcast", found, src, group_src)

    def steps() -> Steps:
        row = flat(tensor)
        yield from found.broadcast_bytes(memory(row), root)
        if found.rank() != root:
            write_back(tensor, row)
        return [tensor]

    return found.run(f"broadcast of {contents(tensor)} from rank {found.ranks[root]}", steps(), async_op)


def _all_gather(group: ProcessGroup, row: Tensor, own: Tensor) -> Steps:
    row.view(group.size(), own.numel())[group.rank()].copy_(flat(own))
    yield from group.share_bytes(memory(row), packed([own.nbytes] * group.size()))


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False) -> Work | None:
    """Fills the list with every rank's tensor."""
    if (found := group_for("all_gather", group)) is None:
        return None
    check_list("all_gather", found, tensor_list, tensor)
    outputs = list(tensor_list)

    def steps() -> Steps:
        row = tensor.data.new_empty(tensor.numel() * found.size())
        yield from _all_gather(found, row, tensor)
        spread(row, outputs)
        return outputs

    return found.run(f"all_gather of {contents(tensor)}", steps(), async_op)


def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """Fills the output with every rank's input, joined or stacked along the first dimension."""
    check_tensors("all_gather_single", output_tensor, input_tensor)
    if (found := group_for("all_gather_single", group)) is None:
        return None
    if output_tensor.numel() != (needed := input_tensor.numel() * found.size()):
        raise RuntimeError(f"all_gather_single: the output needs {needed} elements, got {output_tensor.numel()}")

    def steps() -> Steps:
        row = flat(output_tensor)
        yield from _all_gather(found, row, input_tensor)
        write_back(output_tensor, row)
        return [output_tensor]

    return found.run(f"all_gather of {contents(input_tensor)}", steps(), async_op)


all_gather_into_tensor = all_gather_single


def _list_at_root(call: str, group: ProcessGroup, root: int, tensors: Any, like: Tensor) -> list[Tensor]:
    check_tensors(call, like)
    if bool(tensors) != (group.rank() == root):
        raise ValueError(f"{call}: rank {group.ranks[root]} must give the list, and no other may")
    if tensors:
        check_list(call, group, tensors, like)
    return list(tensors or ())


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fills one rank's list, by default rank 0's, with every rank's tensor."""
    if (found := group_for("gather", group)) is None:
        return None
    root = rank_in("gather", found, 0 if dst is None and group_dst is None else dst, group_dst)
    outputs = _list_at_root("gather", found, root, gather_list, tensor)

    def steps() -> Steps:
        own, rows = flat(tensor), tensor.data.new_empty((len(outputs), tensor.numel()))
        yield from found.gather_bytes(memory(own), memory(rows), packed([own.nbytes] * found.size()), root)
        if outputs:
            rows[root].copy_(own)
            spread(rows.view(-1), outputs)
        return outputs

    return found.run(f"gather of {contents(tensor)} to rank {found.ranks[root]}", steps(), async_op)


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Gives each rank its tensor from the list of one rank, by default rank 0."""
    if (found := group_for("scatter", group)) is None:
        return None
    root = rank_in("scatter", found, 0 if src is None and group_src is None else src, group_src)
    inputs = _list_at_root("scatter", found, root, scatter_list, tensor)

    def steps() -> Steps:
        own = flat(tensor)
        row = joined(inputs) if inputs else own
        yield from found.scatter_bytes(memory(own), memory(row), packed([own.nbytes] * found.size()), root)
        if inputs:
            own.copy_(row.view(found.size(), own.numel())[root])
        write_back(tensor, own)
        return [tensor]

    return found.run(f"scatter of {contents(tensor)} from rank {found.ranks[root]}", steps(), async_op)


def _all_to_all(group: ProcessGroup, row: Tensor, sent: list[int], expected: list[int]) -> Steps:
    """Returns what arrived. It takes whatever is sent before it complains, so that the other ranks can finish."""
    rank, width = group.rank(), row.itemsize
    counts = yield from group.exchange_counts(sent)
    arrived = row.new_empty(sum(counts))
    out, into = (packed([count * width for count in each]) for each in (sent, counts))
    yield from group.exchange_bytes(memory(row), out, memory(arrived), into)
    if counts != expected:
        raise DistBackendError(f"all_to_all: rank {group.ranks[rank]} expected {expected} elements, but got {counts}")
    arrived.split(counts)[rank].copy_(row.split(sent)[rank])
    return arrived


def all_to_all(
    output_tensor_list: list[Tensor], input_tensor_list: list[Tensor], group: Any = None, async_op: bool = False
) -> Work | None:
    """Rank i's j-th input becomes rank j's i-th output."""
    if (found := group_for("all_to_all", group)) is None:
        return None
    if not input_tensor_list:
        raise RuntimeError(f"all_to_all: needs a tensor for each of {found.size()} ranks, got none")
    for tensors in (input_tensor_list, output_tensor_list):
        check_list("all_to_all", found, tensors, input_tensor_list[0], has_its_shape=False)
    inputs, outputs = list(input_tensor_list), list(output_tensor_list)

    def steps() -> Steps:
        sent, expected = ([tensor.numel() for tensor in tensors] for tensors in (inputs, outputs))
        spread((yield from _all_to_all(found, joined(inputs), sent, expected)), outputs)
        return outputs

    return found.run(f"all_to_all of {inputs[0].dtype}", steps(), async_op)


def _split_counts(tensor: Tensor, sizes: Sequence[int] | None, ranks: int) -> list[int]:
    """The elements for each rank, given the rows."""
    rows = len(tensor) if tensor.dim() else 1
    sizes = [rows // ranks] * ranks if sizes is None or not len(sizes) else list(map(int, sizes))
    if len(sizes) != ranks or sum(sizes) != rows or min(sizes) < 0:
        raise RuntimeError(f"all_to_all_single: cannot split {rows} rows among {ranks} ranks as {sizes}")
    return [size * (tensor.numel() // max(rows, 1)) for size in sizes]


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of parts of the first dimension, which are equal unless their sizes are given."""
    check_tensors("all_to_all_single", output, input)
    if (found := group_for("all_to_all_single", group)) is None:
        return None
    sent = _split_counts(input, input_split_sizes, found.size())
    expected = _split_counts(output, output_split_sizes, found.size())

    def steps() -> Steps:
        spread((yield from _all_to_all(found, flat(input), sent, expected)), [output])
        return [output]

    return found.run(f"all_to_all of {input.dtype}", steps(), async_op)
