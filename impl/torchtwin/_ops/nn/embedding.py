"""Lookups in a table of rows, over the kernels in ops/nn/embedding.cpp."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op

_BAG_MODES = ("sum", "mean", "max")


@op()
def _sparse_rows(indices: Tensor, rows: Tensor, count: int, padding_idx: int) -> Tensor:
    """The sparse gradient of a table of `count` rows."""
    if padding_idx >= 0:
        indices, rows = indices[indices != padding_idx], rows[indices != padding_idx]
    return torch.sparse_coo_tensor(indices.unsqueeze(0), rows, (count, rows.size(1)), check_invariants=False)


@op()
def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scales down, in place, those of the indexed rows whose norm exceeds `max_norm`."""
    if input.is_meta:
        return input
    used = indices.flatten().long().unique()
    rows = input[used]
    lengths = torch.linalg.vector_norm(rows, norm_type, 1, keepdim=True).double()
    factors = (max_norm / (lengths + 1e-7)).to(rows.dtype.to_real())  # as in PyTorch, also in 16 bits
    input[used] = torch.where(lengths > max_norm, rows * factors, rows)
    return input


def _padding_row(padding_idx: int | None, weight: Tensor, error: type[Exception]) -> int:
    """The row that gets no gradient, or −1."""
    if padding_idx and not -weight.size(0) <= padding_idx < weight.size(0):
        raise error(f"embedding: padding_idx {padding_idx} is outside a table of {len(weight)} rows")
    return -1 if padding_idx is None else padding_idx + weight.size(0) * (padding_idx < 0)


@op("nn.functional.")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index. With `max_norm`, longer rows are first scaled down in place."""
    padding = _padding_row(padding_idx, weight, AssertionError)
    if max_norm is not None:
        embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return torch.embedding(weight, input, padding, scale_grad_by_freq, sparse)


@derivative("_sum_bags", "weight", "scales")
def _(
    grad: Tensor,
    weight: Tensor,
    weight_shape: Any,
    indices: Tensor,
    bounds: Tensor,
    scales: Tensor | None,
    scale_grad_by_freq: bool,
    sparse: bool,
    needs: Any,
) -> tuple[Tensor | None, Tensor | None]:
    owners, of_weight, of_scales = _owners(bounds), None, None
    if needs[0] and not (scale_grad_by_freq or sparse):
        factors = torch.ones(len(indices), dtype=grad.dtype, device=grad.device) if scales is None else scales
        of_weight = torch._entries_times(factors, indices, owners, grad, weight_shape[0])
    elif needs[0]:
        each = torch.embedding(grad, owners)
        scaled = each if scales is None else each * scales.unsqueeze(1)
        of_weight = torch._embedding_gradient(scaled, indices, weight_shape[0], -1, scale_grad_by_freq, sparse)
    if needs[1]:
        of_scales = torch._sampled_products(grad, weight, owners, indices)
    return of_weight, of_scales


def _owners(bounds: Tensor) -> Tensor:
    """The bag of each index."""
    return torch.repeat_interleave(bounds[1:] - bounds[:-1])


def _stops_at_last_offset(weight: Tensor, mode: int, padding: int) -> bool:
    """Only PyTorch's fast sum leaves out indices past the last offset. Its other loops put them in the last bag."""
    return _BAG_MODES[mode] == "sum" and padding < 0 and weight.dtype is not torch.float64 and weight.stride(-1) == 1


def _bags(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    scales: Tensor | None,
    has_last: bool,
    padding: int,
    by_frequency: bool,
    sparse: bool,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each bag's result, the bags' bounds once padding is dropped, and for the maximum the rows that won."""
    if indices.dtype not in (torch.int64, torch.int32) or indices.dim() != 1:
        raise RuntimeError("embedding_bag: the indices must be a vector of int32 or int64")
    keeps_last = has_last and _stops_at_last_offset(weight, mode, padding)
    bounds = torch._bag_bounds(offsets, len(indices), has_last, keeps_last)
    if weight.is_meta:
        winners = torch._bag_winners(weight, indices, bounds) if _BAG_MODES[mode] == "max" else None
        return torch._sum_bags(weight, indices, bounds, scales, by_frequency, sparse), bounds, winners
    if padding >= 0 or ((keeps_last or len(bounds) == 1) and bounds[-1] < len(indices)):
        kept = (indices != padding) & (torch.arange(len(indices)) < bounds[-1])
        bounds = torch.constant_pad_nd(kept.cumsum(0), (1, 0))[bounds]
        indices, scales = indices[kept], None if scales is None else scales[kept]
    if _BAG_MODES[mode] == "max":
        winners = torch._bag_winners(weight, indices, bounds)
        return torch.where(winners >= 0, weight.gather(0, winners.clamp(min=0)), 0), bounds, winners
    output = torch._sum_bags(weight, indices, bounds, scales, by_frequency, sparse)
    if _BAG_MODES[mode] == "mean":
        output = output / (bounds[1:] - bounds[:-1]).clamp(min=1).unsqueeze(1)
    return output, bounds, None


@op("embedding_bag")
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The bags' results, the bag of each index, the bags' sizes, and the rows that won (mode 2) or the sizes again."""
    settings = include_last_offset, _padding_row(padding_idx, weight, RuntimeError), scale_grad_by_freq, sparse
    output, bounds, winners = _bags(weight, indices, offsets, mode, per_sample_weights, *settings)
    sizes = bounds[1:] - bounds[:-1]
    return output, _owners(bounds), sizes, sizes.clone() if winners is None else winners.clamp(min=0)


@op("nn.functional.")
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows in each bag. A bag is a row of `input`, or starts at each of `offsets`."""
    scales = per_sample_weights
    if weight.dtype is torch.int64 and input.is_floating_point():
        warnings.warn("embedding_bag: giving the weight before the indices is deprecated", stacklevel=2)
        input, weight = weight, input
    if weight.dim() != 2 or (scales is not None and scales.shape != input.shape):
        raise ValueError("embedding_bag: weight must be a matrix, and per_sample_weights must have the input's shape")
    if input.dim() != (2 if offsets is None else 1) or (offsets is not None and offsets.dim() != 1):
        raise ValueError(
            f"embedding_bag: needs a matrix of indices, or a vector with offsets, but the shape is {tuple(input.shape)}"
        )
    if mode not in _BAG_MODES:
        raise ValueError(f"embedding_bag: mode must be one of {_BAG_MODES}, but is {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("embedding_bag: mode 'max' has neither scale_grad_by_freq nor sparse gradients")
    if scales is not None and mode != "sum":
        raise NotImplementedError(f"embedding_bag: per_sample_weights need mode 'sum', not {mode!r}")
    if offsets is None:
        if input.size(1) == 0:
            raise RuntimeError(
                f"embedding_bag: the rows of a matrix of indices may not be empty, got shape {tuple(input.shape)}"
            )
        offsets, include_last_offset = torch.arange(len(input)) * input.size(1), False
        input, scales = input.flatten(), None if scales is None else scales.flatten()
    if max_norm is not None:
        embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    settings = include_last_offset, _padding_row(padding_idx, weight, RuntimeError), scale_grad_by_freq, sparse
    return _bags(weight, input, offsets, _BAG_MODES.index(mode), scales, *settings)[0]


@op("nn.functional.")
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension with a 1 at each class. By default there are as many classes as the largest one needs."""
    if input.dtype is not torch.int64:
        raise RuntimeError(f"one_hot: needs int64 classes, but got {input.dtype}")
    if input.numel() and not input.is_meta:
        lowest, highest = int(input.min()), int(input.max())
        num_classes = highest + 1 if num_classes == -1 else num_classes
        if lowest < 0 or highest >= num_classes:
            raise RuntimeError(f"one_hot: classes range from {lowest} to {highest}, outside [0, {num_classes})")
    elif num_classes <= 0:
        raise RuntimeError("one_hot: with no values to count the classes from, num_classes must be given")
    return input.new_zeros(*input.shape, num_classes).scatter_(-1, input.unsqueeze(-1), 1)
