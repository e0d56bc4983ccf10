"""A tensor's derived attributes, and Python's container protocols."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.devices import CPU, META, device
from torchtwin._core.layouts import LAYOUTS, layout, sparse_csr
from torchtwin._names.gaps import MissingMember
from torchtwin._tensor.extending import extends
from torchtwin.overrides import _property_shown_to_subclasses


def _represent(self: Tensor, *, tensor_contents: str | None = None) -> str:
    from torchtwin._tensor.printing import represent

    return represent(self, tensor_contents)


@extends(Tensor)
class Attributes:
    is_cuda = is_mps = is_xpu = is_xla = is_mtia = is_ipu = is_vulkan = is_maia = False
    is_mkldnn = is_quantized = is_nested = False

    @property
    def device(self: Any) -> device:
        return META if self.is_meta else CPU

    @property
    def is_cpu(self: Any) -> bool:
        return not self.is_meta

    @property
    def layout(self: Any) -> layout:
        return LAYOUTS[self._layout_number]

    @property
    def is_sparse_csr(self: Any) -> bool:
        return self.layout is sparse_csr

    @property
    def T(self: Any) -> Tensor:
        if self.ndim == 2:
            return torch.permute(self, (1, 0))
        if self.ndim != 1:
            warnings.warn("T is meant for matrices; use mT or permute() instead", stacklevel=2)
        return torch.permute(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self: Any) -> Tensor:
        if self.ndim == 1:
            raise RuntimeError(f"mT: expected a matrix or a batch of them, got shape {tuple(self.shape)}")
        return torch.transpose(self, -2, -1) if self.ndim else torch.t(self)

    @property
    def H(self: Any) -> Tensor:
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H: expected a matrix, got shape {tuple(self.shape)}; use mH for a batch")
        return torch.conj(self.t())

    @property
    def mH(self: Any) -> Tensor:
        return torch.conj(self.mT)

    @property
    def real(self: Any) -> Tensor:
        return torch.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        torch.real(self).copy_(value)

    @property
    def imag(self: Any) -> Tensor:
        return torch.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        torch.imag(self).copy_(value)

    def is_pinned(self: Any) -> bool:
        return False

    def is_shared(self: Any) -> bool:
        return bool(self.untyped_storage().is_shared())

    def share_memory_(self: Any) -> Any:
        """Moves the storage to shared memory, so that `multiprocessing` passes it on and does not copy it."""
        self.untyped_storage().share_memory_()
        return self

    def is_set_to(self: Any, tensor: Tensor) -> bool:
        """Whether both show the same storage in the same way."""
        mine, theirs = ((t.storage_offset(), t.shape, t.stride()) for t in (self, tensor))
        return self.untyped_storage() is tensor.untyped_storage() and mine == theirs

    def __iter__(self: Any) -> Iterator[Tensor]:
        if self.dim() == 0:
            raise TypeError("a 0-dim tensor cannot be iterated; use item()")
        return iter(self.unbind(0))

    def __reversed__(self: Any) -> Any:
        return self.flip(0) if self.ndim else self

    def __contains__(self: Any, element: Any) -> bool:
        if not isinstance(element, (Tensor, int, float, complex)):
            raise RuntimeError(f"`in` looks for a tensor or a number, got {type(element).__name__}")
        return bool((self == element).any())

    def __delitem__(self: Any, index: Any) -> None:
        raise TypeError("a tensor's elements cannot be deleted")

    __repr__: Any = _represent  # Any, so that a subclass may leave the keyword out

    def __format__(self: Any, format_spec: str) -> str:
        if self.ndim == 0 and not self.is_meta and type(self) is Tensor:
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)


for _name in ("T", "mT", "H", "mH", "real", "imag"):
    setattr(Tensor, _name, _property_shown_to_subclasses(vars(Tensor)[_name]))

# Those of block sparse, nested and oneDNN tensors, and of other devices.
_MISSING = "ipu mtia record_stream to_mkldnn to_padded_tensor to_sparse_bsc to_sparse_bsr xpu"
for _name in _MISSING.split():
    setattr(Tensor, _name, MissingMember(f"Tensor.{_name}"))
