"""Limit the size of gradients, in place. `foreach` picks among PyTorch's kernels, which agree, and we have one."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from types import GeneratorType
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_"]


_Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _grads(parameters: _Tensors) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def _total_norm(tensors: list[Tensor], order: float, must_be_finite: bool) -> Tensor:
    if not tensors:
        return torch.tensor(0.0)
    norm = torch.linalg.vector_norm
    total = norm(torch.stack([norm(tensor, order) for tensor in tensors]), order)
    if must_be_finite and not total.isfinite():
        raise RuntimeError(f"the total norm is {total.item()}; pass error_if_nonfinite=False to go on regardless")
    return total


def _scale_down(grads: list[Tensor], max_norm: float, total_norm: Tensor) -> None:
    factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(factor)


def _get_total_norm(
    tensors: _Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of the tensors' norms, which for most orders is that of all their elements together."""
    with torch.no_grad():
        return _total_norm(_listed(tensors), float(norm_type), error_if_nonfinite)


def _clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by max_norm / total_norm, if that is below one."""
    with torch.no_grad():
        _scale_down(_grads(parameters), max_norm, total_norm)


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`, and return what it was."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, GeneratorType):
        warnings.warn("clip_grad_norm_: the generator of parameters is empty; was it used before?", stacklevel=2)
    with torch.no_grad():
        grads = _grads(listed)
        total = _total_norm(grads, float(norm_type), error_if_nonfinite)
        _scale_down(grads, max_norm, total)
    return total


def clip_grad_norm(*args: Any, **kwargs: Any) -> Tensor:
    """The deprecated spelling of `clip_grad_norm_`."""
    warnings.warn("clip_grad_norm is now spelled clip_grad_norm_", FutureWarning, stacklevel=2)
    return clip_grad_norm_(*args, **kwargs)


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of the gradients to ±clip_value."""
    with torch.no_grad():
        for grad in _grads(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
