"""`fill_uninitialized_memory`: whether, under `use_deterministic_algorithms`, `empty` and `resize_` fill their memory.

They fill it with NaN, or with an integer dtype's largest value.
"""

import sys
import types

from torchtwin._core import settings

__all__ = ["fill_uninitialized_memory"]

fill_uninitialized_memory: bool


class _Module(types.ModuleType):
    fill_uninitialized_memory = property(lambda _: settings._fills, lambda _, value: settings._set_fills(value))


sys.modules[__name__].__class__ = _Module
