# Written by `make stubs` from the registry of ops.
# mypy: ignore-errors
# ruff: noqa
# fmt: off
from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence
from typing import Any, overload
from torchtwin._C import Tensor
from torchtwin._core.devices import device as _device
from torchtwin._core.dtypes import dtype as _dtype
from torchtwin._core.layouts import layout as _layout, memory_format as _memory_format

__all__ = []
