"""The configurations of PyTorch's `optim_db`."""

from __future__ import annotations

from typing import Any

from torch.testing._internal.common_optimizers import optim_db

from .capture import capture


def configurations() -> dict[str, list[dict[str, Any]]]:
    """By optimizer, the options that PyTorch's own tests run on a CPU, as expressions."""
    return {
        info.optim_cls.__name__: [capture(sample.kwargs) for sample in info.optim_inputs_func(device="cpu")]
        for info in optim_db
    }
