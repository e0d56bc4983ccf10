"""The interpreters that stand between a call and its kernel: vmap, forward mode and `__torch_dispatch__`.

docs/transforms-inside.md explains them. Nothing here is imported until one is used.
"""

from torchtwin import _C
from torchtwin._transforms import batching_layers, batching_tensors, decompositions, interpreter

__all__ = ["batching_layers", "batching_tensors", "decompositions"]

_C._set_interpreter(interpreter.interpret)
