"""From waveforms to short-time spectra, and back."""

from __future__ import annotations

import warnings

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F


def _normalization(normalized: bool | str) -> str | None:
    if not isinstance(normalized, (bool, str)):
        raise TypeError(f"normalized must be a bool or a string, but is {normalized!r}")
    if isinstance(normalized, bool):
        return "window" if normalized else None
    if normalized not in ("window", "frame_length"):
        raise ValueError(f"normalized must be a bool, 'window' or 'frame_length', but is {normalized!r}")
    return normalized


def spectrogram(
    waveform: Tensor,
    pad: int,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    power: float | None,
    normalized: bool | str,
    center: bool = True,
    pad_mode: str = "reflect",
    onesided: bool = True,
    return_complex: bool | None = None,
) -> Tensor:
    """|STFT| ** power, shaped (..., frequency, frame); with `power=None`, the complex STFT.

    `normalized` divides by the window's norm (True or "window"), or by √n_fft ("frame_length").
    """
    if return_complex is not None:
        warnings.warn("spectrogram: return_complex is obsolete; power=None gives a complex result", stacklevel=2)
    scaling = _normalization(normalized)
    signals = F.pad(waveform, (pad, pad)) if pad > 0 else waveform
    signals = signals.reshape(-1, signals.shape[-1])
    spectra = torch.stft(
        signals,
        n_fft,
        hop_length,
        win_length,
        window,
        center,
        pad_mode,
        scaling == "frame_length",
        onesided,
        return_complex=True,
    )
    spectra = spectra.reshape(*waveform.shape[:-1], *spectra.shape[1:])
    if scaling == "window":
        spectra = spectra / window.square().sum().sqrt()
    if power is None:
        return spectra
    return spectra.abs() if power == 1 else spectra.abs() ** power


def inverse_spectrogram(
    spectrogram: Tensor,
    length: int | None,
    pad: int,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    normalized: bool | str,
    center: bool = True,
    pad_mode: str = "reflect",
    onesided: bool = True,
) -> Tensor:
    """The waveform whose complex spectrogram is nearest to the given one.

    `pad` is taken off only if `length` is known. Padding by any `pad_mode` is undone alike.
    """
    scaling = _normalization(normalized)
    if not spectrogram.is_complex():
        raise ValueError(f"inverse_spectrogram: needs a complex spectrogram (power=None), but got {spectrogram.dtype}")
    spectra = spectrogram.reshape(-1, *spectrogram.shape[-2:])
    if scaling == "window":
        spectra = spectra * window.square().sum().sqrt()
    padded = None if length is None else length + 2 * pad
    signals = torch.istft(
        spectra, n_fft, hop_length, win_length, window, center, scaling == "frame_length", onesided, padded
    )
    if length is not None and pad > 0:
        signals = signals[:, pad:-pad]
    return signals.reshape(*spectrogram.shape[:-2], signals.shape[-1])


def _check_momentum(momentum: float) -> None:
    if not 0 <= momentum < 1:
        raise ValueError(f"griffinlim: momentum must lie in [0, 1), but is {momentum}")


def griffinlim(
    specgram: Tensor,
    window: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    power: float,
    n_iter: int,
    momentum: float,
    length: int | None,
    rand_init: bool,
) -> Tensor:
    """A waveform for a spectrogram without phases, by the fast Griffin–Lim iteration of Perraudin and others (2013)."""
    _check_momentum(momentum)
    framing = window, n_fft, hop_length, win_length
    magnitude = specgram ** (1 / power)
    dtype = torch.promote_types(specgram.dtype, torch.complex64)
    phase = (torch.rand if rand_init else torch.ones)(specgram.shape, dtype=dtype)
    signal = inverse_spectrogram(magnitude * phase, length, 0, *framing, False)
    previous = None
    for _ in range(n_iter):
        current = spectrogram(signal, 0, *framing, None, False)
        heading = current if previous is None else current - previous * (momentum / (1 + momentum))
        phase, previous = heading / (heading.abs() + 1e-16), current
        signal = inverse_spectrogram(magnitude * phase, length, 0, *framing, False)
    return signal
