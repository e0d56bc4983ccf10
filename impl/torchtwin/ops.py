"""Operators by namespace: `aten` and `quantized` for those that torchtwin has, and what `torch.library` has defined."""

from __future__ import annotations

from typing import Any

from torchtwin._names.gaps import not_found
from torchtwin._transforms import aten as _aten
from torchtwin._transforms.operators import OpOverloadPacket

__all__ = ["load_library"]


def load_library(path: Any) -> None:
    """Defines our own ops in place of a compiled library of torchvision's or torchaudio's, and refuses any other."""
    from torchtwin._extensions import replace_library

    replace_library(path)


def _absent(space: str, name: str) -> Any:
    """While torchtwin stands in, this gives an op that PyTorch has and we lack, for packages to put in their tables."""


class _Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        if self.name == "quantized":
            from torchtwin._quantized.packed import OPS

            if name in OPS:
                _aten.packets.setdefault((self.name, name), OpOverloadPacket(self.name, name, OPS[name]))
        found = _aten.packet(name) if self.name == "aten" else _aten.packets.get((self.name, name))
        if found is None and (found := _absent(self.name, name)) is None:
            raise AttributeError(not_found(f"torchtwin.ops.{self.name}.{name}"))
        return found

    def __repr__(self) -> str:
        return f"<namespace torchtwin.ops.{self.name}>"


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(name)
    namespace: _Namespace = globals().setdefault(name, _Namespace(name))
    return namespace
