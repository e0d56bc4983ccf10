"""Lengths of vectors, and distances and angles between them."""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype
from torchtwin._ops.registry import op


@op("nn.functional.")
def normalize(input: Tensor, p: Any = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """Divides by the p-norm along `dim`, or by `eps` if that is larger."""
    if input.dtype is torch.bfloat16 and out is None:
        # The gradient is a difference of two near terms, which eight bits cannot tell apart.
        return normalize(input.float(), p, dim, eps).bfloat16()
    length = input.norm(p, dim, keepdim=True).clamp_min(eps)
    return input / length if out is None else torch.div(input, length, out=out)


@op(aliases=("nn.functional.cosine_similarity",))
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle along `dim`. Each length counts as at least `eps`."""
    dtype = common_dtype(x1, x2)
    if not dtype.is_floating_point:
        raise RuntimeError(f"cosine_similarity: needs floating tensors, but got {dtype}")
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must not be negative, but is {eps}")

    def direction(vectors: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(vectors, 2, dim, keepdim=True).clone()
        length.detach().clamp_(min=math.inf if dtype is torch.float16 and eps > torch.finfo(dtype).max else eps)
        return vectors / length

    first, second = torch.broadcast_tensors(x1.to(dtype), x2.to(dtype))
    return (direction(first) * direction(second)).sum(dim)


@op(aliases=("nn.functional.pairwise_distance",))
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 − x2 + eps over the last dimension."""
    return torch.linalg.vector_norm(x1 - x2 + float(eps), p, -1, keepdim)


@op(aliases=("nn.functional.pdist",))
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The p-norm distance between each row and each later row."""
    if input.dim() != 2 or not input.is_floating_point() or p < 0:
        raise RuntimeError(
            f"pdist: needs a floating matrix and p ≥ 0, but got {input.dtype} {tuple(input.shape)}, p={p}"
        )
    if input.dtype not in (torch.float32, torch.float64):
        raise NotImplementedError(f"pdist: needs float32 or float64, but got {input.dtype}")
    if len(input) < 2:
        return input.flatten()[:0].clone()
    if input.is_meta:
        return input.sum().expand(len(input) * (len(input) - 1) // 2).clone()
    rows = torch.arange(len(input), device=input.device)
    pairs = rows.unsqueeze(1) < rows
    if p == 0:
        # Unlike cdist, which counts a NaN as one difference, this passes it on.
        first, second = pairs.nonzero(as_tuple=True)
        return (input[first] - input[second]).abs().ceil().clamp(max=1).sum(1)
    return torch.cdist(input, input, p, "donot_use_mm_for_euclid_dist")[pairs]


@op()
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, shaped to broadcast against `v`. A `dim` of −1 means all of `v` at once."""
    if dim == -1:
        return torch.linalg.vector_norm(v, pow)
    lengths = torch.linalg.vector_norm(v.transpose(0, dim).reshape(v.size(dim), -1), pow, 1)
    return lengths.view(-1, *[1] * (v.dim() - 1)).transpose(0, dim)


@op()
def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))
