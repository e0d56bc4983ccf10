"""`compile`, its report and its markers. docs/compile.md is the users' page."""

import functools
import os
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ._graph import cache, lines, report
from ._names.gaps import gap
from ._names.lazy import namespace
from .nn import Module

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
]
__getattr__, __dir__ = namespace(__name__)


_T = TypeVar("_T")

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BACKENDS = {
    None: ("cudagraphs", "inductor", "openxla", "tvm"),
    "debug": (
        "aot_eager", "aot_eager_decomp_partition", "aot_eager_default_partitioner", "aot_ts", "eager", "eager_debug",
        "eager_noexcept", "pre_dispatch_eager", "ts",
    ),
}  # fmt: skip


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
) -> Any:
    """A function or module that gives what `model` gives, by replaying its ops natively and fused where it can.

    `recompile_limit` bounds the graphs that are kept, `fullgraph` warns if the Python cannot be skipped, and `dynamic`
    keeps a size from being recorded until it comes again. The backends whose names have "eager" compile nothing. `mode`
    and `options` tune PyTorch's code generator, which has no counterpart here.
    """
    from ._dynamo import OptimizedModule, config  # `_dynamo` imports this module

    if callable(backend):
        raise gap("compile with a custom backend", "Trace the model with torch.fx, and hand it that graph.")
    if backend is not None and backend not in list_backends(()):
        raise RuntimeError(f"compile: backend {backend!r} is none of {list_backends(())}")
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode {mode!r} is none of {_MODES[1:]}")
    if mode is not None and options is not None:
        raise RuntimeError("compile: a mode is a set of options, so give one or the other")
    if recompile_limit is not None and (type(recompile_limit) is not int or recompile_limit < 0):
        raise ValueError(f"compile: recompile_limit must be a count of graphs, got {recompile_limit!r}")
    again = functools.partial(
        compile, fullgraph=fullgraph, dynamic=dynamic, backend=backend, disable=disable, recompile_limit=recompile_limit
    )
    if model is None:
        return again
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, got {type(model).__name__}")
    if disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1" or isinstance(model, (type, types.BuiltinFunctionType)):
        return model
    function = model
    if not config.disable and "eager" not in (backend or ""):
        limit = config.recompile_limit if recompile_limit is None else recompile_limit
        function = cache.compile_function(model, limit=limit, dynamic=bool(dynamic), warns=fullgraph)
    return OptimizedModule(model, function, again) if isinstance(model, Module) else function


def explain(compiled: Any) -> report.Report:
    """What became of the calls of a compiled function or module so far: what was fused, and why not more. Print it."""
    from ._dynamo import OptimizedModule

    if isinstance(compiled, Module):
        compiled = compiled._compiled() if isinstance(compiled, OptimizedModule) else compiled.forward
    return report.report_on(compiled)


def list_backends(exclude_tags: Sequence[str] | None = ("debug", "experimental")) -> list[str]:
    """The names that `compile` takes as its backend."""
    return sorted(name for tag, names in _BACKENDS.items() if tag not in (exclude_tags or ()) for name in names)


def is_compiling() -> bool:
    """Always false, so that compiled code takes the branches that eager code takes."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: _T) -> _T:
    """A mark for the compiler, which leaves `fn` as it is."""
    return fn


assume_constant_result = allow_in_graph


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Makes a compiled call that leads to `fn` run all its Python each time. It is used bare or with arguments."""
    from ._dynamo import OptimizedModule

    if fn is None:
        return disable
    if isinstance(fn, type):
        for name in {"__init__", "__call__"}.intersection(dir(fn)):
            setattr(fn, name, lines.never_replayed(getattr(fn, name)))
        return fn
    marked = lines.never_replayed(fn)
    return OptimizedModule(fn, marked, disable) if isinstance(fn, Module) else marked


def reset() -> None:
    """Drops the graphs of all compiled functions."""
    for compiled in list(cache.everything_compiled):
        cache.forget(compiled)


def cudagraph_mark_step_begin() -> None:
    """A mark for the compiler."""
