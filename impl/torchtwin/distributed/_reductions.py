"""Collectives that combine the ranks' values.

MPI moves the bytes and our kernels do the arithmetic, since MPI has no 16-bit floats and leaves the order of a sum
open. Here every rank gets the same bits, and so does every run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchtwin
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
from torchtwin.distributed._kinds import ReduceOp
from torchtwin.distributed._process_group import ProcessGroup, packed
from torchtwin.distributed._progress import Steps, Work

_SMALL = 1 << 16  # bytes of all ranks together, up to which each takes everything in one exchange instead of two
_PIECE = 1 << 20  # bytes that a rank combines at a time, which then stay in its cache

_COMBINE: dict[ReduceOp, Callable[..., Tensor]] = {
    ReduceOp.SUM: torchtwin.add,
    ReduceOp.AVG: torchtwin.add,
    ReduceOp.PRODUCT: torchtwin.mul,
    ReduceOp.MIN: torchtwin.minimum,
    ReduceOp.MAX: torchtwin.maximum,
    ReduceOp.BAND: torchtwin.bitwise_and,
    ReduceOp.BOR: torchtwin.bitwise_or,
    ReduceOp.BXOR: torchtwin.bitwise_xor,
}


def supports_complex(reduceOp: ReduceOp) -> bool:
    return reduceOp in (ReduceOp.SUM, ReduceOp.AVG)


def _check_op(call: str, op: ReduceOp, tensor: Tensor) -> None:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{call}: op must be a ReduceOp, got {op!r}")
    if tensor.is_complex():
        if not supports_complex(op):
            raise ValueError(f"{call}: complex numbers have SUM and AVG, but not {op.name}")
    elif op.name.startswith("B") if tensor.is_floating_point() else op is ReduceOp.AVG:
        raise RuntimeError(f"{call}: {op.name} is not defined for {tensor.dtype}")


def _combine(op: ReduceOp, terms: Sequence[Tensor], out: Tensor) -> None:
    """In the order given. `out` may be the first term. Narrow floats are rounded once, at the end."""
    working = out.dtype
    if out.is_floating_point() and (out.itemsize == 1 or (out.itemsize == 2 and (len(terms), op) != (2, ReduceOp.SUM))):
        working = torchtwin.float32
    elif out.dtype == torchtwin.complex32:
        working = torchtwin.complex64
    elif out.dtype in (torchtwin.uint16, torchtwin.uint32):
        working = torchtwin.int64
    elif out.dtype == torchtwin.uint64:  # it has no arithmetic; with the top bit flipped, int64 has the same order
        flip = -(1 << 63) if op in (ReduceOp.MIN, ReduceOp.MAX) else 0
        signed = [term.view(torchtwin.int64) ^ flip for term in terms]
        _combine(op, signed, signed[0])
        out.view(torchtwin.int64).copy_(signed[0] ^ flip)
        return
    total = out if working == out.dtype else out.new_empty(out.shape, dtype=working)
    so_far = terms[0].to(working)
    for term in terms[1:]:
        so_far = _COMBINE[op](so_far, term.to(working), out=total)
    if op is ReduceOp.AVG:
        so_far = torchtwin.div(so_far, len(terms), out=total)
    if so_far is not out:
        out.copy_(so_far)


def _shares(count: int, size: int) -> list[int]:
    return [(count + size - 1 - rank) // size for rank in range(size)]


def _reduce_own_part(group: ProcessGroup, op: ReduceOp, row: Tensor, counts: list[int], out: Tensor | None) -> Steps:
    """Each rank combines the part of the row that `counts` gives it, in place or into `out`, and returns it."""
    rank, size, width = group.rank(), group.size(), row.itemsize
    start, length = sum(counts[:rank]), counts[rank]
    own, arrived = row[start : start + length], row.new_empty((size - 1, length))
    slots = [length * width] * size, [length * width * (other - (other > rank)) for other in range(size)]
    yield from group.exchange_bytes(memory(row), packed([count * width for count in counts]), memory(arrived), slots)
    _combine(op, [own, *arrived.unbind()], own if out is None else out)
    return own if out is None else out


def _pieces(group: ProcessGroup, row: Tensor) -> Sequence[Tensor]:
    length = _PIECE * min(group.size(), 64) // row.itemsize
    return [row] if row.numel() <= length else row.split(length)


def all_reduce_row(group: ProcessGroup, op: ReduceOp, row: Tensor) -> Steps:
    size = group.size()
    if size > 1 and row.nbytes * size <= _SMALL:
        rows = row.new_empty((size, row.numel()))
        terms = rows.unbind()
        terms[group.rank()].copy_(row)
        yield from group.share_bytes(memory(rows), packed([row.nbytes] * size))
        _combine(op, terms, row)
    elif size > 1:
        for piece in _pieces(group, row):
            counts = _shares(piece.numel(), size)
            yield from _reduce_own_part(group, op, piece, counts, None)
            yield from group.share_bytes(memory(piece), packed([count * row.itemsize for count in counts]))


def _all_reduce(group: ProcessGroup, op: ReduceOp, tensor: Tensor) -> Steps:
    row = flat(tensor)
    yield from all_reduce_row(group, op, row)
    write_back(tensor, row)
    return [tensor]


def _all_reduce_sparse(group: ProcessGroup, tensor: Tensor) -> Steps:
    own = tensor.detach().coalesce()
    counts = yield from group.share_counts(own._nnz())
    gathered = []
    for entries in (own._indices().t(), own._values()):
        everyones = entries.new_empty((sum(counts), *entries.shape[1:]))
        everyones.split(counts)[group.rank()].copy_(entries)
        width = everyones.nbytes // max(sum(counts), 1)
        yield from group.share_bytes(memory(everyones), packed([count * width for count in counts]))
        gathered.append(everyones)
    with torchtwin.inference_mode(tensor.is_inference()), torchtwin.no_grad():
        total = torchtwin.sparse_coo_tensor(gathered[0].t().clone(), gathered[1].clone(), tensor.shape).coalesce()
        tensor.copy_(total)
    return [tensor]


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Work | None:
    """Replaces the tensor on every rank by the combination of all. A sparse COO tensor can be summed."""
    is_sparse = isinstance(tensor, Tensor) and tensor.is_sparse
    check_tensors("all_reduce", tensor._values() if is_sparse else tensor)
    if (found := group_for("all_reduce", group)) is None:
        return None
    _check_op("all_reduce", op, tensor)
    if not is_sparse:
        return found.run(f"all_reduce({op.name}) of {contents(tensor)}", _all_reduce(found, op, tensor), async_op)
    if op is not ReduceOp.SUM:
        raise RuntimeError(f"all_reduce: a sparse tensor has SUM, but not {op.name}")
    call = f"all_reduce of a sparse {tuple(tensor.shape)} {tensor.dtype} with {tensor.sparse_dim()} sparse dimensions"
    return found.run(call, _all_reduce_sparse(found, tensor), async_op)


def all_reduce_coalesced(
    tensors: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    """`all_reduce` of several tensors as one. With `async_op`, it gives a future."""
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    check_tensors("all_reduce_coalesced", *tensors)
    if (found := group_for("all_reduce_coalesced", group)) is None:
        return None
    if not tensors:
        raise RuntimeError("all_reduce_coalesced: needs at least one tensor")
    _check_op("all_reduce_coalesced", op, tensors[0])
    row = joined(tensors)

    def steps() -> Steps:
        yield from all_reduce_row(found, op, row)
        spread(row, tensors)
        return tensors

    work = found.run(f"all_reduce_coalesced({op.name}) of {contents(row)}", steps(), async_op)
    return work and work.get_future()


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replaces the tensor on one rank by the combination of all. The others keep theirs."""
    check_tensors("reduce", tensor)
    if (found := group_for("reduce", group)) is None:
        return None
    root = rank_in("reduce", found, dst, group_dst)
    _check_op("reduce", op, tensor)

    def steps() -> Steps:
        row, is_root = flat(tensor), found.rank() == root
        for piece in _pieces(found, row):
            counts = _shares(piece.numel(), found.size())
            out = None if is_root else row.new_empty(counts[found.rank()])
            own = yield from _reduce_own_part(found, op, piece, counts, out)
            parts = packed([count * row.itemsize for count in counts])
            yield from found.gather_bytes(memory(own), memory(piece), parts, root)
        if is_root:
            write_back(tensor, row)
        return [tensor]

    return found.run(f"reduce({op.name}) of {contents(tensor)} to rank {found.ranks[root]}", steps(), async_op)


def _reduce_scatter(
    group: ProcessGroup, op: ReduceOp, output: Tensor, inputs: list[Tensor], counts: list[int]
) -> Steps:
    row, out = flat(inputs[0]) if len(inputs) == 1 else joined(inputs), flat(output)
    yield from _reduce_own_part(group, op, row, counts, out)
    write_back(output, out)
    return [output]


def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """Rank i gets the combination of every rank's i-th tensor."""
    if (found := group_for("reduce_scatter", group)) is None:
        return None
    check_list("reduce_scatter", found, input_list, output, has_its_shape=False)
    _check_op("reduce_scatter", op, output)
    counts = [tensor.numel() for tensor in input_list]
    if counts[found.rank()] != output.numel():
        raise RuntimeError(f"reduce_scatter: the output needs {counts[found.rank()]} elements, got {output.numel()}")
    call = f"reduce_scatter({op.name}) of {output.dtype} in parts of {counts}"
    return found.run(call, _reduce_scatter(found, op, output, list(input_list), counts), async_op)


def reduce_scatter_single(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """`reduce_scatter` of the equal parts of one tensor."""
    check_tensors("reduce_scatter_single", output, input)
    if (found := group_for("reduce_scatter_single", group)) is None:
        return None
    _check_op("reduce_scatter_single", op, output)
    counts = [output.numel()] * found.size()
    if input.numel() != sum(counts):
        raise RuntimeError(f"reduce_scatter_single: the input needs {sum(counts)} elements, got {input.numel()}")
    call = f"reduce_scatter_single({op.name}) of {contents(input)}"
    return found.run(call, _reduce_scatter(found, op, output, [input], counts), async_op)


reduce_scatter_tensor = reduce_scatter_single
