"""Makes the ranks' copies of a module agree. Other packages import these names."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from torchtwin._C import Tensor
from torchtwin.distributed._arguments import flat, memory, write_back
from torchtwin.distributed._objects import all_gather_object
from torchtwin.distributed._process_group import ProcessGroup
from torchtwin.distributed._progress import Steps
from torchtwin.distributed._stalls import by_rank

__all__: list[str] = []

_BATCH = 1 << 20  # bytes of small tensors that travel together


def _broadcast_coalesced(group: ProcessGroup, tensors: Sequence[Tensor], src: int) -> None:
    """Broadcasts tensors of any dtypes from a rank of the group. It does not count as a write to autograd."""

    def send(batch: list[Tensor]) -> Steps:
        rows = [flat(tensor) for tensor in batch]
        parts = [memory(row) for row in rows]
        data = parts[0] if len(parts) == 1 else memoryview(bytearray().join(parts))
        yield from group.broadcast_bytes(data, src)
        if group.rank() != src:
            for tensor, row, part in zip(batch, rows, parts):
                part[:], data = data[: len(part)], data[len(part) :]
                write_back(tensor, row)

    def steps() -> Steps:
        batch: list[Tensor] = []
        size = 0
        for tensor in tensors:
            if batch and size + tensor.nbytes > _BATCH:
                yield from send(batch)
                batch, size = [], 0
            batch.append(tensor)
            size += tensor.nbytes
        yield from send(batch)

    if tensors and group.size() > 1:
        total = sum(tensor.nbytes for tensor in tensors)
        group.run(f"broadcast of a module's {len(tensors)} tensors, {total} bytes, from rank {src}", steps(), False)


def _verify_param_shape_across_processes(
    process_group: ProcessGroup, tensors: Sequence[Tensor], logger: Any = None
) -> None:
    """Raises on every rank unless all have parameters of the same shapes, strides and dtypes."""
    own = [f"{tensor.dtype} of shape {tuple(tensor.shape)}" for tensor in tensors]
    everyones: list[Any] = [None] * process_group.size()
    all_gather_object(everyones, [f"{text} and strides {t.stride()}" for text, t in zip(own, tensors)], process_group)
    if any(len(theirs) != len(own) for theirs in everyones):
        counts = by_rank((rank, f"had {len(theirs)}") for rank, theirs in zip(process_group.ranks, everyones))
        raise RuntimeError(f"the ranks' models have different numbers of parameters: {counts}")
    for index, forms in enumerate(zip(*everyones)):
        if len(set(forms)) > 1:
            which = by_rank((rank, f"had {form}") for rank, form in zip(process_group.ranks, forms))
            raise RuntimeError(f"the ranks' models differ in parameter {index}: {which}")


def _sync_module_states(
    module: Any,
    process_group: ProcessGroup,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    """Copies one rank's parameters and buffers to the others. At most a megabyte is copied aside at a time."""
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    _broadcast_coalesced(process_group, [t for name, t in named if name not in params_and_buffers_to_ignore], src)
