"""Names for annotations."""

from typing import TypeAlias

from torchtwin import Size, Tensor
from torchtwin import device as _device
from torchtwin import dtype as _dtype  # noqa: F401 (other packages import it)
from torchtwin._names.lazy import namespace

__all__ = ["Device", "Number", "Size", "Tensor"]
__getattr__, __dir__ = namespace(__name__)

Number: TypeAlias = int | float | bool
Device: TypeAlias = _device | str | int | None
_size: TypeAlias = Size | list[int] | tuple[int, ...]
