"""The private parts from which other packages, such as torch_geometric, build a `Tracer.trace` of their own."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from torchtwin.nn import Module

from . import _patching

_orig_module_call, _orig_module_getattr = Module.__call__, Module.__getattr__


class _Patcher(_patching.Patches):
    def patch_method(self, cls: type, name: str, new_fn: Any, deduplicate: bool = True) -> None:
        """Until this is left. With `deduplicate`, a method that was patched with it before stays as it is."""
        old = getattr(cls, name)
        if getattr(old, "_fx_stays", False):
            return
        if cls is Module and name == "__getattr__" and old is _orig_module_getattr:
            self.callback(_patching.restore_native_search, old)
        if name in vars(cls):
            self.callback(setattr, cls, name, vars(cls)[name])
        else:
            self.callback(delattr, cls, name)
        new_fn._fx_stays = deduplicate
        setattr(cls, name, new_fn)


def _patch_wrapped_functions(patcher: _Patcher) -> None:
    for (_, name), names in list(_patching.marked.items()):
        patcher.make_leaf(names, name)


def _autowrap_check(patcher: _Patcher, frame_dict: dict[str, Any], function_ids: Container[int]) -> None:
    patcher.make_leaves(frame_dict, function_ids)
