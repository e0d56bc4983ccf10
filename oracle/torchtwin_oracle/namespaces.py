"""PyTorch's public names."""

from __future__ import annotations

from types import ModuleType

import torch

_NAMESPACES = {
    "torch": torch,
    "Tensor": torch.Tensor,
    "nn.functional": torch.nn.functional,
    "linalg": torch.linalg,
    "fft": torch.fft,
    "special": torch.special,
}


def public_names() -> dict[str, list[str]]:
    """By namespace, every name without a leading underscore, but for modules and what they import from Python."""
    return {
        label: sorted({name for name in getattr(space, "__all__", None) or dir(space) if _is_own(space, name)})
        if label == "torch"
        else sorted(name for name in dir(space) if _is_own(space, name))
        for label, space in _NAMESPACES.items()
    }


def _is_own(space: object, name: str) -> bool:
    if name.startswith("_") or not hasattr(space, name):
        return False
    value = getattr(space, name)
    if isinstance(space, ModuleType) and space is not torch:
        return callable(value) and not isinstance(value, type) and "torch" in str(getattr(value, "__module__", ""))
    return not isinstance(value, ModuleType)
