"""A private path of PyTorch's to the functions of its top level."""

from typing import Any

import torchtwin


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(torchtwin, name)
