"""Weight normalisation by a hook. `parametrizations.weight_norm` is its successor."""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter
from torchtwin.nn.utils import _derived

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


_M = TypeVar("_M", bound=Module)


class WeightNorm:
    """The pre-hook that computes a weight from its length NAME_g and its direction NAME_v."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        return torch._weight_norm(getattr(module, f"{self.name}_v"), getattr(module, f"{self.name}_g"), self.dim)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def remove(self, module: Module) -> None:
        final = Parameter(self.compute_weight(module).data)
        for suffix in ("", "_g", "_v"):
            delattr(module, self.name + suffix)
        module.register_parameter(self.name, final)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learn the length and the direction of each slice of a weight along `dim` apart; with None, of the whole."""
    warnings.warn("nn.utils.weight_norm is deprecated: use parametrizations.weight_norm", FutureWarning, stacklevel=2)
    direction, hook = _derived.claim(module, WeightNorm, name).data, WeightNorm(name, dim)
    length = torch.norm_except_dim(direction, 2, hook.dim)
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(length))
    module.register_parameter(f"{name}_v", Parameter(direction))
    hook(module, None)
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Make the weight an ordinary parameter again, with its present value."""
    _derived.release(module, WeightNorm, name)
    return module
