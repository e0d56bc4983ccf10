"""Densities of the form exp(⟨t(x), θ⟩ − F(θ) + k(x))."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor

from .distribution import Distribution

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Derives entropy and divergence from the log-normalizer F, whose gradient is the mean of t(x)."""

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> float:
        raise self._lacks("_mean_carrier_measure")

    def _tangent_plane(self, at: tuple[Tensor, ...] | None) -> Tensor:
        """F's first-order expansion about our own θ, evaluated at `at`, or at zero."""
        with torch.enable_grad():
            own = [theta.detach().requires_grad_() for theta in self._natural_params]
            height = self._log_normalizer(*own)
            slopes = torch.autograd.grad(height.sum(), own, create_graph=True)
        for i, (theta, slope) in enumerate(zip(own, slopes)):
            rise = slope * (-theta if at is None else at[i] - theta)
            event_rank = theta.dim() - len(self.batch_shape)
            height = height + (rise.flatten(-event_rank).sum(-1) if event_rank > 0 else rise)
        return height

    def entropy(self) -> Tensor:
        return -self._mean_carrier_measure + self._tangent_plane(None)
