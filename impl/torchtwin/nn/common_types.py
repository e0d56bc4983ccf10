"""PyTorch's aliases, with which third-party layers annotate their arguments."""

from collections.abc import Sequence

from ._types import Floats, Ints

__all__: list[str] = []

_size_any_t = _size_1_t = _size_2_t = _size_3_t = _size_4_t = _size_5_t = _size_6_t = Ints
_size_any_opt_t = _size_2_opt_t = _size_3_opt_t = int | None | Sequence[int | None]
_ratio_any_t = _ratio_2_t = _ratio_3_t = Floats
