"""Recording a call's ops, rewriting them, and replaying them natively. docs/compile-inside.md has the account.

There are two ways in. `compile_function` does everything, and keeps a bounded cache of graphs:

    fast = compile_function(function)                             # guards the Python side too; this is `torch.compile`
    fast = compile_function(function, trusted=True)               # the caller vouches for the Python side
    fast = compile_function(function, trusted=True, frozen=True)  # and for the values of the captured tensors

Its steps can also be taken one by one, for a single set of shapes:

    graph, result = record(function, args, kwargs)
    run = Executable(optimise(graph, frozen=False))
    result = run(*tensors)
"""

from .cache import compile_function, forget
from .graph import Built, Graph, Node, Value
from .passes import optimise
from .program import Executable, Mismatch
from .recorder import record

__all__ = [
    "Built",
    "Executable",
    "Graph",
    "Mismatch",
    "Node",
    "Value",
    "compile_function",
    "forget",
    "optimise",
    "record",
]
