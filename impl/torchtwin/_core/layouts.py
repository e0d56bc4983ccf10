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
    """How a tensor's elements are stored. `sparse_bsr` and `sparse_bsc` exist only to be compared with."""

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
# In the order of `Layout` in ops/sparse/layout.h.
LAYOUTS = strided, sparse_coo, sparse_csr, sparse_csc

# In the order of `MemoryFormat` in core/geometry.h.
MEMORY_FORMATS = (
    contiguous_format := memory_format("contiguous_format"),
    preserve_format := memory_format("preserve_format"),
    channels_last := memory_format("channels_last"),
    channels_last_3d := memory_format("channels_last_3d"),
)


def is_compressed(tensor: Tensor) -> bool:
    """Whether the layout is CSR or CSC."""
    return tensor._layout_number > 1


def in_layout(made: Tensor, wanted: object) -> Tensor:
    """A factory's result, in the layout that its caller asked for."""
    if not isinstance(wanted, layout):
        raise TypeError(f"'layout' must be a layout, got {type(wanted).__name__}")
    return made.to_dense() if wanted is strided else made.to_sparse(layout=wanted)
