"""Modules that learn the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin.nn._types import StateDict
from torchtwin.nn.modules._state import _WrappedHook
from torchtwin.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Calls `initialize_parameters` with the first call's arguments, then turns the module into `cls_to_become`."""

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Unbound functions, so that the module is in no reference cycle.
        self._load_hook = self.register_load_state_dict_pre_hook(type(self)._lazy_load_hook)
        infer = _WrappedHook(type(self)._infer_parameters, self)
        self._initialize_hook = self.register_forward_pre_hook(infer, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill every uninitialized member, given forward's arguments."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether any parameter or buffer still lacks a shape."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))

    def _lazy_load_hook(self: Any, state_dict: StateDict, prefix: str, *report: Any) -> None:
        for name, tensor in {**self._parameters, **self._buffers}.items():
            stored = state_dict.get(prefix + name)
            if is_lazy(tensor) and stored is not None and not is_lazy(stored):
                tensor.materialize(stored.shape)

    def _infer_parameters(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        with torch.no_grad():
            module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(f"{type(module).__name__}.initialize_parameters left a member without a shape")
        for name in ("_initialize_hook", "_load_hook"):
            vars(module).pop(name).remove()
        module.__class__ = module.cls_to_become or type(module)
