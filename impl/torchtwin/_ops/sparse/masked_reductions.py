"""`torch.masked` on a sparse input. The result is sparse, and stores no element that only hidden ones went into."""

from __future__ import annotations

import functools
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._ops.framework.dimensions import reduced_dims
from torchtwin._ops.reduce.masked import _at_limit, _filled
from torchtwin._ops.sparse import compressed
from torchtwin._ops.sparse.coo import _flat, _picked
from torchtwin._ops.sparse.dense_ops import FOR_ANY_LAYOUT, RULES, _entries


def _kept_entries(input: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """The places where the mask keeps anything, with the input's values and the mask's there."""
    if mask is None:
        return *_entries(input, merged=True)[:2], None
    if not (mask.is_sparse and mask.shape == input.shape and mask.sparse_dim() == input.sparse_dim()):
        mask = mask.to_dense().bool().broadcast_to(input.shape).to_sparse(input.sparse_dim())
    places, kept, _ = _entries(mask.bool(), merged=True)
    keeps_any = kept.unsqueeze(-1).flatten(1).any(1)
    return places[:, keeps_any], _picked(input, places[:, keeps_any]), kept[keeps_any]


def _hidden(name: str, values: Tensor, kept: Tensor | None) -> Tensor:
    if name in ("amax", "amin"):
        return _at_limit(values, kept, -1 if name == "amax" else 1)
    return _filled(values, kept, int(name == "prod"))


def _reduced(name: str, input: Tensor, dim: Any, keepdim: bool, dtype: Any, mask: Tensor | None, fills: bool) -> Tensor:
    """With `fills`, a reduction of everything gives the neutral element if nothing is kept, and stores no zero."""
    if mask is None and name != "sum":
        raise ValueError(f"masked.{name}: a sparse input needs a mask")
    dims = set(reduced_dims(f"masked.{name}", dim, input.ndim))
    places, values, kept = _kept_entries(input, mask)
    fills = fills and dims >= set(range(len(places)))
    if fills and name != "mean":
        # One more entry, which is hidden, leaves the neutral element where nothing is kept.
        hidden = torch.zeros(1, *values.shape[1:], dtype=torch.bool)
        kept = torch.cat([torch.ones_like(values, dtype=torch.bool) if kept is None else kept, hidden])
        places, values = torch.constant_pad_nd(places, (0, 1)), torch.cat([values, hidden.to(values.dtype)])
    is_exact = not (input.is_floating_point() or input.is_complex())
    dtype = dtype or (torch.int64 if is_exact and name in ("sum", "prod") else input.dtype)
    shape = [1 if d in dims else size for d, size in enumerate(input.shape) if keepdim or d not in dims]
    stays = torch.tensor([d not in dims for d in range(len(places))], dtype=torch.bool)
    places = places * stays[:, None] if keepdim else places[stays]
    groups, owners = _flat(places, shape).unique(return_inverse=True)

    def combined(terms: Tensor, how: str) -> Tensor:
        for d in sorted((d for d in dims if d >= len(stays)), reverse=True):
            terms = getattr(terms, how)(d - len(stays) + 1, keepdim).to(terms.dtype)
        spread = owners.view(-1, *[1] * (terms.ndim - 1)).expand_as(terms)
        return terms.new_zeros(len(groups), *terms.shape[1:]).scatter_reduce(0, spread, terms, how, include_self=False)

    terms = _hidden(name, values, kept).to(dtype)
    if name == "mean" and kept is not None:
        results = combined(terms, "sum") / combined(kept.long(), "sum")
    else:
        results = combined(terms, name)
    indices = places.new_empty(len(places), len(groups))
    indices[:, owners] = places
    reduced: Tensor = torch._sparse_coo(results, indices, shape, True)
    return reduced.to_dense().to_sparse(len(indices) or None) if fills else reduced


def _reduce(
    name: str, input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Any:
    if input.layout is torch.strided:
        return NotImplemented
    result = _reduced(name, compressed.as_coo(input), dim, keepdim, dtype, compressed.as_coo(mask), input.is_sparse)
    if input.is_sparse or not keepdim:
        return result
    index_dtype = compressed.index_dtype_of(input) if mask is None else torch.int64
    return compressed.relaid(result, input.layout, index_dtype)


for _name in ("sum", "prod", "amax", "amin", "mean"):
    RULES[f"masked.{_name}"] = functools.partial(_reduce, _name)
    FOR_ANY_LAYOUT.add(f"masked.{_name}")
