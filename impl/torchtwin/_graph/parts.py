"""Compiling the convolutional modules inside a call whose own Python must run.

They have the most to gain, from fused layers and a kept layout. Other modules would seldom repay their recordings.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torchtwin import _C
from torchtwin.nn import Conv2d, Module
from torchtwin.nn.modules.module import _part_finders

_MOST_PARTS, _MOST_MODULES = 64, 4096


def finding_parts(finder: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function. Meanwhile this thread's modules ask `finder`, unless it is None, what to run."""
    thread = threading.get_ident()
    before = _part_finders.pop(thread, None)
    if finder is not None:
        _part_finders[thread] = finder
    try:
        return function(*args, **kwargs)
    finally:
        _part_finders.pop(thread, None)
        if before is not None:
            _part_finders[thread] = before


def _forward(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    return module.forward(*args, **kwargs)


def _is_convolutional(module: Module) -> bool:
    return sum(isinstance(inner, Conv2d) for inner in Module.modules(module)) > 1


class Parts:
    """Stands for a compiled function's Python. A module is compiled at its second call, so no new one is."""

    def __init__(self, compiled: Any, compile: Callable[[Callable[..., Any]], Any]) -> None:
        self.compiled: dict[int, tuple[weakref.ref[Module], Any]] = {}
        self._whole, self._compile = compiled, compile
        self._met: dict[int, tuple[weakref.ref[Module], bool]] = {}  # and whether each is worth compiling

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = finding_parts(self._find, self._whole._function, *args, **kwargs)
        if not (self.compiled or any(is_worth for _, is_worth in self._met.values())):
            self._whole._python = None  # nothing was found, so the search is not to slow the next calls
        return result

    def _find(self, module: Module) -> Callable[..., Any] | None:
        key = id(module)
        if module.training or module is self._whole._function or _C._replay_modes() < 0:
            return None
        if key not in self.compiled:
            reference, is_worth = self._met.get(key, (None, False))
            if reference is None or reference() is not module:
                if len(self._met) >= _MOST_MODULES:
                    self._met.clear()
                self._met[key] = weakref.ref(module), (is_worth := _is_convolutional(module))
                # Its own modules are left unmet, or they would be compiled before it.
                return functools.partial(finding_parts, None, module.forward) if is_worth else None
            if not is_worth or len(self.compiled) >= _MOST_PARTS:
                return None
            self.compiled[key] = weakref.ref(module, functools.partial(self.compiled.pop, key)), self._compile(_forward)
        return functools.partial(finding_parts, None, self.compiled[key][1], module)
