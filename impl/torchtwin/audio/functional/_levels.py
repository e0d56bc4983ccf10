"""Logarithmic scales of loudness."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor


def amplitude_to_DB(
    x: Tensor, multiplier: float, amin: float, db_multiplier: float, top_db: float | None = None
) -> Tensor:
    """multiplier · (log₁₀ max(x, amin) − db_multiplier).

    With `top_db`, nothing falls further than that below the peak of its clip: the last three dimensions.
    """
    decibels = x.clamp(min=amin).log10() * multiplier - multiplier * db_multiplier
    if top_db is None:
        return decibels
    return torch.maximum(decibels, decibels.amax(tuple(range(x.dim()))[-3:], keepdim=True) - top_db)


def DB_to_amplitude(x: Tensor, ref: float, power: float) -> Tensor:
    """ref · (10 ** (x / 10)) ** power. A `power` of 1 gives power, and 0.5 amplitude."""
    return (10.0 ** (x * 0.1)) ** power * ref


def mu_law_encoding(x: Tensor, quantization_channels: int) -> Tensor:
    """Samples in [−1, 1] as integer codes from 0, spaced more finely near silence."""
    if not x.is_floating_point():
        raise TypeError(f"mu_law_encoding: needs floating-point samples, but got {x.dtype}")
    mu = x.new_full((), quantization_channels - 1)
    compressed = x.sign() * (x.abs() * mu).log1p() / mu.log1p()
    return ((compressed + 1) / 2 * mu + 0.5).long()


def mu_law_decoding(x_mu: Tensor, quantization_channels: int) -> Tensor:
    """The samples that the codes of `mu_law_encoding` stand for."""
    mu = quantization_channels - 1
    compressed = (x_mu if x_mu.is_floating_point() else x_mu.float()) / mu * 2 - 1
    return compressed.sign() * (compressed.abs() * math.log1p(mu)).expm1() / mu
