"""Analyses of graphs."""

from ..._names.lazy import namespace
from . import shape_prop

__all__ = ["shape_prop"]
__getattr__, __dir__ = namespace(__name__)
