"""Settings for computing a linear layer's cross entropy a few rows at a time."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import torchtwin as torch
from torchtwin.nn._types import DType

__all__ = ["LinearCrossEntropyOptions"]


@dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """Keeps the logits of only one chunk of rows alive, and computes them again in backward.

    A chunk has `batch_chunk_size` rows. Without that, `chunking_method` makes its logits about as large as the input,
    or with "aspect_ratio:N" N times smaller; None makes one chunk. Every `acc_policy` and `acc_dtype` computes in at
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
        if self.acc_dtype is not None and not self.acc_dtype.is_floating_point:
            raise ValueError(f"acc_dtype must be a floating-point dtype or None, but is {self.acc_dtype}")

    def _chunk_rows(self, rows: int, features: int, classes: int, dtype: torch.dtype) -> int:
        size, method = self.batch_chunk_size, self.chunking_method
        if method is None or (method == "auto" and size):
            return size or rows
        if not features or not classes:
            raise ZeroDivisionError(f"{classes} classes and {features} features have no ratio to size a chunk by")
        shrink = int(method.partition(":")[2] or (2 if method == "auto" and dtype.itemsize > 2 else 1))
        even = math.ceil(rows / math.ceil(classes / features))
        fitted = min(2 ** (even - 1).bit_length() // shrink, rows)
        if size not in (None, fitted):
            raise ValueError(
                f"batch_chunk_size is {size}, but chunking_method={method!r} gives {fitted}; pass only one"
            )
        return max(fitted, 1)
