"""Batches of sequences of unequal length: padded to the longest, or packed without gaps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torchtwin as torch
from torchtwin import Tensor

__all__ = [
    "PackedSequence",
    "PackedSequence_",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class PackedSequence_(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(PackedSequence_):
    """Every sequence's first element, longest sequence first, then every second element, and so on.

    `batch_sizes` counts the sequences at each step. The indices lead between the caller's order and the sorted one.
    """

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences with `data` converted as by `Tensor.to`."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._replace(data=data)

    def cpu(self) -> PackedSequence:
        return self.to("cpu")

    def cuda(self, *args: Any, **kwargs: Any) -> PackedSequence:
        return self.to(self.data.cuda(*args, **kwargs))

    def double(self) -> PackedSequence:
        return self.to(torch.float64)

    def float(self) -> PackedSequence:
        return self.to(torch.float32)

    def half(self) -> PackedSequence:
        return self.to(torch.float16)

    def long(self) -> PackedSequence:
        return self.to(torch.int64)

    def int(self) -> PackedSequence:
        return self.to(torch.int32)

    def short(self) -> PackedSequence:
        return self.to(torch.int16)

    def char(self) -> PackedSequence:
        return self.to(torch.int8)

    def byte(self) -> PackedSequence:
        return self.to(torch.uint8)

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda

    def is_pinned(self) -> bool:
        return self.data.is_pinned()


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The order that undoes this one."""
    return None if permutation is None else permutation.argsort()


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding. With `enforce_sorted`, the lengths must already fall."""
    counts = torch.as_tensor(lengths, dtype=torch.int64, device="cpu")
    steps = input.transpose(0, 1) if batch_first else input
    if counts.dim() != 1 or steps.numel() == 0 or len(counts) != steps.size(1):
        raise RuntimeError(f"pack_padded_sequence: {counts.numel()} lengths do not suit shape {tuple(input.shape)}")
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True)
        steps = steps.index_select(1, order)
    listed = counts.tolist()
    if any(earlier < later for earlier, later in pairwise(listed)):
        raise RuntimeError(f"pack_padded_sequence: lengths {listed} do not fall; pass enforce_sorted=False")
    if listed[-1] < 1 or listed[0] > len(steps):
        raise RuntimeError(f"pack_padded_sequence: lengths must lie in [1, {len(steps)}], but are {listed}")
    present = torch.arange(listed[0], device="cpu").unsqueeze(1) < counts
    return PackedSequence(steps[: listed[0]][present], present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch and its lengths, in the order in which it was packed."""
    data, sizes, _, order = sequence
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"pad_packed_sequence: total_length {total_length} is below the longest length, {len(sizes)}")
    present = torch.arange(int(sizes[0]), device="cpu") < sizes.unsqueeze(1)
    padded = data.new_full((total_length or len(sizes), present.size(1), *data.shape[1:]), padding_value)
    padded[present.nonzero(as_tuple=True)] = data
    padded, lengths = padded.transpose(0, 1) if batch_first else padded, present.sum(0)
    return (padded, lengths) if order is None else (padded.index_select(0 if batch_first else 1, order), lengths[order])


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences, each padded on one side to the length of the longest."""
    rows = list(sequences) if isinstance(sequences, Iterable) else []
    if not rows:
        raise RuntimeError(f"pad_sequence: needs at least one sequence, but got {sequences!r}")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side must be 'left' or 'right', but is {padding_side!r}")
    longest = max(row.size(0) for row in rows)
    outer = (len(rows), longest) if batch_first else (longest, len(rows))
    padded = rows[0].new_full((*outer, *rows[0].shape[1:]), padding_value)
    for number, row in enumerate(rows):
        start = longest - len(row) if padding_side == "left" else 0
        padded.select(0 if batch_first else 1, number).narrow(0, start, len(row)).copy_(row)
    return padded


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The sequences of a padded batch, each a copy cut to its length."""
    rows = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    return [rows[number, :length].clone() for number, length in enumerate(torch.as_tensor(lengths).tolist())]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), [len(row) for row in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of sequences that was packed."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
