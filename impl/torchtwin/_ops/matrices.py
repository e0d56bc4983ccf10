"""Building matrices from their diagonals, blocks and triangles."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import DType


@op(factory=True, out=True)
def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """An n × m matrix with ones on its diagonal."""
    result = torch.zeros(n, n if m is None else m, dtype=dtype)
    result.diagonal().fill_(1)
    return result
