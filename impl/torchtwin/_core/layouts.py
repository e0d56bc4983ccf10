"""Layouts and memory formats."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchtwin._C import Tensor


class _Constant:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Constant):
    """How a tensor's elements are stored: `strided` or `sparse_coo`. The other names exist only to be compared with."""

    __module__ = "torchtwin"


class memory_format(_Constant):
    """An order of a dense tensor's dimensions in memory."""

    __module__ = "torchtwin"


strided = layout("strided")
sparse_coo = layout("sparse_coo")
sparse_csr = layout("sparse_csr")
sparse_csc = layout("sparse_csc")
sparse_bsr = layout("sparse_bsr")
sparse_bsc = layout("sparse_bsc")

# In the order of `MemoryFormat` in core/geometry.h.
MEMORY_FORMATS = (
    contiguous_format := memory_format("contiguous_format"),
    preserve_format := memory_format("preserve_format"),
    channels_last := memory_format("channels_last"),
    channels_last_3d := memory_format("channels_last_3d"),
)


def in_layout(made: Tensor, wanted: object) -> Tensor:
    """A factory's result, in the layout that its caller asked for."""
    if not isinstance(wanted, layout):
        raise TypeError(f"'layout' must be a layout, got {type(wanted).__name__}")
    if wanted is strided:
        return made.to_dense() if made.is_sparse else made
    if wanted is not sparse_coo:
        raise NotImplementedError(f"torchtwin has no {wanted} tensors; use strided or sparse_coo")
    return made.to_sparse()
