"""Building matrices from their diagonals, blocks and triangles."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import wrap_dim
from torchtwin._ops.registry import op
from torchtwin._ops.shape.views import as_2d, require_tensors
from torchtwin._ops.signatures import DType, Number


@op(factory=True, out=True)
def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """An n × m matrix with ones on its diagonal."""
    result = torch.zeros(n, n if m is None else m, dtype=dtype)
    result.diagonal().fill_(1)
    return result


@op(method=True)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in dimensions `dim1` and `dim2`, with the last dimension of the input on a diagonal."""
    dims = sorted(wrap_dim("diag_embed", dim, input.dim() + 1) for dim in (dim1, dim2))
    if dims[0] == dims[1]:
        raise RuntimeError(f"diag_embed: dim1 and dim2 are both {dims[0]}")
    shape = list(input.shape[:-1])
    for dim in dims:
        shape.insert(dim, input.size(-1) + abs(offset))
    result = input.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(input)
    return result


@op(method=True, out="cast")
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix that has a vector on a diagonal, or a copy of that diagonal of a matrix."""
    if input.dim() not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, got shape {tuple(input.shape)}")
    if input.dim() == 1:
        return diag_embed(input, diagonal)
    return input.diagonal(diagonal).clone(memory_format=torch.contiguous_format)


@op(method=True)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix that has all the elements on a diagonal."""
    return diag_embed(input.reshape(-1), offset)


@op("linalg.")
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """As `torch.diagonal`, but of the last two dimensions by default."""
    return A.diagonal(offset, dim1, dim2)


@op(method=True)
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.dim() != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {tuple(input.shape)}")
    if input.dtype is torch.bool:
        raise NotImplementedError("trace: not defined for bool")
    return input.diagonal().sum()


@op(function=False, method=True)
def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Fills the main diagonal. With `wrap`, that of a tall matrix starts again after leaving out a row."""
    if input.dim() < 2 or (input.dim() > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: expected a matrix or a cube, got shape {tuple(input.shape)}")
    line = input
    while line.dim() > 1:
        line = line.diagonal()
    line.fill_(fill_value)
    if wrap and input.dim() == 2:
        period = input.shape[1] + 1
        blocks = input.shape[0] // period
        input[: blocks * period].unflatten(0, (blocks, period)).diagonal(0, 1, 2).fill_(fill_value)
        input[blocks * period :].diagonal().fill_(fill_value)
    return input


@op()
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix that has these matrices along its diagonal. A vector counts as a row."""
    require_tensors("block_diag", tensors)
    if not tensors:
        return torch.empty(1, 0)
    blocks = list(map(as_2d, tensors))
    if any(block.dim() > 2 for block in blocks):
        raise RuntimeError(f"block_diag: expected matrices, got shapes {[tuple(block.shape) for block in blocks]}")
    dtype, bands = torch._result_type(tensors), []
    before, after = 0, sum(block.size(1) for block in blocks)
    for block in blocks:
        after -= block.size(1)
        bands.append(torch.constant_pad_nd(block.to(dtype), (before, after)))
        before += block.size(1)
    return torch.cat(bands)


def _powers(x: Tensor, count: int) -> Tensor:
    """The first `count` powers of each element, from the zeroth, along a new last dimension."""
    powers = x.unsqueeze(-1).expand(*x.shape, max(count - 1, 0)).cumprod(-1)
    return torch.cat([powers.new_ones(*x.shape, min(count, 1)), powers], -1)


@op()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of `N` powers for each element of a vector, highest first unless `increasing`."""
    if x.dim() != 1 or (N is not None and N < 0):
        raise RuntimeError(f"vander: expected a vector and N from 0, got shape {tuple(x.shape)} and {N}")
    powers = _powers(x, len(x) if N is None else N)
    return powers if increasing else powers.flip(1)


@op("linalg.vander")
def _rising_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """A row of `N` rising powers for each element."""
    if x.dtype in (torch.bool, torch.float16, torch.bfloat16):
        raise RuntimeError(f"linalg.vander: expected integers, or floats of at least 32 bits, got {x.dtype}")
    x = x if x.dim() else x.unsqueeze(0)
    count = x.shape[-1] if N is None else N
    if count <= 1:
        raise RuntimeError(f"linalg.vander: N must be above 1, got {count}")
    return _powers(x, count)
