"""The seeds from which a whole Jacobian is found in one batch."""

from __future__ import annotations

from collections.abc import Sequence

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel


def unit_vectors(level: BatchLevel, models: Sequence[Tensor], first: int = 0) -> list[Tensor]:
    """A batch in each model's shape. Sample i is 1 at element `first + i` of all the models together, and else 0."""
    batches = []
    for model in models:
        count = model.numel()
        rows = torch.zeros(level.size, count, dtype=model.dtype, device=model.device)
        rows.diagonal(first).fill_(1)
        batches.append(level.wrap(rows.view(level.size, *model.shape) if model.ndim != 1 else rows))
        first -= count
    return batches
