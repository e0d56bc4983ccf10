"""Quantized layers compute as in PyTorch's `x86` engine, so the choice of an engine is kept and changes nothing."""

from .._names.lazy import namespace

__all__ = ["engine", "supported_engines"]
__getattr__, __dir__ = namespace(__name__)

engine = "x86"
supported_engines = ["x86", "fbgemm"]
