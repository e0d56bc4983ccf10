"""Settings for computing a linear layer's cross entropy a few rows at a time."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchtwin.nn._types import DType

__all__ = ["LinearCrossEntropyOptions"]


@dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """Keeps the logits of only one chunk of rows alive, and computes them again in backward.

    A chunk has `batch_chunk_size` rows. Without that, `chunking_method` makes its logits about as large as the input,
    or with "aspect_ratio:N" N times smaller; None makes one chunk. Every `acc_policy` computes in `acc_dtype`, or at
    least float32, and the graph can always be retained.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: DType = None

    def __post_init__(self) -> None:
        if self.batch_chunk_size is not None and self.batch_chunk_size <= 0:
            raise ValueError(f"batch_chunk_size must be positive, but is {self.batch_chunk_size}")
        if self.chunking_method is not None and not re.fullmatch(
            r"auto|aspect_ratio(:[1-9]\d*)?", self.chunking_method
        ):
            raise ValueError(f"chunking_method must be 'auto' or 'aspect_ratio[:N]', but is {self.chunking_method!r}")
        if self.acc_policy not in ("auto", "accurate", "balanced", "compact"):
            raise ValueError(f"acc_policy must be auto, accurate, balanced or compact, but is {self.acc_policy!r}")

    def _chunk_rows(self, rows: int, features: int, classes: int) -> int:
        if self.batch_chunk_size is not None or self.chunking_method is None:
            return self.batch_chunk_size or max(rows, 1)
        shrink = int(self.chunking_method.partition(":")[2] or 1)
        return max(rows * features // max(classes * shrink, 1), 1)
