"""What `jit.trace` gives: a module or a function that replays traces."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from torchtwin.fx import Graph
from torchtwin.nn import Module

from .._graph import compile_function
from ..serialization._files import File
from ._eager import is_scripted
from ._module import ScriptModule
from ._traces import Trace


class TracedModule(ScriptModule):
    """It has the members of the module that was traced, on the same tensors, and no other attribute of it."""

    _is_loaded = False
    _name: str
    _traces: dict[str, Trace]

    def __init__(self, name: str) -> None:
        Module.__init__(self)
        vars(self).update(_name=name, _traces={}, _runs={})

    @staticmethod
    def like(module: Module, made: dict[Module, Any] | None = None) -> Any:
        """The module's tree of members, with no traces yet. What is scripted or traced already stays as it is."""
        made = {} if made is None else made
        if isinstance(module, ScriptModule) or (made and is_scripted(module)):
            return module
        if module not in made:
            twin = made[module] = TracedModule(module._get_name())
            for name in ("training", "_parameters", "_buffers", "_non_persistent_buffers_set"):
                vars(twin)[name] = copy.copy(getattr(module, name))
            twin._modules.update(
                {k: m if m is None else TracedModule.like(m, made) for k, m in module._modules.items()}
            )
        return made[module]

    @property
    def original_name(self) -> str:
        return self._name

    @property
    def graph(self) -> Graph:
        """The calls that `forward` makes, as a graph of `fx`. It is for reading."""
        return self._trace("forward").graph

    @property
    def code(self) -> str:
        """`forward` in TorchScript."""
        from ._exporting import method_source

        return method_source(self._trace("forward"), self)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return (self._runs.get("forward") or self._prepare("forward"))(self, *args, **kwargs)

    def _enter(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return (self._runs.get(method) or self._prepare(method))(self, *args, **kwargs)

    def _trace(self, method: str) -> Trace:
        if method not in self._traces:
            raise RuntimeError(f"{self._name}.{method} was not traced, or needs more than its own arguments")
        return self._traces[method]

    def _prepare(self, method: str) -> Callable[..., Any]:
        return self._runs.setdefault(method, compile_function(self._trace(method).function()))

    def _as_archive(self) -> ScriptModule:
        from ._exporting import as_archive

        return as_archive(self, self._traces)

    def _add_method(self, name: str, trace: Trace) -> None:
        self._traces[name] = trace
        if name != "forward":
            vars(self)[name] = functools.partial(self._enter, name)

    __getattr__, __setattr__ = Module.__getattr__, Module.__setattr__

    def __deepcopy__(self, memo: dict[int, Any]) -> TracedModule:
        twin = memo[id(self)] = type(self)(self._name)
        state = {name: value for name, value in vars(self).items() if name not in ("_traces", "_runs", *self._traces)}
        vars(twin).update(copy.deepcopy(state, memo))
        for name, trace in self._traces.items():
            twin._add_method(name, trace)
        return twin

    def _get_name(self) -> str:
        return self.original_name


class TopLevelTracedModule(TracedModule):
    """The root of a tree of `TracedModule`s."""


class ScriptFunction:
    """A traced function."""

    def __init__(self, trace: Trace) -> None:
        self.name = self.__name__ = trace.name.replace("<lambda>", "_lambda")
        self._module = TracedModule("PlaceholderModule")
        self._module._traces["forward"] = trace

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._module.forward(*args, **kwargs)

    @property
    def graph(self) -> Graph:
        return self._module.graph

    @property
    def code(self) -> str:
        from ._exporting import method_source

        return method_source(self._module._trace("forward"), None, self.name)

    def save(self, f: File, _extra_files: dict[str, str | bytes] | None = None) -> None:
        """As `jit.save`. It loads as a module."""
        self._module.save(f, _extra_files)
