"""Products that are composed of others. The matrix products themselves are native."""

from __future__ import annotations

import math
import warnings
from itertools import pairwise
from typing import Literal, NoReturn

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.promotion import common_dtype, compute_dtype, require_in_range
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType, Number


def _require_vectors(name: str, first: Tensor, second: Tensor) -> None:
    if first.dim() != 1 or second.dim() != 1:
        raise RuntimeError(f"{name}: needs two vectors, got shapes {tuple(first.shape)} and {tuple(second.shape)}")


@op(method=True, out="cast", aliases=("ger",))
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products of an element of one vector with one of the other."""
    _require_vectors("outer", input, vec2)
    return input.unsqueeze(1) * vec2


@op(method=True, inplace=True, out="cast")
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """beta × input + alpha × outer(vec1, vec2). With a beta of zero, the input's values are not read."""
    _require_vectors("addr", vec1, vec2)
    base = input.expand(len(vec1), len(vec2))
    dtype = common_dtype(base, vec1, vec2)
    for name, factor in (("beta", beta), ("alpha", alpha)):
        kind = torch.result_type(torch.empty(1, dtype=torch.bool), factor)
        if not torch.can_cast(kind, torch.int64 if dtype is torch.bool else dtype) or kind is torch.bool is not dtype:
            raise RuntimeError(f"addr: {name}={factor!r} does not suit a result of {dtype}")
        require_in_range("addr", factor, dtype)
    if dtype is torch.bool:
        beta, alpha = bool(beta), bool(alpha)
    working = compute_dtype(dtype)
    left = vec1.to(working)
    product = outer(left if alpha == 1 else left * alpha, vec2.to(working))
    if beta == 0:
        base = torch.where(torch.tensor(False), base, 0)
    base = base.to(working)
    return ((base if beta == 1 else base * beta) + product).to(dtype)


def _declare_old_orders(name: str, out: bool | Literal["cast"]) -> None:
    """Old code passes beta, and perhaps alpha, before the tensors that they scale."""

    def call(input: Tensor, first: Tensor, second: Tensor, beta: Number, alpha: Number = 1) -> Tensor:
        warnings.warn(
            f"{name}: passing beta or alpha before the tensors is deprecated; pass them by keyword", stacklevel=3
        )
        return getattr(torch, name)(input, first, second, beta=beta, alpha=alpha)

    @op(name, out=out)
    def _(beta: Number, input: Tensor, alpha: Number, first: Tensor, second: Tensor, /) -> Tensor:
        return call(input, first, second, beta, alpha)

    @op(name, out=out)
    def _(beta: Number, input: Tensor, first: Tensor, second: Tensor, /) -> Tensor:
        return call(input, first, second, beta)

    @op(name, function=False, method=True, inplace=True)
    def _(input: Tensor, beta: Number, alpha: Number, first: Tensor, second: Tensor, /) -> Tensor:
        return call(input, first, second, beta, alpha)

    @op(name, function=False, method=True, inplace=True)
    def _(input: Tensor, beta: Number, first: Tensor, second: Tensor, /) -> Tensor:
        return call(input, first, second, beta)


for _name in ("addmm", "addmv", "addbmm", "baddbmm"):
    _declare_old_orders(_name, out=True)
_declare_old_orders("addr", out="cast")


@op(method=True, out=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dimension of both tensors, keeping all their other dimensions."""
    if input.dim() == 0 or other.dim() == 0:
        return input * other
    if input.size(-1) != other.size(-1):
        raise RuntimeError(f"inner: the last sizes of {tuple(input.shape)} and {tuple(other.shape)} must be equal")
    if input.dtype is torch.bool:
        raise NotImplementedError("inner: is not defined for torch.bool")
    return torch.tensordot(input, other, ([-1], [-1]))


@op(method=True, out="cast")
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: each element of `input` scales a whole copy of `other`."""
    rank = max(input.dim(), other.dim())
    left, right = ((1,) * (rank - factor.dim()) + tuple(factor.shape) for factor in (input, other))
    first = input.reshape([n for size in left for n in (size, 1)])
    second = other.reshape([n for size in right for n in (1, size)])
    # Short rows of `other` would make short runs. Both factors are spread over whole rows, if those are used often.
    is_reused = rank > 1 and min(math.prod(left[:-1]), math.prod(right[:-1])) > 2 and input.numel() > 256
    if is_reused and right[-1] < 32 and other.is_contiguous():  # two column-major factors give a column-major product
        rows = *[-1] * (2 * rank - 2), left[-1], right[-1]
        first, second = first.expand(rows).contiguous(), second.expand(rows).contiguous()
    return (first * second).reshape([a * b for a, b in zip(left, right)])


@op(aliases=("nn.functional.bilinear",))
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1ᵀ weight[o] input2 + bias[o] for each output o, over the inputs' last dimension."""
    if (
        weight.dim() != 3
        or input1.shape[:-1] != input2.shape[:-1]
        or input1.shape[-1:] + input2.shape[-1:] != weight.shape[1:]
    ):
        shapes = f"{tuple(input1.shape)} and {tuple(input2.shape)}"
        raise RuntimeError(f"bilinear: inputs of shapes {shapes} do not fit a weight of shape {tuple(weight.shape)}")
    outputs, first, second = weight.shape
    if first == 0 or second == 0:
        raise RuntimeError(
            f"bilinear: both inputs need at least one feature, got a weight of shape {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape[:1] != (outputs,):
        raise RuntimeError(f"bilinear: the bias needs shape ({outputs},), got {tuple(bias.shape)}")
    if bias is not None and bias.dtype != weight.dtype:
        raise RuntimeError(f"bilinear: the bias needs the weight's dtype, {weight.dtype}, got {bias.dtype}")
    halfway = input1 @ weight.transpose(0, 1).reshape(first, outputs * second)
    result = (halfway.view(*input1.shape[:-1], outputs, second) @ input2.unsqueeze(-1)).squeeze(-1)
    return result if bias is None else result + bias


def _refuse_out_dtype(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name}: out_dtype is not offered on a CPU, by PyTorch either; cast the operands instead"
    )


@op("mm", out=True)
def _mm_into(input: Tensor, mat2: Tensor, out_dtype: DType) -> Tensor:
    _refuse_out_dtype("mm")


@op("bmm", out=True)
def _bmm_into(input: Tensor, mat2: Tensor, out_dtype: DType) -> Tensor:
    _refuse_out_dtype("bmm")


@op("addmm", out=True)
def _addmm_into(
    input: Tensor, mat1: Tensor, mat2: Tensor, out_dtype: DType, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _refuse_out_dtype("addmm")


@op("baddbmm", out=True)
def _baddbmm_into(
    input: Tensor, batch1: Tensor, batch2: Tensor, out_dtype: DType, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _refuse_out_dtype("baddbmm")


def _group_spans(offs: Tensor, length: int) -> list[int]:
    """The length of each group, and last that of what is left over."""
    if offs.dtype is not torch.int32 or offs.dim() != 1:
        raise RuntimeError(f"grouped_mm: offs must be a vector of int32, got {offs.dtype} {tuple(offs.shape)}")
    spans = [end - start for start, end in pairwise([0, *offs.tolist(), length])]
    if min(spans) < 0:
        raise RuntimeError(f"grouped_mm: offs must rise from 0 to at most {length}, got {offs.tolist()}")
    return spans


def _rows_by_group(rows: Tensor, matrices: Tensor, offs: Tensor) -> Tensor:
    *groups, rest = rows.split(_group_spans(offs, len(rows)))
    if len(groups) != len(matrices):
        raise RuntimeError(f"grouped_mm: {len(matrices)} matrices need as many offsets, got {len(groups)}")
    products = [group @ matrix for group, matrix in zip(groups, matrices)]
    return torch.cat([*products, rest.new_zeros(len(rest), matrices.size(-1))])


@op("nn.functional.")
def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
) -> Tensor:
    """A product for each group, as a mixture of experts needs. `offs` has the ends of the groups within a matrix.

    They cut the rows of `mat_a` or the columns of `mat_b` if the other is a stack, and else the dimension that the
    two share. What lies past the last end gives zeros.
    """
    ranks = {mat_a.dim(), mat_b.dim()}
    if not ranks <= {2, 3} or mat_a.size(-1) != mat_b.size(-2) or (offs is None) != (ranks == {3}):
        shapes = f"{tuple(mat_a.shape)} and {tuple(mat_b.shape)}"
        raise RuntimeError(f"grouped_mm: needs two stacks that multiply, or a matrix and offs, got shapes {shapes}")
    if mat_a.dtype not in (torch.float32, torch.bfloat16, torch.float16) or mat_b.dtype is not mat_a.dtype:
        raise RuntimeError(f"grouped_mm: needs one of float32, bfloat16 and float16, got {mat_a.dtype}, {mat_b.dtype}")
    if bias is not None or out_dtype not in (None, mat_a.dtype):
        raise RuntimeError("grouped_mm: a bias or another out_dtype is not offered on a CPU, by PyTorch either")
    if offs is None:
        return torch.bmm(mat_a, mat_b)
    if mat_b.dim() == 3:
        return _rows_by_group(mat_a, mat_b, offs)
    if mat_a.dim() == 3:
        return _rows_by_group(mat_b.mT, mat_a.mT, offs).mT.contiguous()
    spans = _group_spans(offs, len(mat_b))
    products = [left @ right for left, right in zip(mat_a.split(spans, 1)[:-1], mat_b.split(spans))]
    return torch.stack(products) if products else mat_a.new_empty(0, len(mat_a), mat_b.size(1))
