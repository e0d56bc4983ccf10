"""Operators by namespace: `aten` and `quantized` for those that torchtwin has, and what `torch.library` has defined."""

from __future__ import annotations

from typing import Any

from torchtwin._names.gaps import not_found, refusing
from torchtwin._transforms import aten as _aten
from torchtwin._transforms.operators import OpOverloadPacket

__all__ = ["load_library"]

load_library = refusing("ops.load_library", "A compiled extension needs PyTorch's own C++ library.")


class _Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        if self.name == "quantized":
            from torchtwin._quantized.packed import OPS

            if name in OPS:
                _aten.packets.setdefault((self.name, name), OpOverloadPacket(self.name, name, OPS[name]))
        found = _aten.packet(name) if self.name == "aten" else _aten.packets.get((self.name, name))
        if found is None:
            raise AttributeError(not_found(f"torchtwin.ops.{self.name}.{name}"))
        return found

    def __repr__(self) -> str:
        return f"<namespace torchtwin.ops.{self.name}>"


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(name)
    namespace: _Namespace = globals().setdefault(name, _Namespace(name))
    return namespace
