"""What the tools share that replace a parameter by a value which a pre-hook computes before each call."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import is_lazy


def find_hook(module: Module, kind: type, name: str, attribute: str = "name") -> tuple[int, Any] | None:
    """The key and the pre-hook of this kind that computes `name`."""
    hooks = module._forward_pre_hooks.items()
    return next(
        ((key, hook) for key, hook in hooks if isinstance(hook, kind) and getattr(hook, attribute) == name), None
    )


def claim(module: Module, kind: type, name: str) -> Tensor:
    """The parameter that a hook of this kind is about to replace."""
    if find_hook(module, kind, name):
        raise RuntimeError(f"{kind.__name__} is already applied to {name!r}")
    parameter = getattr(module, name)
    if parameter is None or is_lazy(parameter):
        raise ValueError(f"{kind.__name__}: {name!r} has no values; a lazy module must be called once first")
    return parameter


def release(module: Module, kind: type, name: str, attribute: str = "name") -> Any:
    """Take the hook off the module and have it restore an ordinary parameter."""
    found = find_hook(module, kind, name, attribute)
    if found is None:
        raise ValueError(f"{kind.__name__} is not applied to {name!r} of this {type(module).__name__}")
    key, hook = found
    hook.remove(module)
    del module._forward_pre_hooks[key]
    return hook
