"""Layers with quantized weights."""

from torchtwin._names.lazy import namespace
from torchtwin.ao.nn import quantized

__all__ = ["quantized"]
__getattr__, __dir__ = namespace(__name__)
