"""Sliding blocks of an image as the columns of a matrix, and back."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints


class _Axis(NamedTuple):
    size: int
    kernel: int
    dilation: int
    padding: int
    stride: int

    @property
    def padded(self) -> int:
        return self.size + 2 * self.padding

    @property
    def blocks(self) -> int:
        return (self.padded - (self.kernel - 1) * self.dilation - 1) // self.stride + 1

    def disjoint_parts(self) -> Iterator[tuple[slice, slice]]:
        """Slices of the taps and of the blocks, within each of which no two entries read the same pixel."""
        if self.kernel <= self.blocks:
            return ((slice(tap, tap + 1), slice(None)) for tap in range(self.kernel))
        return ((slice(None), slice(block, block + 1)) for block in range(self.blocks))


def _axes(
    name: str, input: Tensor, size: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> list[_Axis]:
    given = {
        "output_size": size,
        "kernel_size": kernel_size,
        "dilation": dilation,
        "padding": padding,
        "stride": stride,
    }
    for label, values in given.items():
        least = 0 if label in ("padding", "output_size") else 1
        if len(values) not in (1, 2) or min(values) < least:
            raise RuntimeError(f"{name}: {label} needs one or two values of at least {least}, got {tuple(values)}")
    axes = [_Axis(*(values[d] for values in given.values())) for d in (0, -1)]
    if min(axis.blocks for axis in axes) < 1:
        raise RuntimeError(f"{name}: no block of size {tuple(kernel_size)} fits into an image of size {tuple(size)}")
    if not (input.is_floating_point() or input.is_complex() or input.dtype is torch.bool):
        raise NotImplementedError(f"{name}: is not defined for {input.dtype}")
    return axes


def _blocks_of(padded: Tensor, rows: _Axis, columns: _Axis) -> Tensor:
    """A view of shape (..., channels, kernel rows, kernel columns, block rows, block columns)."""
    *leading, down, across = padded.stride()
    sizes = (*padded.shape[:-2], rows.kernel, columns.kernel, rows.blocks, columns.blocks)
    steps = (down * rows.dilation, across * columns.dilation, down * rows.stride, across * columns.stride)
    return padded.as_strided(sizes, (*leading, *steps))


def _interior(padded: Tensor, rows: _Axis, columns: _Axis) -> Tensor:
    return padded.narrow(-2, rows.padding, rows.size).narrow(-1, columns.padding, columns.size)


def _require_rank(name: str, input: Tensor, rank: int) -> None:
    if input.dim() not in (rank, rank + 1) or 0 in input.shape[-rank:]:
        raise RuntimeError(
            f"{name}: needs {rank} non-empty dimensions after an optional batch, got {tuple(input.shape)}"
        )


@op("nn.functional.", kind="samples linear")
def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = (1,), padding: Ints = (0,), stride: Ints = (1,)
) -> Tensor:
    """Copies each sliding block of an image into a column: (channels × kernel elements, blocks)."""
    _require_rank("unfold", input, 3)
    rows, columns = _axes("unfold", input, input.shape[-2:], kernel_size, dilation, padding, stride)
    padded = input
    if rows.padding or columns.padding:
        padded = input.new_zeros((*input.shape[:-2], rows.padded, columns.padded))
        _interior(padded, rows, columns).copy_(input)
    blocks = _blocks_of(padded, rows, columns)
    result = input.new_empty(
        (*input.shape[:-3], input.shape[-3] * rows.kernel * columns.kernel, rows.blocks * columns.blocks)
    )
    result.view(blocks.shape).copy_(blocks)
    return result


@derivative("nn.functional.unfold")
def _(grad: Tensor, input_shape: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    return fold(grad, input_shape[-2:], kernel_size, dilation, padding, stride)


@op("nn.functional.", kind="samples linear")
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = (1,),
    padding: Ints = (0,),
    stride: Ints = (1,),
) -> Tensor:
    """Adds columns back into the blocks of an image: the adjoint of `unfold`."""
    _require_rank("fold", input, 2)
    rows, columns = _axes("fold", input, output_size, kernel_size, dilation, padding, stride)
    taps, count = rows.kernel * columns.kernel, rows.blocks * columns.blocks
    if input.shape[-2] % taps or input.shape[-1] != count:
        raise RuntimeError(
            f"fold: needs {count} columns of a multiple of {taps} elements, got shape {tuple(input.shape)}"
        )
    padded = input.new_zeros((*input.shape[:-2], input.shape[-2] // taps, rows.padded, columns.padded))
    blocks = _blocks_of(padded, rows, columns)
    source = input.reshape(blocks.shape)
    for (tap_row, block_row), (tap_column, block_column) in itertools.product(
        rows.disjoint_parts(), columns.disjoint_parts()
    ):
        part = (..., tap_row, tap_column, block_row, block_column)
        blocks[part].add_(source[part])
    return _interior(padded, rows, columns).clone() if rows.padding or columns.padding else padded


@derivative("nn.functional.fold")
def _(grad: Tensor, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    return unfold(grad, kernel_size, dilation, padding, stride)
