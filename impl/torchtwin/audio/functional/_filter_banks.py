"""Matrices that pool frequency bins into bands, and bands into cepstra."""

from __future__ import annotations

import math
import warnings

import torchtwin as torch
from torchtwin import Tensor

# Slaney's scale is linear up to a knee at 1 kHz, and logarithmic above.
_KNEE_HZ, _HZ_PER_MEL, _LOG_STEP = 1000.0, 200 / 3, math.log(6.4) / 27
_KNEE_MEL = _KNEE_HZ / _HZ_PER_MEL


def _to_mel(hz: float, scale: str) -> float:
    if scale == "htk":
        return 2595 * math.log10(1 + hz / 700)
    return hz / _HZ_PER_MEL if hz < _KNEE_HZ else _KNEE_MEL + math.log(hz / _KNEE_HZ) / _LOG_STEP


def _to_hz(mel: Tensor, scale: str) -> Tensor:
    if scale == "htk":
        return (10 ** (mel / 2595) - 1) * 700
    return torch.where(mel < _KNEE_MEL, mel * _HZ_PER_MEL, ((mel - _KNEE_MEL) * _LOG_STEP).exp() * _KNEE_HZ)


def _triangles(corners: Tensor, n_freqs: int, sample_rate: int) -> Tensor:
    """One column for each three neighbouring corners: up from the first, 1 at the second, down to the third."""
    hz = torch.linspace(0, sample_rate // 2, n_freqs).unsqueeze(1)
    start, peak, end = corners[:-2], corners[1:-1], corners[2:]
    return torch.minimum((hz - start) / (peak - start), (end - hz) / (end - peak)).clamp(min=0)


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: str | None = None,
    mel_scale: str = "htk",
) -> Tensor:
    """Triangular filters evenly spaced in mels, shaped (n_freqs, n_mels). `norm="slaney"` gives them equal areas."""
    if norm not in (None, "slaney"):
        raise ValueError(f"melscale_fbanks: norm must be None or 'slaney', but is {norm!r}")
    if mel_scale not in ("htk", "slaney"):
        raise ValueError(f"melscale_fbanks: mel_scale must be 'htk' or 'slaney', but is {mel_scale!r}")
    corners = _to_hz(torch.linspace(_to_mel(f_min, mel_scale), _to_mel(f_max, mel_scale), n_mels + 2), mel_scale)
    bank = _triangles(corners, n_freqs, sample_rate)
    if not bank.any(0).all():
        warnings.warn(f"melscale_fbanks: with {n_freqs} bins, some of {n_mels} filters catch none", stacklevel=2)
    return bank * (2 / (corners[2:] - corners[:-2])) if norm else bank


def linear_fbanks(n_freqs: int, f_min: float, f_max: float, n_filter: int, sample_rate: int) -> Tensor:
    """Triangular filters evenly spaced in hertz, shaped (n_freqs, n_filter)."""
    return _triangles(torch.linspace(f_min, f_max, n_filter + 2), n_freqs, sample_rate)


def create_dct(n_mfcc: int, n_mels: int, norm: str | None) -> Tensor:
    """The first `n_mfcc` cosines of the DCT-II, as the columns of a matrix with `n_mels` rows."""
    if norm not in (None, "ortho"):
        raise ValueError(f"create_dct: norm must be None or 'ortho', but is {norm!r}")
    order = torch.arange(float(n_mfcc))
    cosines = torch.outer(order, (torch.arange(float(n_mels)) + 0.5) * (math.pi / n_mels)).cos().t()
    return cosines * ((order.sign() + 1) / n_mels).sqrt() if norm else cosines * 2
