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
