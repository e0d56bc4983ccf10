"""The keys of PyTorch's dispatcher, as far as the kernels that packages register for autocast need them."""

from __future__ import annotations

import contextlib
import enum
from typing import Any

import torchtwin
from torchtwin._names.gaps import gap

_NAMES = """
    CPU CUDA XPU MPS Meta Python Autograd AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA AutocastXPU AutocastMPS
    CompositeImplicitAutograd CompositeExplicitAutograd
"""
DispatchKey: Any = enum.Enum("DispatchKey", _NAMES)  # type: ignore[misc]


def DispatchKeySet(key: Any) -> frozenset[Any]:
    return frozenset([key])


def _ExcludeDispatchKeyGuard(keys: frozenset[Any]) -> contextlib.AbstractContextManager[Any]:
    if others := [key.name for key in keys if not key.name.startswith("Autocast")]:
        raise gap(f"excluding the dispatch keys {others}")
    return torchtwin.autocast("cpu", enabled=False) if DispatchKey["AutocastCPU"] in keys else contextlib.nullcontext()
