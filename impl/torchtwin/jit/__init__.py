"""TorchScript: tracing, freezing and archives. There is no compiler of Python, so `script` runs it eagerly."""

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
    unused,
    wait,
)
from ._freeze import freeze, optimize_for_inference
from ._module import RecursiveScriptModule, ScriptModule
from ._primitives import Error
from ._reading import load
from ._trace import TracingCheckError, trace, trace_module
from ._traced import ScriptFunction, TopLevelTracedModule, TracedModule
from ._writing import save

__all__ = [
    "Attribute",
    "Error",
    "Final",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TopLevelTracedModule",
    "TracedModule",
    "TracerWarning",
    "TracingCheckError",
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
