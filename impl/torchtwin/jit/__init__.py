"""TorchScript: archives load, run, train and save. There is no compiler, so `script` and `trace` run Python eagerly."""

from .._names.gaps import refusing
from .._names.lazy import namespace
from ._eager import (
    Attribute,
    Final,
    TracerWarning,
    annotate,
    export,
    fork,
    ignore,
    interface,
    is_scripting,
    is_tracing,
    optimized_execution,
    script,
    script_if_tracing,
    script_method,
    trace,
    trace_module,
    unused,
    wait,
)
from ._module import RecursiveScriptModule, ScriptModule
from ._primitives import Error
from ._reading import load
from ._writing import save

__all__ = [
    "Attribute",
    "Error",
    "Final",
    "RecursiveScriptModule",
    "ScriptModule",
    "TracerWarning",
    "annotate",
    "export",
    "fork",
    "freeze",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "load",
    "optimize_for_inference",
    "optimized_execution",
    "save",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "trace_module",
    "unused",
    "wait",
]
__getattr__, __dir__ = namespace(__name__)

_script_if_tracing = script_if_tracing
_overload = _overload_method = export

freeze = refusing("jit.freeze")
optimize_for_inference = refusing("jit.optimize_for_inference")
