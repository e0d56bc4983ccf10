"""`jit.trace`, and the check that a trace repeats what the Python does."""

from __future__ import annotations

import difflib
import functools
import warnings
from collections.abc import Iterable, Mapping
from types import MethodType
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.fx import Graph
from torchtwin.fx.node import map_aggregate
from torchtwin.nn import Module

from ._eager import TracerWarning, is_scripted
from ._module import ScriptModule
from ._recording import caller
from ._traced import ScriptFunction, TopLevelTracedModule, TracedModule
from ._traces import Trace, map_inputs, record

_Example = tuple[tuple[Any, ...], dict[str, Any]]


class TracingCheckError(Exception):
    """A second trace differs from the first, or one of the runs that check it fails."""


def _example(inputs: Any, is_named: bool) -> _Example:
    if is_named:
        if not isinstance(inputs, dict):
            raise RuntimeError(f"jit.trace: named examples must be a dict, got a {type(inputs).__name__}")
        return (), inputs
    if inputs is None:
        raise TypeError("jit.trace needs example_inputs or example_kwarg_inputs")
    return ((inputs,) if isinstance(inputs, Tensor | Mapping) else tuple(inputs)), {}


def _fresh(example: _Example) -> _Example:
    """Copies, so that code which writes to its inputs leaves the user's, and those of the next run, alone."""

    def copy(tensor: Tensor) -> Tensor:
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)

    return map_inputs(copy, example[0]), {key: map_inputs(copy, value) for key, value in example[1].items()}


def _text_and_constants(graph: Graph) -> tuple[list[str], list[Tensor]]:
    constants: list[Tensor] = []

    def shown(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value.__qualname__ if callable(value) and hasattr(value, "__qualname__") else value
        constants.append(value)
        return f"<constant {len(constants)}>"

    targets = {node: getattr(node.target, "__name__", node.target) for node in graph.nodes}
    lines = [f"{n} = {target}{map_aggregate((*n.args, *n.kwargs.items()), shown)}" for n, target in targets.items()]
    return lines, constants


def _is_close(first: Tensor, second: Tensor, tolerance: float) -> bool:
    if first.shape != second.shape:
        return False
    first, second = (t.dequantize() if t.is_quantized else t.detach().to_dense() for t in (first, second))
    wide = torchtwin.complex128 if first.is_complex() or second.is_complex() else torchtwin.float64
    floor = 1e-3 if first.dtype.itemsize == 2 and first.is_floating_point() else 1e-5
    return torchtwin.allclose(first.to(wide), second.to(wide), rtol=tolerance, atol=floor, equal_nan=True)


def _check(trace: Trace, python: Any, root: Module | None, example: _Example, options: _Options) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TracerWarning)  # They were given the first time.
        again, _ = record(python, root, *_fresh(example), options.strict)
    first, second = (functools.partial(made.function(), root) for made in (trace, again))
    results = {}
    for name, function in (("traced function", first), ("Python function", python), ("repeated trace", second)):
        args, kwargs = _fresh(example)
        try:
            results[name] = _tensors(function(*args, **kwargs))
        except Exception as error:
            raise TracingCheckError(f"Tracing failed sanity checks!\nThe {name} raised: {error}") from error
    if trace.draws:
        warnings.warn(
            "Trace had nondeterministic nodes. Call eval() on a module first", TracerWarning, stacklevel=caller()[1]
        )
    for name in ("Python function", "repeated trace"):
        pairs = enumerate(zip(results["traced function"], results[name]))
        if wrong := [place + 1 for place, pair in pairs if not _is_close(*pair, options.tolerance)]:
            message = f"Output nr {wrong[0]}. of the traced function does not match that of the {name}"
            warnings.warn(message, TracerWarning, stacklevel=caller()[1])
            break
    (lines, constants), (other_lines, other_constants) = map(_text_and_constants, (trace.graph, again.graph))
    if lines != other_lines:
        difference = "\n".join(difflib.unified_diff(lines, other_lines, "first", "second", lineterm="", n=1))
        raise TracingCheckError(f"Tracing failed sanity checks!\nGraphs differed across invocations!\n{difference}")
    if not all(_is_close(*pair, 1e-5) for pair in zip(constants, other_constants)):
        raise TracingCheckError("Tracing failed sanity checks!\nConstants differed in value across invocations")


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, Mapping | tuple | list):
        return [t for item in (result.values() if isinstance(result, Mapping) else result) for t in _tensors(item)]
    return [torchtwin.as_tensor(result)]  # A size is an int outside a trace.


class _Options:
    def __init__(self, optimize: Any, checks: bool, tolerance: float, strict: bool) -> None:
        if optimize is not None:
            warnings.warn(
                "jit.trace: `optimize` has no effect; use jit.optimized_execution", FutureWarning, stacklevel=3
            )
        self.checks, self.tolerance, self.strict = checks, tolerance, strict


def _trace_methods(
    module: Module, examples: dict[str, _Example], others: list[dict[str, _Example]] | None, options: _Options
) -> TracedModule:
    traced: TracedModule = TracedModule.like(module)
    traced.__class__ = TopLevelTracedModule
    for name, example in examples.items():
        python = module if name == "forward" else getattr(module, name)
        made, inner = record(python, module, *_fresh(example), options.strict)
        traced._add_method(name, made)
        for path, part in inner.items():
            if type(submodule := traced.get_submodule(path)) is TracedModule:
                submodule._traces.setdefault("forward", part)
        for other in (others or [examples]) if options.checks else ():
            if name in other:
                _check(made, python, module, other[name], options)
    return traced


def trace(
    func: Any,
    example_inputs: Any = None,
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Iterable[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """Runs a module or function on the examples, and gives one that repeats its ops, for any sizes.

    Branches, loops and Python values stay as they were. With `check_trace` it is traced again and compared with the
    Python, on `check_inputs` if they are given. A traced module shares the parameters and buffers.
    """
    options = _Options(optimize, check_trace, check_tolerance, strict)
    if isinstance(func, MethodType) and isinstance(func.__self__, Module):
        if func.__name__ != "forward":
            raise AttributeError(f"jit.trace takes only a module's forward; use trace_module for {func.__name__}")
        func = func.__self__
    if isinstance(func, ScriptModule) or is_scripted(func):
        warnings.warn("jit.trace: the module is scripted or traced already, and is returned as it is", stacklevel=2)
        return func
    is_named = example_inputs is None and example_kwarg_inputs is not None
    example = _example(example_kwarg_inputs if is_named else example_inputs, is_named)
    others = None if check_inputs is None else [_example(inputs, is_named) for inputs in check_inputs]
    if isinstance(func, Module):
        return _trace_methods(func, {"forward": example}, [{"forward": e} for e in others or ()], options)
    made, _ = record(func, None, *_fresh(example), strict)
    traced = ScriptFunction(made)
    for other in (others or [example]) if check_trace else ():
        _check(made, func, None, other, options)
    return traced


def trace_module(
    mod: Module,
    inputs: dict[str, Any],
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Iterable[dict[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_inputs_is_kwarg: bool = False,
) -> TracedModule:
    """As `trace`, for each method that `inputs` gives examples for."""
    options = _Options(optimize, check_trace, check_tolerance, strict)
    if not isinstance(mod, Module):
        raise AttributeError(f"jit.trace_module takes a module, got a {type(mod).__name__}")
    if not isinstance(inputs, dict):
        raise AttributeError(f"jit.trace_module takes a dict from methods to examples, got a {type(inputs).__name__}")
    if isinstance(mod, ScriptModule):
        raise RuntimeError("jit.trace_module: the module is traced or loaded already")
    examples, *others = (
        {name: _example(value, example_inputs_is_kwarg) for name, value in given.items()}
        for given in (inputs, *(check_inputs or ()))
    )
    return _trace_methods(mod, examples, others, options)
