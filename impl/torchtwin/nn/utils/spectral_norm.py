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
    """Upgrades a checkpoint from before PyTorch 1.0, which has the normalised weight in place of the right vector."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, state_dict: StateDict, prefix: str, *report: Any) -> None:
        stem = prefix + self.fn.name
        if f"{stem}_v" in state_dict or any(stem + suffix not in state_dict for suffix in ("", "_orig", "_u")):
            return
        original, left = state_dict[f"{stem}_orig"].detach(), state_dict[f"{stem}_u"]
        matrix = power.as_matrix(original, self.fn.dim)
        value = original.norm() / state_dict.pop(stem).detach().norm()
        # The last iteration left the matrix times the right vector equal to the singular value times the left one.
        right = matrix.pinverse() @ left
        state_dict[f"{stem}_v"] = right * (value / (left.conj() @ (matrix @ right)))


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
