"""Layers for image models."""

from ..._names.lazy import namespace
from .misc import FrozenBatchNorm2d
from .stochastic_depth import StochasticDepth, stochastic_depth

__all__ = ["FrozenBatchNorm2d", "StochasticDepth", "stochastic_depth"]
__getattr__, __dir__ = namespace(__name__)
