"""`out=` for the ops whose results have a layout of their own, which PyTorch does not pass on to an `out`."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op


@op(out="cast")
def _row_major(*results: Tensor) -> tuple[Tensor, ...]:
    return tuple(result.contiguous() for result in results)


def written(result: Any, out: Any) -> Any:
    """The result or results, in `out` if that is given. An `out` that has to grow becomes row-major."""
    if out is None:
        return result
    if isinstance(result, Tensor):
        return torch._row_major(result, out=(out,))[0]
    return torch._row_major(*result, out=out)
