"""Symbolic tracing is missing. Model libraries mark their functions for it at import, and test for its classes."""

from typing import TypeVar

from ._names.gaps import absent_class, refusing
from ._names.lazy import namespace

__all__ = ["Graph", "GraphModule", "Node", "Proxy", "Tracer", "symbolic_trace", "wrap"]
__getattr__, __dir__ = namespace(__name__)

_T = TypeVar("_T")

Graph = absent_class("fx.Graph")
GraphModule = absent_class("fx.GraphModule")
Node = absent_class("fx.Node")
Proxy = absent_class("fx.Proxy")
Tracer = absent_class("fx.Tracer")
symbolic_trace = refusing("fx.symbolic_trace")


def wrap(fn_or_name: _T) -> _T:
    """A mark for the tracer, which leaves the function as it is."""
    return fn_or_name
