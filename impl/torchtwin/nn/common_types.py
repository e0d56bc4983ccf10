"""Type aliases for the arguments of layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import torchtwin as torch

Device: TypeAlias = "torch.device | str | None"
DType: TypeAlias = "torch.dtype | None"
Ints: TypeAlias = int | Sequence[int]
Floats: TypeAlias = float | Sequence[float]
StateDict: TypeAlias = dict[str, Any]

# Third-party layers annotate their arguments with PyTorch's names.
_size_any_t = _size_1_t = _size_2_t = _size_3_t = _size_4_t = _size_5_t = _size_6_t = Ints
_size_any_opt_t = _size_2_opt_t = _size_3_opt_t = int | None | Sequence[int | None]
_ratio_any_t = _ratio_2_t = _ratio_3_t = Floats
