"""Layers, losses and the module system. A layer's file loads when the layer is first named."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torchtwin._names.lazy import namespace
from torchtwin.nn import functional, init, modules, parameter
from torchtwin.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

_SUBPACKAGES = ("attention", "common_types", "grad", "parallel", "utils")

if TYPE_CHECKING:
    from torchtwin.nn import attention as attention
    from torchtwin.nn import utils as utils
    from torchtwin.nn.modules import *  # noqa: F403
    from torchtwin.nn.parallel import DataParallel as DataParallel
else:
    __all__ = ["Buffer", "DataParallel", "Parameter", "UninitializedBuffer", "UninitializedParameter"]
    __all__ += ["factory_kwargs", "functional", "init", "modules", "parameter", *modules.__all__, *_SUBPACKAGES]
    __getattr__, __dir__ = namespace(__name__, {"nn.modules": " ".join(modules.__all__), "nn.parallel": "DataParallel"})


def factory_kwargs(kwargs: dict[str, Any] | None) -> dict[str, Any]:
    """The arguments for a tensor factory, gathered from `kwargs` and its own `factory_kwargs` entry."""
    direct = dict(kwargs or {})
    nested = direct.pop("factory_kwargs", {})
    if unknown := direct.keys() - {"device", "dtype", "memory_format"}:
        raise TypeError(f"factory_kwargs: {sorted(unknown)} are not arguments of a tensor factory")
    if twice := direct.keys() & nested.keys():
        raise TypeError(f"factory_kwargs: {sorted(twice)} are given both directly and in factory_kwargs")
    return {**nested, **direct}
