"""Getting a graph back from its source, which is all that a pickled `GraphModule` holds of it."""

import builtins
import importlib
import re
from typing import Any

import torchtwin
from torchtwin.nn import Module
from torchtwin.overrides import TorchFunctionMode

from .._names.module_names import to_ours
from . import _patching
from ._calls import as_node
from ._symbolic_trace import PH, Tracer
from .graph import Graph
from .graph_module import _run_source

# PyTorch's code calls some functions by their private paths.
_PUBLIC_PATHS = {
    r"torch\._C\._nn\.log_sigmoid\(": "torch.nn.functional.logsigmoid(",
    r"torch\._C\._nn\.": "torch.nn.functional.",
    r"torch\._C\._(linalg|fft|special)\.\1_": r"torch.\1.",
}


def _import(name: str, _globals: Any = None, _locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    """`import`, with our modules for PyTorch's."""
    if name.partition(".")[0] != "torch":
        return builtins.__import__(name, _globals, _locals, fromlist, level)
    module = importlib.import_module(to_ours(name) or name)
    return module if fromlist else torchtwin


class _Flat(Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        return True


class _EveryOp(TorchFunctionMode):
    """An op without traced arguments, such as `rand(3)`, was a node too, and must not become a constant."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._tracer.create_proxy(*as_node(func, tuple(args), kwargs or {}))


def retrace(root: Module, source: str) -> Graph:
    """The graph of the `forward` that the source defines for `root`."""
    for private, public in _PUBLIC_PATHS.items():
        source = re.sub(private, public, source)
    names: dict[str, Any] = {"__builtins__": vars(builtins) | {"__import__": _import}}
    tracer = _Flat()
    try:
        forward = _run_source(source, names)

        def recorded(*args: Any, **kwargs: Any) -> Any:
            with _EveryOp(tracer):
                return forward(*args, **kwargs)

        recorded.__wrapped__ = forward  # type: ignore[attr-defined]
        root.__class__ = type("Pickled", (Module,), {"forward": recorded})
        spec = vars(root).get("_in_spec")
        return tracer.trace(root, None if spec is None else tuple(spec.unflatten([PH] * spec.num_leaves)))
    finally:
        for key in [key for key, scope in _patching.marked.items() if scope is names]:
            del _patching.marked[key]
