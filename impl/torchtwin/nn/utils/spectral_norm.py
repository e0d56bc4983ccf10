"""Spectral normalisation by a hook. `parametrizations.spectral_norm` is its successor."""

from __future__ import annotations

from typing import Any, TypeVar

from torchtwin import Tensor
from torchtwin.nn._types import StateDict
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter
from torchtwin.nn.utils import _derived
from torchtwin.nn.utils import _power_iteration as power

__all__ = [
    "SpectralNorm",
    "SpectralNormLoadStateDictPreHook",
    "SpectralNormStateDictHook",
    "remove_spectral_norm",
    "spectral_norm",
]


_M = TypeVar("_M", bound=Module)
_SUFFIXES = ("_orig", "_u", "_v")


class SpectralNorm:
    """The pre-hook that divides NAME_orig by its largest singular value, tracked by the buffers NAME_u and NAME_v."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        self.name, self.dim, self.eps = name, dim, eps
        self.n_power_iterations = power.check_count(n_power_iterations)

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        original, left, right = (getattr(module, self.name + suffix) for suffix in _SUFFIXES)
        matrix = power.as_matrix(original, self.dim)
        power.refine(matrix.t(), right, left, self.n_power_iterations * do_power_iteration, self.eps)
        return original / power.singular_value(matrix, left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    def remove(self, module: Module) -> None:
        final = Parameter(self.compute_weight(module, False).detach())
        for suffix in ("", *_SUFFIXES):
            delattr(module, self.name + suffix)
        module.register_parameter(self.name, final)


class SpectralNormStateDictHook:
    """Notes in a state dict's metadata that it has the layout with both vectors, as PyTorch expects."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: StateDict, prefix: str, local_metadata: StateDict) -> None:
        local_metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = 1


class SpectralNormLoadStateDictPreHook:
    """Explains why a checkpoint from before PyTorch 1.0, which has no right vector, does not load."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, state_dict: StateDict, prefix: str, *report: Any) -> None:
        stem, errors = prefix + self.fn.name, report[-1]
        if f"{stem}_u" in state_dict and f"{stem}_v" not in state_dict:
            errors.append(f"{stem} has the oldest layout of spectral_norm: load and save it once in PyTorch")


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Keep a weight's largest singular value near one. The estimate improves with each call in training."""
    hook = SpectralNorm(name, n_power_iterations, power.output_dim(module, dim), eps)
    original: Any = _derived.claim(module, SpectralNorm, name)
    vectors = power.starting_vectors(power.as_matrix(original, hook.dim), eps)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", original)
    # Initialisers that run afterwards still find the weight's memory under its old name.
    setattr(module, name, original.data)
    for suffix, vector in zip(("_u", "_v"), vectors):
        module.register_buffer(name + suffix, vector)
    module.register_forward_pre_hook(hook)
    module._register_state_dict_hook(SpectralNormStateDictHook(hook))
    module._register_load_state_dict_pre_hook(SpectralNormLoadStateDictPreHook(hook))
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Make the weight an ordinary parameter again, with its present value."""
    removed = _derived.release(module, SpectralNorm, name)
    for table in (module._state_dict_hooks, module._load_state_dict_pre_hooks):
        for key, hook in list(table.items()):
            if getattr(getattr(hook, "hook", hook), "fn", None) is removed:
                del table[key]
    return module
