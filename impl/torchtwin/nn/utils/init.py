"""Building a module without the cost of initialising it."""

from __future__ import annotations

from typing import Any

from torchtwin.nn.modules.module import Module

__all__ = ["skip_init"]


def skip_init(module_cls: type[Module], *args: Any, **kwargs: Any) -> Any:
    """The module with unfilled members; it draws no random numbers. Its class must take a `device`."""
    import inspect

    if not issubclass(module_cls, Module) or "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: needs a Module class that takes a device, but got {module_cls.__name__}")
    return module_cls(*args, **{**kwargs, "device": "meta"}).to_empty(device=kwargs.get("device", "cpu"))
