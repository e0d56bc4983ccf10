"""`out=` for the ops whose results have a layout of their own, which PyTorch does not pass on to an `out`."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op


@op(out="cast")
def _row_major(*results: Tensor) -> tuple[Tensor, ...]:
    return tuple(result.contiguous() for result in results)


@op(out="cast")
def _as_laid_out(result: Tensor) -> Tensor:
    return result


def written_exactly(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """As `written`, for an op that does not cast to the dtype of `out`."""
    if out is not None and out.dtype != result.dtype:
        raise RuntimeError(f"{name}: a result of {result.dtype} cannot be written into an 'out' of {out.dtype}")
    return written(result, out)


def written(result: Any, out: Any, keeps_layout: bool = False) -> Any:
    """The result or results, in `out` if that is given. By default an `out` that has to grow becomes row-major."""
    if out is None:
        return result
    if keeps_layout:
        return torch._as_laid_out(result, out=out)
    if isinstance(result, Tensor):
        return torch._row_major(result, out=(out,))[0]
    return torch._row_major(*result, out=out)
