"""What scripts touch of PyTorch's graph capture. Ours needs no marks for shapes or breaks, so those do nothing."""

from typing import Any

from torchtwin._names.gaps import missing_attribute
from torchtwin.compiler import allow_in_graph, assume_constant_result, disable, is_compiling, reset

from . import config, eval_frame
from .eval_frame import OptimizedModule

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "eval_frame",
    "is_compiling",
    "reset",
]
__getattr__ = missing_attribute(__name__)


def graph_break(msg: str = "") -> None:
    """A mark for the compiler."""


def mark_dynamic(t: Any, index: Any = None, **bounds: Any) -> None:
    """A mark for the compiler."""


def mark_static_address(t: Any, guard: bool = False) -> None:
    """A mark for the compiler."""


mark_static = maybe_mark_dynamic = mark_dynamic
