"""Putting other layers in the place of a model's."""

from __future__ import annotations

from collections.abc import Callable

from torchtwin.nn import Module

_FORWARD_HOOKS = (
    *("_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
)


def swap_layers(model: Module, convert: Callable[[Module], Module | None]) -> None:
    """Replaces each module below the model for which `convert` gives another, which takes over its forward hooks.

    A module that is in several places is converted once. Each is let go before the next is converted.
    """
    places: dict[int, list[tuple[Module, str]]] = {}
    for parent in model.modules():
        for name in parent._modules:
            if parent._modules[name] is not None:
                places.setdefault(id(parent._modules[name]), []).append((parent, name))
    for (parent, name), *others in places.values():
        if (new := convert(parent._modules[name])) is not None:
            vars(new).update({table: vars(parent._modules[name])[table] for table in _FORWARD_HOOKS})
            for holder, key in ((parent, name), *others):
                holder._modules[key] = new
