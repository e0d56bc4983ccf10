"""Making a module's weights constants, so that the executor may fold and pack them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from torchtwin import Tensor
from torchtwin.nn import Module

from .._graph import compile_function
from ._eager import cannot_save, is_scripted
from ._module import ScriptModule
from ._running import Method
from ._traced import TracedModule


class FrozenModule(ScriptModule):
    """It runs a copy of a module that nothing else can reach, apart from the attributes that were preserved."""

    _is_loaded = False

    def __init__(self, source: Module, preserved: Sequence[str], folds: bool) -> None:
        Module.__init__(self)
        vars(self).update(training=False, _source=source, _preserved=tuple(preserved), _folds=folds, _runs={})

    @property
    def original_name(self) -> str:
        return str(getattr(self._source, "original_name", type(self._source).__name__))

    @property
    def code(self) -> str:
        if not isinstance(self._source, TracedModule):
            return str(self._source.code)
        from ._exporting import method_source

        return method_source(self._source._trace("forward"), self._source, kept=self._preserved)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return (self._runs.get("forward") or self._prepare("forward"))(*args, **kwargs)

    def _prepare(self, method: str) -> Callable[..., Any]:
        source = self._source
        # A preserved attribute can change under the executor, so then nothing is folded.
        is_fixed = all(_is_method(source, name) for name in self._preserved)
        if isinstance(source, TracedModule):
            run = functools.partial(source._trace(method).function(), source)
        elif isinstance(source, ScriptModule):
            run = functools.partial(source._interpret, method)
        else:
            run = source if method == "forward" else getattr(source, method)
        is_pure = isinstance(source, TracedModule) and source._trace(method).is_pure
        frozen = is_fixed and self._folds
        if is_pure and not self._preserved:  # Every graph has the same writes, so each knows what it may fold.
            self._runs[method] = compile_function(run, trusted=True, frozen=frozen)
        else:
            is_loaded = isinstance(source, ScriptModule) and source._is_loaded
            self._runs[method] = Method(source, run, is_loaded or (is_pure and is_fixed), frozen)
        return self._runs[method]

    def _as_archive(self) -> ScriptModule:
        source = self._source
        if not isinstance(source, ScriptModule):
            cannot_save()
        if not isinstance(source, TracedModule):
            return source
        from ._exporting import as_archive

        traces = {name: trace for name, trace in source._traces.items() if name in ("forward", *self._preserved)}
        return as_archive(source, traces, self._preserved)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_preserved", ()):
            return Module.__getattr__(self, name)
        if _is_method(self._source, name):
            return self._runs.get(name) or self._prepare(name)
        return getattr(self._source, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._preserved:
            setattr(self._source, name, value)
        else:
            Module.__setattr__(self, name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> FrozenModule:
        return FrozenModule(copy.deepcopy(self._source, memo), self._preserved, self._folds)


def _is_method(module: Module, name: str) -> bool:
    member = getattr(module, name)
    return callable(member) and not isinstance(member, Module | Tensor)


def freeze(mod: Module, preserved_attrs: Sequence[str] | None = None, optimize_numerics: bool = True) -> ScriptModule:
    """A copy of a traced, scripted or loaded module, in eval mode, whose weights are constants.

    Only `forward` and the methods and attributes in `preserved_attrs` can be reached. Without `optimize_numerics`
    nothing is folded, so rounding stays as it was.
    """
    if not isinstance(mod, ScriptModule) and not is_scripted(mod):
        raise RuntimeError(f"jit.freeze takes what jit.trace, jit.script or jit.load gave, got a {type(mod).__name__}")
    if mod.training:
        raise RuntimeError("jit.freeze takes only a module in eval mode; call eval() on it first")
    preserved = [name.partition(".")[0] for name in preserved_attrs or ()]
    for name in preserved:
        if not hasattr(mod, name):
            raise RuntimeError(f"jit.freeze: the module has no {name!r} to preserve")
    source = copy.deepcopy(mod._source if isinstance(mod, FrozenModule) else mod)
    for path, tensor in source.named_parameters():
        if path.partition(".")[0] not in preserved:
            tensor.requires_grad_(False).grad = None
    if isinstance(source, TracedModule):
        source._traces.update({name: trace.with_own_constants() for name, trace in source._traces.items()})
    return FrozenModule(source, preserved, optimize_numerics)


def optimize_for_inference(mod: Module, other_methods: Sequence[str] | None = None) -> ScriptModule:
    """`freeze`, after switching the module to eval mode. The executor does the rest when it first sees a shape."""
    if isinstance(mod, FrozenModule):
        return mod
    if not isinstance(mod, ScriptModule) and not is_scripted(mod):
        raise RuntimeError(f"jit.optimize_for_inference takes a traced, scripted or loaded module, got {type(mod)}")
    return freeze(mod.eval(), other_methods)
